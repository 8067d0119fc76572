"""The loop drivers, which know no instruction set, and the kernels that every back end shares."""

import functools
import importlib
import pkgutil


@functools.cache
def import_shared_kernels() -> None:
    """The modules of each subpackage register their kernels when they are imported."""
    for family in pkgutil.iter_modules(__path__, f"{__name__}."):
        if family.ispkg:
            package = importlib.import_module(family.name)
            for module in pkgutil.iter_modules(package.__path__, f"{family.name}."):
                importlib.import_module(module.name)
