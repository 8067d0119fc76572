"""Runs a model in a reference runtime, in a child process that is kept for the next call unless it fails."""

import atexit
import contextlib
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from mcuplan.ir.graph import Array
from mcuplan.verification.server import LOADED

_SERVER = Path(__file__).with_name("server.py")
_CHATTER = re.compile(r"INFO|WARNING|VERBOSE|[IW]\d{4} |\d{4}-\d\d-\d\d [\d:.]+ [IW] ")


class RefusedError(Exception):
    """The runtime rejected the model, crashed on it or hung."""


def last_words(log: str, status: int) -> str:
    """Why a runtime ended. It says so last: first the cause, then a line or two on what failed because of it."""
    lines = [line.strip() for line in log.rpartition(LOADED)[2].splitlines()]
    said = [line[:200] for line in lines if line and not _CHATTER.match(line)]
    if timeouts := [line for line in said if line.startswith("Timeout (")]:
        return timeouts[0]
    ending = [f"it crashed: {signal.strsignal(-status)}"] if status < 0 else []
    return "; ".join([*said[-3:], *ending]) or "it crashed"


class _Child:
    def __init__(self) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by stop)
        self.process = subprocess.Popen(
            [sys.executable, "-P", _SERVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.log
        )
        atexit.register(self.stop)

    def ask(self, request: object) -> list[list[Array]]:
        assert self.process.stdin and self.process.stdout
        start = self.log.seek(0, 2)
        try:
            pickle.dump(request, self.process.stdin)
            self.process.stdin.flush()
            answer: list[list[Array]] = pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.process.wait()
            self.log.seek(start)
            log = self.log.read().decode(errors="replace")
            raise RefusedError(last_words(log, self.process.returncode)) from None
        return answer

    def stop(self) -> None:
        atexit.unregister(self.stop)
        self.process.kill()
        with contextlib.suppress(OSError), self.process, self.log:
            pass


_idle: list[_Child] = []
_lock = threading.Lock()


def run_reference(
    runtime: str, model: bytes, samples: list[list[Array]], outputs: int, arena_bytes: int, timeout: float
) -> list[list[Array]]:
    """Each sample's outputs. The samples run in sequence on one interpreter, so its state carries over."""
    with _lock:
        child = _idle.pop() if _idle else _Child()
    try:
        answer = child.ask((runtime, model, samples, outputs, arena_bytes, timeout))
    except BaseException:
        child.stop()
        raise
    _idle.append(child)
    return answer
