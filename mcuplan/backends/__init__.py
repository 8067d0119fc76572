"""One folder for each instruction set. mcuplan/targets.py finds them, and no other module imports them."""

import mcuplan.targets  # noqa: F401  It registers all back ends in order, whichever module is imported first.
