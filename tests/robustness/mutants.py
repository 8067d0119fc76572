"""Plants one small error in the generated C of each operator family, kernel and helper. verify must then fail.

The subjects are the functions in the C of the models that the test suite compares with a reference, so a new operator
or kernel joins the run with its first test. Each mutant gets verify's default samples. One that survives them is
accounted for as in SURVIVORS, and another error is planted in the same function, until one is caught.
"""

import argparse
import contextlib
import functools
import multiprocessing
import sys
import traceback
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, fields, replace
from pathlib import Path
from random import Random
from unittest import mock

import numpy as np
import pytest

import mcuplan
from mcuplan import api
from mcuplan.codegen import render
from mcuplan.codegen.definitions import Definitions
from mcuplan.ir.candidate import Lowerable
from mcuplan.ops.registry import OPERATORS
from mcuplan.options import Options
from mcuplan.targets import TARGETS
from mcuplan.verification.result import TargetResult, Verification
from tests.robustness.planted_errors import mutants_of
from tests.support import load

ATTEMPTS = 5
MOST_FORMS = 12
MANY_SAMPLES = 100
SURVIVORS = {
    "no effect": f"changes no output on the default samples, on {MANY_SAMPLES} more or on the test's own",
    "within tolerance": "changes floats by less than --tolerance",
    "rare": f"is caught with --samples {MANY_SAMPLES} or with the test's own inputs",
    "MISSED": "changes outputs, and verify passes",
}
_KEPT_OPTIONS = {"against", "inputs", "link", *(each.name for each in fields(Options))} - {"self_test"}
_NEED_THE_WHOLE_MODEL = {"outputs", "signature", "feedback", "input_shape", "pools", "stream_input", "import_inputs"}


@dataclass(frozen=True)
class Case:
    model: object
    options: dict
    chosen_plan: object = None
    """The test's own plan, which may hold a kernel that the test forced on the scheduler."""

    @functools.cached_property
    def plan(self):
        options = {name: value for name, value in self.options.items() if name not in ("against", "inputs", "link")}
        return self.chosen_plan or mcuplan.plan(self.model, **options)

    def cut_to(self, operator):
        """With only what leads up to this operator, since a test's model often holds hundreds side by side."""
        graph, inputs = self.model.graphs[0], self.options.get("inputs")
        is_cuttable = isinstance(self.options["against"], str) and isinstance(inputs, list | None)
        in_file = [each for each in graph.operators if operator and each.origin == operator.origin and each.outputs]
        if not (in_file and is_cuttable and _NEED_THE_WHOLE_MODEL.isdisjoint(self.options)):
            return self
        cut = replace(graph, outputs=in_file[0].outputs).without_dead_code()
        used = [position for position, tensor in enumerate(graph.inputs) if tensor in cut.readers()]
        cut = replace(cut, inputs=tuple(graph.inputs[position] for position in used))
        model = replace(self.model, graphs=(cut, *self.model.graphs[1:]), signatures=())
        return Case(model, self.options | {"inputs": inputs and [inputs[position] for position in used]})

    def verify(self, **settings):
        """The error is in the plain build too, so that one is enough."""
        defaults = {"checked": False, "cycles": False, "cflags": ["-O1", "-w"], "timeout": 20}
        with mock.patch.object(api, "make_plan", return_value=self.plan):
            return mcuplan.verify(self.model, **self.options | defaults | settings).targets[0]


@contextlib.contextmanager
def watching_definitions(visit):
    """Calls `visit(code, definition, layer, is_kernel)` whenever the code generator asks for a definition."""
    define, depth = Definitions.define, 0

    def watched(self, code, layer):
        nonlocal depth
        depth += 1
        definition = define(self, code, layer)
        depth -= 1
        visit(code, definition, layer, depth == 0)
        return definition

    with mock.patch.object(Definitions, "define", watched):
        yield


def subjects_of(plan):
    """For each subject, its first function in this plan's C, and the operator that needs that function."""
    return {name: functions[0] for name, functions in functions_of(plan).items()}


