"""Has moved to `ops.composer`."""

from mcuplan.ops.composer import Composer

__all__ = ["Composer"]
