"""Moved: fed_inputs is in mcuplan.verification.samples."""

from mcuplan.verification.samples import fed_inputs

__all__ = ["fed_inputs"]
