"""A slice of the matrix of compilers and flags. `make matrix` runs all of it."""

import re

import pytest

import mcuplan
from tests.firmware.every_kernel import kernel_names, litert_kernels, tflm_kernels
from tests.firmware.matrix import ALL, THUMB2, verified
from tests.kernels.winograd_layers import AMPLE, paying
from tests.support import load


@pytest.fixture(scope="module")
def model():
    return load(tflm_kernels())


def test_the_models_have_a_layer_for_every_kernel(model):
    plans = [mcuplan.plan(model, target=target, effort="low") for target in ("cortex-m0", *THUMB2)]
    plans += [mcuplan.plan(model, target="cortex-m4", effort="low", optimize="size")]
    plans += [mcuplan.plan(load(litert_kernels()), target=target, effort="low") for target in ALL]
    plans += [mcuplan.plan(load(paying()), target="cortex-m4", effort="low", **AMPLE)]
    # A kernel that calls another is named like "LSTM on DSP tiles", or "DSP convolution, from 4 bits".
    chosen = "".join(f" on {layer.kernel_name}, " for plan in plans for layer in plan.layers)
    missed = [name for name in kernel_names() if not re.search(f" on {re.escape(name)}( on |, )", chosen)]
    # Neither reference runtime has a GRU. Its kernel is plain C around the float product, which the model does run.
    # The kernel for a hop's rings has no C of its own, so its layers go by the name of the kernel that it calls.
    assert missed == ["GRU", "ring"], "add a layer for each to every_kernel.py"


@pytest.mark.parametrize(
    "case",
    [
        ("cortex-m0", "gcc", "small"),
        ("cortex-m4", "gcc", "instrumented"),
        ("cortex-m4", "clang", "restricted"),
        ("cortex-m55", "gcc", "instrumented"),
    ],
    ids=" ".join,
)
def test_the_results_do_not_depend_on_the_build(model, case):
    assert not verified(model, "tflm", *case).failures
