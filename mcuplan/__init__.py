"""Compiles .onnx, .tflite and .circle models into plain C for microcontrollers."""

import importlib
from typing import TYPE_CHECKING, Any

from mcuplan.errors import (
    DoesNotFitError,
    Error,
    InvalidModelError,
    InvalidPlanError,
    MissingToolError,
    ModelWarning,
    UnsupportedModelError,
    UsageError,
)
from mcuplan.installation import VERSION as __version__

if TYPE_CHECKING:
    from mcuplan.api import compile, group, plan
    from mcuplan.embedding import embed
    from mcuplan.execution import run, verify
    from mcuplan.formats import load
    from mcuplan.quantization.verb import quantize
    from mcuplan.shipping.images import image
    from mcuplan.shipping.packages import package
    from mcuplan.signals.verb import features

__all__ = [
    "DoesNotFitError",
    "Error",
    "InvalidModelError",
    "InvalidPlanError",
    "MissingToolError",
    "ModelWarning",
    "UnsupportedModelError",
    "UsageError",
    "__version__",
    "compile",
    "embed",
    "features",
    "group",
    "image",
    "load",
    "package",
    "plan",
    "quantize",
    "run",
    "verify",
]

# Imported on first use, so that the command line starts without NumPy.
_VERBS = {
    "compile": "api",
    "embed": "embedding",
    "features": "signals.verb",
    "group": "api",
    "image": "shipping.images",
    "load": "formats",
    "package": "shipping.packages",
    "plan": "api",
    "quantize": "quantization.verb",
    "run": "execution",
    "verify": "execution",
}


def __getattr__(name: str) -> Any:
    if name not in _VERBS:
        raise AttributeError(f"module 'mcuplan' has no attribute {name!r}")
    return getattr(importlib.import_module(f"mcuplan.{_VERBS[name]}"), name)
