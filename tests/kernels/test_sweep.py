"""Which kernel the cases of benchmarks/sweep get, and the floors that they are held against. Nothing is built."""

import random
import re

import pytest

import mcuplan
from benchmarks.sweep.cases import CASES, TYPES, layers_of, model_of
from benchmarks.sweep.floors import CORES
from tests.support import load

PLAIN, OWN = "plain C", "its own C"
BLOCKS = "( on blocks of steps)?"
DEPTHWISE = "scalar depthwise|DSP depthwise strips|Thumb-1 strips"
PRODUCTS = {
    "int8": (
        "scalar (convolution|dense)",
        "DSP (convolution|dense)",
        "Helium dot products",
        "scalar (convolution|dense)",
    ),
    "uint8": ("Thumb-1 (tiles|strips)", "DSP (tiles( on the int8 product)?|strips)", "Helium dot products", "C tiles"),
    "int16": ("Thumb-1 (tiles|strips)", "DSP (tiles|strips)", "Helium dot products", "C tiles"),
    "float32": (None, "FPU tiles", "Helium float products", None),
}
"""Each row of kernels is for cortex-m0, cortex-m4, cortex-m55 and rv32imc."""


def around(pattern, kernels):
    return tuple(kernel and pattern.format(kernel) for kernel in kernels)


def scalar_or(scalar, helium, dsp=None):
    return scalar, dsp or scalar, helium, scalar


def depthwise(helium, dsp="DSP depthwise strips"):
    return around("{}" + BLOCKS, ("Thumb-1 strips", dsp, helium, "scalar depthwise"))


RULES = {
    "int8 convolution .* 1$": ("Thumb-1 strips", "DSP strips", *PRODUCTS["int8"][2:]),
    r"int8 convolution \d+x\d+x1 ": around("{}" + BLOCKS, (PRODUCTS["int8"][0], "DSP strips", *PRODUCTS["int8"][2:])),
    **{f"{type} (convolution|dense)": around("{}" + BLOCKS, row) for type, row in PRODUCTS.items()},
    # Groups of 2 to 4 channels are also taps of a depthwise filter, which is about as quick for 4.
    **{
        f"{type} grouped (1x64x8|.*groups=(5|16))": around(f"(groups on {{}}|{DEPTHWISE}){BLOCKS}", row)
        for type, row in PRODUCTS.items()
    },
    **{
        f"{type} grouped": around("(groups on {}|(Thumb-1|DSP) strips)" + BLOCKS, row) for type, row in PRODUCTS.items()
    },
    "int8 transposed 1x": around("phases on ({}|Thumb-1 tiles)", PRODUCTS["int8"]),
    **{f"{type} transposed": around("phases on {}", row) for type, row in PRODUCTS.items()},
    r"\w+ product \d+ 1 ": scalar_or("matrices", "Helium matrices"),
    "int8 product": (*around("matrices on {}", PRODUCTS["int16"][:3]), "matrices( on C tiles)?"),
    "int16 product": ("matrices on Thumb-1 64-bit tiles", "matrices on DSP tiles", "Helium matrices", "matrices"),
    "float32 product": (None, "matrices on FPU tiles", "Helium matrices|matrices on Helium float products", None),
    r"float32 depthwise \d+x\d+x[36] \w+ 24": depthwise("groups on Helium float products", "scalar depthwise"),
    "float32 depthwise": depthwise("Helium float depthwise", "scalar depthwise"),
    r"\w+ depthwise \d+x\d+x[36] ": depthwise("groups on Helium dot products", "(scalar|DSP) depthwise( strips)?"),
    r"\w+ depthwise": depthwise("Helium depthwise"),
    r"\w+ pool \w+ 7x7": scalar_or(PLAIN, "Helium (float )?global pool"),
    "float32 pool": scalar_or("scalar pooling", "Helium float pool"),
    r"\w+ pool \w+ 24x24x3": scalar_or("scalar pooling", "Helium pool"),
    "int8 pool": scalar_or("scalar pooling", "Helium pool", "DSP pooling"),
    r"\w+ pool": scalar_or("scalar pooling", "Helium pool"),
    r"\w+ binary MAXIMUM|float32 (binary|unary (LEAKY_)?RELU)": scalar_or("scalar elementary", "Helium elementary"),
    "float32 unary HARD_SWISH": scalar_or(PLAIN, "Helium hard swish"),
    "int8 binary (ADD|SUB|MUL)": scalar_or(
        "scalar (add|multiply|arithmetic)", "Helium (linear add|arithmetic)", "DSP (add|multiply)"
    ),
    r"\w+ binary": scalar_or("scalar arithmetic", "Helium arithmetic"),
    "u?int8 unary": scalar_or("scalar table", "Helium table"),
    "int16 unary (LOGISTIC|TANH)": scalar_or(PLAIN, "Helium sigmoid"),
    "int16 unary": scalar_or("scalar arithmetic", "Helium arithmetic"),
    "float32 unary (LOGISTIC|TANH)": scalar_or("scalar float sigmoid", "Helium float sigmoid"),
    "float32 unary (DE)?QUANTIZE": scalar_or(PLAIN, "Helium conversion"),
    r"\w+ softmax": scalar_or(PLAIN, "Helium (float |int16 )?softmax"),
    r"\w+ reduction ARG_MAX": scalar_or(PLAIN, "Helium position"),
    "float32 reduction": scalar_or("scalar reduction", "Helium float reduction"),
    r"\w+ reduction": scalar_or("scalar reduction", "Helium sum"),
    r"\w+ resize RESIZE_BILINEAR": scalar_or(PLAIN, "Helium interpolation"),
    r"\w+ (move|resize)": scalar_or(OWN, OWN),
}
"""The first pattern that matches the start of a case's title gives the patterns of its kernels."""


@pytest.mark.parametrize("target", CORES)
def test_each_case_gets_its_kernel(target):
    choosing, wrong = random.Random(target), {}
    for type in filter(CORES[target].takes, TYPES):
        cases = choosing.sample([case for case in CASES if type in case.types], 20)
        plan = mcuplan.plan(load(model_of(cases, type)[0]), target=target, optimize="speed", effort="low")
        for index, case in enumerate(cases):
            row = next(row for pattern, row in RULES.items() if re.match(pattern, case.title(type)))
            kernels = ", ".join(set(layers_of(plan, index).values()))
            if not re.fullmatch(row[list(CORES).index(target)], kernels):
                wrong[case.title(type)] = kernels
    assert wrong == {}


def test_the_floor_of_a_convolution():
    """The example of docs/benchmarks.md: 147,456 products, 4,608 outputs, and 10,240 elements."""
    (case,) = (case for case in CASES if case.title("int8") == "int8 convolution 12x12x32 1x1 32")
    _, (work,) = model_of([case], "int8")
    assert CORES["cortex-m4"].floor(work, element_bytes=1) == 147_456 / 2 + 4_608 * 5 + 10_240
    assert CORES["cortex-m55"].floor(work, element_bytes=1) == 147_456 / 8 + 4_608 * 10 / 4 + 10_240 / 8
