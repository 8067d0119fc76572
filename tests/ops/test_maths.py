"""The generated code's own float functions, which keep the C library's errno out of static RAM."""

import ctypes
import math
import re
import subprocess

import numpy as np
import pytest

import mcuplan
from mcuplan.codegen.definitions import Definitions
from mcuplan.installation import TEMPLATES
from mcuplan.ir.arguments import Code
from mcuplan.ir.candidate import Context
from mcuplan.names import Namespace
from mcuplan.options import Options
from tests.builder import Builder

# For each function: its reference in float64, and its largest error in units of the result's last place.
UNARY = {
    "exp": (np.exp, 1),
    "negative_expm1": (np.expm1, 1.5),
    "tanh": (np.tanh, 3),
    "log": (np.log, 1),
    "sqrt": (np.sqrt, 0.5),
    "sin": (np.sin, 3),
    "cos": (np.cos, 3),
    "erf": (np.vectorize(math.erf), 4),
    "erfc": (np.vectorize(math.erfc), 8),
}
BINARY = {"pow": (np.power, 4), "fmod": (np.fmod, 0), "hypot": (np.hypot, 1.5), "atan2": (np.arctan2, 3)}
FILES = {"trigonometry": ["sin", "cos", "atan2", "hypot"], "special_functions": ["pow", "fmod", "erf", "erfc"]}
SPECIAL = np.float32([0, 1e-45, 1e-39, 0.5, 1, 2, 3, 88.7, 89, 103, 2**24 + 2, 3.4e38, np.inf, np.nan])


def macro_of(name):
    return f"{next((file for file, names in FILES.items() if name in names), 'maths')}.{name}"


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    folder, definitions = tmp_path_factory.mktemp("maths"), Definitions("net", Namespace(), Context(Options()))
    loops = [
        f"void all_{name}(float *x, const float *y, int count) {{ for (int i = 0; i < count; i++) "
        f"x[i] = {definitions.define(Code(macro_of(name)), 0).name}(x[i]{', y[i]' * (name in BINARY)}); }}"
        for name in UNARY | BINARY
    ]
    head = [f"#include <{header}>" for header in ("stdint.h", *definitions.headers)]
    head += ["#define NET_KERNEL static", "#define NET_HELPER static"]
    (folder / "maths.c").write_text("\n".join([*head, *definitions.texts, *loops]))
    flags = [
        "-O1",
        "-ffp-contract=off",
        "-fsanitize=undefined,float-cast-overflow",
        "-fsanitize-undefined-trap-on-error",
    ]
    subprocess.run(["cc", *flags, "-shared", "-fPIC", "maths.c", "-o", "maths.so"], cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "maths.so"))

    def call(name, x, y):
        result = x.copy()
        getattr(library, f"all_{name}")(result.ctypes, y.ctypes, len(x))
        return result

    return call


def operands(seed):
    """Floats of every bit pattern, those near 1, and those of everyday sizes."""
    random = np.random.default_rng(seed)
    anything = random.integers(0, 2**32, 50_000, np.uint32).view(np.float32)
    spreads = [random.normal(centre, size, 50_000).astype(np.float32) for centre, size in ((1, 0.3), (0, 3), (0, 40))]
    return random.permutation(np.concatenate([anything, *spreads]))


@pytest.mark.parametrize("name", UNARY | BINARY)
def test_each_function_is_within_its_stated_error(name, evaluate):
    reference, most = (UNARY | BINARY)[name]
    pairs = np.meshgrid(*2 * [np.concatenate([SPECIAL, -SPECIAL])])
    x, y = (np.concatenate([operands(seed), special.ravel()]) for seed, special in enumerate(pairs))
    with np.errstate(all="ignore"):
        x, y = x * np.float32(1), y * np.float32(1)  # A signalling NaN becomes an ordinary one.
        x = -np.abs(x) if name == "negative_expm1" else x
        exact = reference(*(each.astype(np.float64) for each in ((x, y) if name in BINARY else (x,))))
        got, rounded = evaluate(name, x, y), exact.astype(np.float32)
        errors = np.abs(got - exact) / np.spacing(np.abs(rounded))
    is_right = (errors <= most) | (got == rounded) | (np.isnan(got) & np.isnan(exact))
    assert is_right.all(), (x[~is_right], y[~is_right], errors[~is_right])


def test_whole_powers_that_a_float_holds_are_exact(evaluate):
    x, y = np.float32([(x, y) for x in range(-60, 61) for y in range(25) if abs(x) ** y < 2**23]).T.copy()
    assert np.array_equal(evaluate("pow", x, y), x.astype(np.float64) ** y)


def test_no_template_calls_a_function_that_may_set_errno():
    stems = "a?(sin|cos|tan)h?|atan2|cbrt|erfc?|exp(2|m1)?|fmod|hypot|ldexp|log(2|10|1p)?|pow|remainder|scalbn|sqrt"
    for path in TEMPLATES.rglob("*.c.j2"):
        code = re.sub(r"(?s)/\*.*?\*/|\{#.*?#\}", "", path.read_text("utf-8"))
        assert not re.search(rf"\b({stems})f\b", code), path


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m55", "rv32imc", "rv32imafc"])
def test_float_functions_need_no_static_ram(target, tmp_path):
    net = Builder()
    x = net.add("ABS", [net.input((2, 5))], net.tensor((2, 5)))
    unary = "EXP LOG SQRT RSQRT SIN COS TANH LOGISTIC ELU GELU FLOOR CEIL ROUND LOG_SOFTMAX L2_NORMALIZATION"
    net.output(*(net.add(kind, [x], net.like(x)) for kind in unary.split()))
    net.output(*(net.add(kind, [x, x], net.like(x)) for kind in ("POW", "FLOOR_MOD", "FLOOR_DIV")))
    net.output(net.add("SOFTMAX", [x], net.like(x), beta=1.0))
    result = mcuplan.verify(net.save(tmp_path), target=target, against="litert", checked=False, cycles=False).targets[0]
    assert result.passed and result.static_ram_bytes == 0
