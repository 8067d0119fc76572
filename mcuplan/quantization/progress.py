"""Shows that quantising is moving: as a spinner on a terminal, and as a line now and then in a log."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from rich.console import Console

from mcuplan.verification.progress import occasional_log

Progress = Callable[[str], None]
"""It is told what is being done now."""

_SECONDS_BETWEEN_LINES = 5


@contextlib.contextmanager
def shown_progress() -> Iterator[Progress]:
    if sys.stderr.isatty():
        with Console(stderr=True).status("reading the model") as status:
            yield status.update
    else:
        yield occasional_log(_SECONDS_BETWEEN_LINES)
