"""Makes sure that the kernel under test is the one that runs, whatever the scheduler would have preferred."""

from collections import Counter
from dataclasses import replace

from mcuplan.ir.candidate import PLAIN_C
from mcuplan.kernels import cutting

FAMILIES = {
    "cortex-m0": "scalar",
    "cortex-m3": "scalar",
    "cortex-m4": "DSP",
    "cortex-m7": "DSP",
    "cortex-m33": "DSP",
    "cortex-m55": "Helium",
    "rv32imc": "scalar",
    "portable": "scalar",
}


def take_turns(monkeypatch, is_wanted=lambda layer: layer.kernel_name != PLAIN_C):
    """The first time that a shape is met, it gets its fastest wanted candidate; the second time its next, and so on."""
    offered, met = cutting.offered, Counter()

    def next_candidate(problem, chip):
        choice = offered(problem, chip)
        wanted = [each for each in choice.candidates if is_wanted(each)] or [choice.fastest]
        shape = chip, type(problem), getattr(problem, "geometry", None)
        met[shape] += 1
        return replace(choice, candidates=[wanted[(met[shape] - 1) % len(wanted)]])

    monkeypatch.setattr(cutting, "offered", next_candidate)


def kernels_of(plan):
    return {layer.kernel_name for layer in plan.layers}
