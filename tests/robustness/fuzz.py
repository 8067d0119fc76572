"""Damaged models must end in a message or in C that runs clean: never in a traceback, a warning or a hang."""

import signal
import tempfile
import warnings
from pathlib import Path
from random import Random

import numpy as np

import mcuplan
from mcuplan.api import sources
from mcuplan.errors import ModelWarning
from mcuplan.formats.samples import Samples
from mcuplan.formats.tflite.tables import refusing_damage
from mcuplan.report.data import describe
from mcuplan.report.page import svg_map
from mcuplan.targets import TARGETS
from mcuplan.toolchain import toolchain_for
from mcuplan.toolchain.tools import RunError
from mcuplan.verification.guest import Guest
from mcuplan.verification.probe import TfliteFile, probe
from mcuplan.verification.samples import fed_inputs, random_samples
from tests.onnx import mutations as onnx_mutations
from tests.random_graphs import MODES
from tests.robustness import campaign
from tests.robustness.differential import chip_options
from tests.robustness.mutations import mutant
from tests.robustness.originals import original

CPU_SECONDS = 20
RUN_EVERY = 10
ONNX_EVERY = 4


def fuzz(number):
    random, is_run = Random(number), number % RUN_EVERY == 0
    options = random.choice([{}] * len(MODES) + MODES) | {"rounding": random.choice(["tflm", "litert"])}
    with tempfile.TemporaryDirectory() as folder:
        is_onnx = number // RUN_EVERY % ONNX_EVERY == 0
        path = Path(folder, "net.onnx" if is_onnx else "net.tflite")
        with np.errstate(all="ignore"):
            path.write_bytes(onnx_mutations.mutant(random) if is_onnx else mutant(original(random), random))
        plan = compiled(path, **options | chip_options(random, "portable" if is_run else random.choice(list(TARGETS))))
        if plan is None:
            return "refused"
        is_small = plan.ram_bytes + sum(layer.multiplies for layer in plan.layers) < 10**7
        return run_under_sanitizers(plan, Path(folder)) if is_run and is_small else "compiled"


def compiled(path, **options):
    def give_up(*_):
        raise TimeoutError(f"it took over {CPU_SECONDS} s")

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        with warnings.catch_warnings(action="error"):
            warnings.simplefilter("ignore", ModelWarning)  # These are messages to the user, and not faults.
            plan = mcuplan.compile(path, path.parent, **options)
            svg_map(describe(plan))
            if plan.model.format != "onnx":
                mcuplan.embed(plan.model)
                with refusing_damage():
                    probe(TfliteFile.of_model(plan), {}, plan.outputs)
            return plan
    except (mcuplan.InvalidModelError, mcuplan.UnsupportedModelError, mcuplan.UsageError, mcuplan.DoesNotFitError):
        return None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def run_under_sanitizers(plan, folder):
    inputs = random_samples(list(fed_inputs(plan).values()), 3, seed=0, graph=plan.graph)
    try:
        Guest(plan, sources(plan), Samples.of(inputs), toolchain_for("portable"), folder).run(checked=False, timeout=10)
    except RunError as error:
        loops_for_ever = "did not finish" in str(error) and any(op.kind == "WHILE" for op in plan.graph.walk())
        if not (loops_for_ever or "NET_ERROR_INDEX" in str(error)):
            raise
    return "ran clean"


if __name__ == "__main__":
    campaign.main(fuzz, __doc__)
