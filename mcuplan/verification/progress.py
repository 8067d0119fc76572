"""Shows that a long verification or run is moving: as a bar on a terminal, and as lines in a log."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

_SECONDS_BETWEEN_LINES = 10


@contextlib.contextmanager
def activity_progress(targets: int, checked: bool) -> Iterator[Callable[[str, str], None]]:
    if not sys.stderr.isatty():
        yield lambda target, activity: print(f"{target}: {activity}", file=sys.stderr)
        return
    with _bar(progress.TimeElapsedColumn(), "{task.description}") as bar:
        task = bar.add_task("", total=targets * (4 if checked else 2), completed=-1)
        yield lambda target, activity: bar.update(task, advance=1, description=f"{target}: {activity}")


@contextlib.contextmanager
def sample_progress(*, log: bool) -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        line = occasional_log(_SECONDS_BETWEEN_LINES)
        yield (lambda done, total: line(f"{done:,} of {total:,} samples")) if log else None
        return
    with _bar(progress.MofNCompleteColumn(), "samples", progress.TimeRemainingColumn()) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _bar(*columns: progress.ProgressColumn | str) -> progress.Progress:
    console = Console(stderr=True)
    return progress.Progress(progress.SpinnerColumn(), progress.BarColumn(), *columns, console=console, transient=True)


def occasional_log(seconds: float) -> Callable[[str], None]:
    """Prints a line only if so many seconds have passed since the last, or since the start."""
    last = time.monotonic()

    def log(line: str) -> None:
        nonlocal last
        if time.monotonic() - last >= seconds:
            print(line, file=sys.stderr)
            last = time.monotonic()

    return log
