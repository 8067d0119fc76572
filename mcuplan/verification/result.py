"""What verification found, for Python, as JSON and as JUnit XML."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from mcuplan.ir.graph import Array
from mcuplan.names import printable
from mcuplan.plans import Plan
from mcuplan.report.data import SCHEMA_VERSION

FIGURES = ("ram_bytes", "static_ram_bytes", "flash_bytes", "stack_bytes", "instructions", "cycles", "measured_cycles")
_SLICE_FIGURES = ("slice_instructions", "slice_cycles")


@dataclass(frozen=True)
class Difference:
    """The first element, in the order of the run, that is not what the reference computed."""

    operator: str | None
    """The operator that computed it. It is None if only outputs were compared, or if an output changed afterwards."""
    tensor: str
    sample: int
    element: tuple[int, ...]
    got: float
    expected: float
    count: int
    """How many elements of this tensor differ in this sample."""

    def __str__(self) -> str:
        subject = f"{self.operator} is the first to differ" if self.operator else "an output differs"
        return (
            f"{subject}: in sample {self.sample}, element {list(self.element)} of {self.tensor!r} is {self.got:.9g}, "
            f"expected {self.expected:.9g} ({self.count:,} wrong in all)"
        )


@dataclass(frozen=True)
class OperatorResult:
    operator: str
    index: int | None
    subgraph: int | None
    ram_bytes: int
    """All that is live while it runs."""
    flash_bytes: int
    """The bytes of its constants, shared ones included."""
    stack_bytes: int | None
    instructions: int | None = None
    cycles: int | None = None
    measured_cycles: int | None = None


@dataclass(frozen=True, kw_only=True)
class TargetResult:
    """A figure is None where it was not measured: on this runner, or because the run failed."""

    target: str
    failures: tuple[str, ...] = ()
    difference: Difference | None = None
    notes: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    """All that the code was compared with."""
    samples: int = 0
    ram_bytes: int | None = None
    """All pools and the state."""
    static_ram_bytes: int | None = None
    """Any other RAM that the code and its library functions keep."""
    flash_bytes: int | None = None
    stack_bytes: int | None = None
    instructions: int | None = None
    """The instructions in one run of the slowest sample."""
    cycles: int | None = None
    """An estimate for the slowest run, from the instructions that it executed. For a board it is that of `plan`."""
    measured_cycles: int | None = None
    """The cycles of the slowest run on a board."""
    slice_instructions: int | None = None
    slice_cycles: int | None = None
    """The instructions and cycles of the longest slice under `--max-slice`. On a board the cycles are measured."""
    operators: tuple[OperatorResult, ...] = field(default=(), repr=False)
    layer_instructions: tuple[int, ...] = field(default=(), repr=False)
    outputs: tuple[Array, ...] = field(default=(), repr=False)
    """What the generated code computed: one array per output, with a first axis of samples."""
    plan: Plan | None = field(default=None, repr=False)

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def reference(self) -> str | None:
        """The last of the references, which is the one that ran the model's own file if any did."""
        return self.references[-1] if self.references else None

    def to_json(self) -> dict[str, Any]:
        plain = (
            "target",
            "passed",
            "failures",
            "notes",
            "reference",
            "references",
            "samples",
            *FIGURES,
            *_SLICE_FIGURES,
        )
        return {
            **{name: getattr(self, name) for name in plain},
            "difference": self.difference and asdict(self.difference) | _finite(self.difference),
            "operators": [asdict(operator) for operator in self.operators],
        }


@dataclass(frozen=True)
class Verification:
    model: Path
    targets: tuple[TargetResult, ...]

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.targets)

    def __bool__(self) -> bool:
        """So that `assert mcuplan.verify(...)` can fail."""
        return self.passed

    def to_json(self) -> dict[str, Any]:
        """Each figure at the top is the largest among the targets."""
        measured = {name: {getattr(result, name) for result in self.targets} - {None} for name in FIGURES}
        return {
            "schema_version": SCHEMA_VERSION,
            "model": self.model.name,
            "passed": self.passed,
            **{name: max(values, default=None) for name, values in measured.items()},
            "targets": [result.to_json() for result in self.targets],
        }

    def to_junit(self) -> str:
        """One test case for each target."""
        name = printable(self.model.name)
        failures = sum(not result.passed for result in self.targets)
        root = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(root, "testsuite", name=name, tests=str(len(self.targets)), errors="0")
        suite.set("failures", str(failures))
        for result in self.targets:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=result.target)
            properties = ElementTree.SubElement(case, "properties")
            for figure in FIGURES:
                if (value := getattr(result, figure)) is not None:
                    ElementTree.SubElement(properties, "property", name=figure, value=str(value))
            if result.failures:
                text = printable("\n".join(result.failures))
                ElementTree.SubElement(case, "failure", message=text.splitlines()[0]).text = text
            ElementTree.SubElement(case, "system-out").text = printable("\n".join(result.notes))
        ElementTree.indent(root)
        return f"{ElementTree.tostring(root, encoding='unicode')}\n"


def _finite(difference: Difference) -> dict[str, str]:
    """JSON has no NaN or infinity."""
    values = {"got": str(difference.got), "expected": str(difference.expected)}
    return {name: text for name, text in values.items() if text in ("nan", "inf", "-inf")}
