"""Shows that quantising is moving: as a spinner on a terminal, and as a line now and then in a log."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console

Progress = Callable[[str], None]
"""It is told what is being done now."""

_SECONDS_BETWEEN_LINES = 5


@contextlib.contextmanager
def shown_progress() -> Iterator[Progress]:
    if sys.stderr.isatty():
        with Console(stderr=True).status("reading the model") as status:
            yield status.update
        return
    last = time.monotonic()

    def log(activity: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            print(activity, file=sys.stderr)
            last = time.monotonic()

    yield log
