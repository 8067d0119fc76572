"""Random graphs, with random options on a random target, must match the reference: bit for bit, but for floats."""

import warnings
from random import Random

import mcuplan
from mcuplan.errors import ModelWarning
from mcuplan.options import Options
from mcuplan.passes.edges import helpful_edge_options
from mcuplan.planning.shortages import ShortageError
from mcuplan.targets import ARCHITECTURES, TARGETS
from tests.random_graphs import MODES
from tests.robustness import campaign
from tests.robustness.families import SPECIAL, convolutional
from tests.support import assert_matches_reference, load


def chip_options(random, target):
    """Options that change which kernels run and how they are cut, and must change no result."""
    chances = {"flash_wait_states": (0.3, 5), "max_slice": (0.25, random.choice([1, 300, 3000, 30000]))}
    if board := TARGETS[target].board:
        chances |= dict.fromkeys(ARCHITECTURES[board.architecture].restrictions, (0.2, True))
    chances |= {"optimize": (0.15, "size"), "flash_limit": (0.15, "8M")}
    return {"target": target} | {name: value for name, (chance, value) in chances.items() if random.random() < chance}


def edge_options(random, model):
    """Options that change the inputs and outputs, so they go only with samples that `verify` draws itself."""
    plan = mcuplan.plan(model, effort="low")
    options = helpful_edge_options(plan.graph) if random.random() < 0.5 else {}
    return options | ({"input_type": "uint8"} if random.random() < 0.1 else {})


def _compare_in_possible_slices(model, options):
    """A slice that is too short gives way to the one that the refusal names. Slices hold only in optimised builds."""
    if options.get("memory_manager") == "simple":  # The harness's own allocator would be counted in each slice.
        options = {name: value for name, value in options.items() if name != "max_slice"}
    if "max_slice" in options:
        options = options | {"cflags": ["-O2"], "cycles": True}
        planning = {name: value for name, value in options.items() if name in Options.__dataclass_fields__}
        try:
            mcuplan.plan(model, **{"rounding": options["against"]} | planning)
        except ShortageError as error:
            options["max_slice"] = error.needed
    assert_matches_reference(model, **options)


def compare(number):
    random = Random(number)
    net, needs = random.choice([convolutional] * len(SPECIAL) + SPECIAL)(random)
    model = load(net)
    options = random.choice(MODES) | chip_options(random, random.choice(list(TARGETS)))
    options |= {
        "against": random.choice(["tflm", "tflm", "litert"]),
        "cflags": [random.choice(["-O0", "-O1", "-O2", "-O2", "-Os", "-O3"])],
        "cc": random.choice([None, None, None, None if options["target"] == "xtensa" else "clang"]),
        "checked": random.random() < 0.15,
    }
    with warnings.catch_warnings(action="ignore", category=ModelWarning):
        options |= needs if "inputs" in needs else {"samples": 3} | edge_options(random, model) | needs
        try:
            _compare_in_possible_slices(model, options)
        except mcuplan.UnsupportedModelError as error:
            if "cannot be streamed" not in str(error):
                raise
            _compare_in_possible_slices(model, options | {"stream_input": False})
    return "matched"


if __name__ == "__main__":
    campaign.main(compare, __doc__)