def functions_of(plan):
    """For each subject, all its (function, operator) pairs."""
    found = {}

    def visit(code, definition, index, is_kernel):
        layer, is_assembly = plan.layers[index], "__asm__" in definition.text
        # One macro prints every function of the assembler, so those go by their kernel and their first word.
        is_printed = code.macro == "assembly.function"
        words = [
            type(layer.operator).__name__ if is_kernel and layer.operator and not is_printed else "",
            layer.kernel_name if is_kernel or is_printed else "",
            definition.name.removeprefix(f"{plan.name}_").partition("_")[0] if is_printed else "",
            code.macro,
            TARGETS[plan.options.target].backend.name if is_assembly else "",
        ]
        if not Path(code.macro).is_absolute():  # Those are kernels that a test brought along.
            found.setdefault(" | ".join(filter(None, words)), []).append((definition.text, layer.operator))

    with watching_definitions(visit):
        render(plan)
    # The largest output has the best chance to reach every branch.
    ordered = {name: sorted(dict.fromkeys(uses), key=lambda use: -_size(use[1])) for name, uses in found.items()}
    return {name: uses for name, uses in ordered.items() if mutants_of(uses[0][0])}


def _size(operator):
    return min(2000, sum(tensor.count for tensor in operator.outputs)) if operator else 0


def planted(right, wrong):
    def visit(code, definition, layer, is_kernel):
        definition.text = wrong if definition.text == right else definition.text

    return watching_definitions(visit)


def attack(name, uses, seed=0):
    """The (outcome, changed line) of each mutant that was tried. `uses` are pairs of a case and an operator in it."""
    random, outcomes = Random(f"{name} {seed}"), []
    for whole, operator in uses:
        case = whole.cut_to(operator)
        case = case if name in subjects_of(case.plan) else whole
        trial = Trial(case)
        # A model may never run one of them, such as the function for a row's last, odd pixel.
        for right, _ in functions_of(case.plan)[name][:2] if trial.inputs else ():
            mutants = mutants_of(right)
            for line, wrong in random.sample(mutants, min(ATTEMPTS, len(mutants))):
                outcomes.append((trial.outcome(right, wrong), line))
                if outcomes[-1][0] == "caught":
                    return outcomes
    return outcomes


class Trial:
    def __init__(self, case):
        self.case, self._baselines = case, {}
        own = [{}] if case.options.get("inputs") is not None or not isinstance(case.options["against"], str) else []
        seeded = [{"inputs": None}, {"inputs": None, "samples": MANY_SAMPLES, "seed": 1}]
        # Some models are valid only on their test's inputs, such as one that divides by an input.
        self.inputs = [*seeded, *own] if isinstance(case.options["against"], str) else own
        while self.inputs and not self._baseline(self.inputs[0]):
            self.inputs.pop(0)

    def outcome(self, right, wrong):
        change = "no effect"
        for inputs in self.inputs:
            if not (baseline := self._baseline(inputs)):
                continue
            with planted(right, wrong):
                result = self.case.verify(**inputs)
            if not result.passed:
                is_built = not any("the build failed" in failure for failure in result.failures)
                return "does not build" if not is_built else "caught" if inputs is self.inputs[0] else "rare"
            change = max(change, *map(_change, baseline.outputs, result.outputs), key=list(SURVIVORS).index)
        return change

    def _baseline(self, inputs):
        """The result without an error, if it passes."""
        if (key := str(inputs)) not in self._baselines:
            self._baselines[key] = None
            with contextlib.suppress(mcuplan.UnsupportedModelError):
                result = self.case.verify(**inputs)
                self._baselines[key] = result if result.passed else None
        return self._baselines[key]


def _change(right, wrong):
    if np.array_equal(right, wrong, equal_nan=right.dtype.kind in "fc"):
        return "no effect"
    if right.dtype.kind not in "fc":
        return "MISSED"
    # Independent of verify's own margins: twice the tolerance, of the element or of the median magnitude.
    slack = 2e-4 * np.median(np.abs(right[np.isfinite(right)])) + 2e-6
    return "within tolerance" if np.allclose(wrong, right, rtol=2e-4, atol=slack, equal_nan=True) else "MISSED"


