"""Data flows one way through the stages, and so do imports, even those inside functions or under TYPE_CHECKING."""

import ast
from collections import Counter, defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def imports_of(path, modules):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in modules else node.module


@pytest.fixture(scope="module")
def imports():
    """Each module of the package, with the modules of the package that it imports."""
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "mcuplan").rglob("*.py")
    }
    return {name: set(imports_of(path, modules)) & modules.keys() for name, path in modules.items()}


def between_stages(imports):
    """The same graph, in which a subpackage such as `mcuplan.ops` is one node called "ops"."""
    stages = defaultdict(set)
    for module, imported in imports.items():
        stages[stage_of(module)] |= set(map(stage_of, imported)) - {stage_of(module)}
    return stages


def stage_of(module):
    return module.removeprefix("mcuplan.").partition(".")[0]


def cycle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return " imports ".join(reversed(error.args[1]))
    return None


def test_no_module_imports_itself_through_others(imports):
    assert cycle_in(imports) is None


def test_no_stage_imports_itself_through_others(imports):
    assert cycle_in(between_stages(imports)) is None


@pytest.mark.parametrize(
    ("stage", "unknown"), [("ops", "kernels"), ("codegen", "report"), ("memory", "ir"), ("shipping", "verification")]
)
def test_a_stage_does_not_know_another(imports, stage, unknown):
    stages = between_stages(imports)
    assert {stage, unknown} <= stages.keys()
    assert unknown not in stages[stage]


def test_each_class_has_a_name_of_its_own():
    trees = (ast.parse(path.read_text("utf-8")) for path in (ROOT / "mcuplan").rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
