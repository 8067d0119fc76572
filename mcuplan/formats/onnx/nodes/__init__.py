"""One module for each family of ONNX operators. Importing this package registers them all."""

import importlib
import pkgutil

from mcuplan.formats.onnx.registry import TRANSLATORS

__all__ = ["TRANSLATORS"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