class Collector:
    """A pytest plugin under which the tests only plan the models that they would verify."""

    def __init__(self):
        self.uses = defaultdict(list)
        self.forms = defaultdict(dict)
        """For each subject, one use of each function that it has become, on each back end."""
        self.classes = set()
        self.targets = set(TARGETS)
        """Before any test adds one of its own."""

    def pytest_collection_modifyitems(self, items):
        items[:] = [
            item
            for item in items
            if item.get_closest_marker("covers") or item.path.parent.name in ("kernels", "passes", "schedule")
        ]

    def verify(self, model, *, target="portable", against=None, **options):
        model, results = load(model), []
        for each in [target] if isinstance(target, str) else target:
            kept = {name: value for name, value in options.items() if name in _KEPT_OPTIONS}
            case = Case(model, kept | {"target": each, "against": "tflm" if against is None else against})
            plan = case.plan
            self.classes.update(type(operator) for operator in plan.graph.walk())
            for name, (text, operator) in subjects_of(plan).items() if each in self.targets else ():
                self.uses[name].append(use := (replace(case, chosen_plan=plan), operator))
                self.forms[name].setdefault((text.replace(plan.name, ""), TARGETS[each].backend.name), use)
            results.append(TargetResult(target=each, plan=plan, references=(against,)))
        return Verification(model.path, tuple(results))


def _attack(name):
    uses = sorted(_COLLECTOR.uses[name], key=lambda use: -_size(use[1]))
    # Some code runs only where rows are streamed through rings.
    streamed = [use for use in uses[2:] if use[0].options.get("optimize") == "ram"]
    # The largest models may all leave a function unused, such as a clamp that only meets infinities.
    others = list(_COLLECTOR.forms[name].values())[:MOST_FORMS]
    try:
        return name, attack(name, uses[:2] + (streamed or uses[2:])[:2] + others)
    except Exception:
        return name, [(f"FAILED\n{traceback.format_exc(limit=-4)}", "")]


_COLLECTOR = Collector()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="*", default=["tests"], help="where to look for models")
    parser.add_argument("--only", nargs="+", default=[""], help="only subjects whose name holds one of these texts")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    # Tests that go on to look at the outputs fail here, which does not matter.
    with mock.patch.object(mcuplan, "verify", _COLLECTOR.verify), contextlib.redirect_stdout(sys.stderr):
        pytest.main([*arguments.tests, "-q", "--tb=no", "--no-summary", "-p", "no:cacheprovider"], [_COLLECTOR])
    names = sorted(name for name in _COLLECTOR.uses if any(text in name for text in arguments.only))
    counts, failures = Counter(), []
    with multiprocessing.get_context("fork").Pool(arguments.jobs) as pool:
        for number, (name, outcomes) in enumerate(pool.imap(_attack, names), 1):
            words = [outcome for outcome, _ in outcomes]
            counts.update(words)
            print(f"{number}/{len(names)} {name}: {words[-1] if words else 'no valid case'}")
            print("".join(f"    {word}: {line}\n" for word, line in outcomes if word in SURVIVORS), end="", flush=True)
            failures += [name] * ("MISSED" in words or "caught" not in words)
    if arguments.tests == ["tests"]:
        lowered = {kind: each.cls for kind, each in OPERATORS.items() if issubclass(each.cls, Lowerable)}
        failures += [f"{kind} (in no model)" for kind, cls in lowered.items() if cls not in _COLLECTOR.classes]
    print(f"\n{len(names)} subjects, {counts['caught']} errors caught, {counts['does not build']} that do not build")
    print("\n".join(f"{counts[word]:4} {word}: it {meaning}" for word, meaning in SURVIVORS.items()))
    sys.exit("\n  ".join(["No error was caught, or one was missed, in:", *failures]) if failures else 0)


if __name__ == "__main__":
    main()
