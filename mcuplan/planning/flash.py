"""The former name of the search against limits."""

from mcuplan.planning.fitting import layout_within_limits as layout_within_flash

__all__ = ["layout_within_flash"]
