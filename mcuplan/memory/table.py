"""Bare buffers as CSV, in MiniMalloc's columns: id, lower, upper and size in; the same plus offset out."""

import csv
import difflib
import io
import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from mcuplan.errors import ModelWarning, UsageError
from mcuplan.files import read_text
from mcuplan.files.units import parse_size, without_zero_fraction
from mcuplan.memory.problem import Buffer, Problem, Solution

_REQUIRED = ("id", "lower", "upper", "size")
_OPTIONAL = ("alignment", "pool", "bytes_read", "bytes_written")
_UNSUPPORTED = ("gaps", "hint")
"""Columns with which MiniMalloc changes the problem, so that ignoring them would solve another one."""
_DELIMITERS = ",;\t|"
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum):?", re.IGNORECASE)
_IS_TOTAL = "{!r} looks like a row of totals, not a buffer: remove it"


def read_problem(path: Path | str) -> Problem:
    lines = io.StringIO(read_text(path)).readlines()
    skipped, delimiter = _find_header(path, lines)
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
    buffers: dict[str, Buffer] = {}
    try:
        columns = _columns(next(rows))
        for row in rows:
            buffer = _buffer(_cells(columns, row))
            _notice_totals(path, buffer, buffers.values())
            if buffers.setdefault(buffer.name, buffer) is not buffer:
                raise UsageError(f"the id {buffer.name!r} is used twice")
    except (UsageError, csv.Error) as error:
        raise UsageError(f"{path}, line {skipped + reader.line_num}: {error}") from None
    return Problem(tuple(buffers.values()))


def format_solution(problem: Problem, solution: Solution) -> str:
    """The plan as CSV. It has an `alignment` column if any buffer has one, and a `pool` column for several pools."""
    columns = list(_REQUIRED)
    columns += ["alignment"] * any(buffer.alignment > 1 for buffer in problem.buffers)
    columns += ["pool"] * (len(problem.pools) > 1)
    text = io.StringIO()
    writer = csv.DictWriter(text, [*columns, "offset"], extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows({"id": buffer.name, **vars(buffer), **vars(solution.places[buffer])} for buffer in problem.buffers)
    return text.getvalue()


def _find_header(path: Path | str, lines: Sequence[str]) -> tuple[int, str]:
    """The number of lines above the header, such as a title, and the delimiter that the header uses."""
    for number, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            if {cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)} >= set(_REQUIRED):
                return number, delimiter
    first = next((line.strip() for line in lines if line.strip()), "")
    raise UsageError(f"{path}: the header must name {', '.join(_REQUIRED)}, but the file starts with {first[:80]!r}")


def _columns(header: Sequence[str]) -> list[str]:
    """Other columns, such as notes, are ignored, unless they look like a misspelling of one that counts."""
    columns = [re.sub("[ -]", "_", cell.lower()) for cell in header]
    if missing := [column for column in _REQUIRED if column not in columns]:
        raise UsageError(f"the header has no column {missing[0]!r}")
    for column in columns:
        if column in _UNSUPPORTED:
            raise UsageError(f"the column {column!r} is not supported")
        if column in (*_REQUIRED, *_OPTIONAL):
            if columns.count(column) > 1:
                raise UsageError(f"there are two columns called {column!r}")
        elif close := difflib.get_close_matches(column, set(_OPTIONAL) - set(columns), n=1, cutoff=0.7):
            raise UsageError(f"the column {column!r} is unknown; did you mean {close[0]}?")
    return columns


def _cells(columns: Sequence[str], row: Sequence[str]) -> dict[str, str]:
    """Spreadsheets may drop empty cells at the end of a row, or add some."""
    cells = dict(zip(columns, row, strict=False))
    if not (cells.get("lower") and cells.get("upper")) and (label := next(filter(_TOTAL.fullmatch, row), None)):
        raise UsageError(_IS_TOTAL.format(label))
    if any(row[len(columns) :]) or not cells.keys() >= set(_REQUIRED):
        raise UsageError(f"the header has {len(columns)} cells, but this row has {len(row)}")
    return cells


def _notice_totals(path: Path | str, buffer: Buffer, above: Collection[Buffer]) -> None:
    """A real buffer may be called "sum" and be as large as all the others, so that alone gets only a warning."""
    if _TOTAL.fullmatch(buffer.name) and len(above) > 1 and buffer.size == sum(each.size for each in above):
        if (buffer.lower, buffer.upper) == (sum(each.lower for each in above), sum(each.upper for each in above)):
            raise UsageError(_IS_TOTAL.format(buffer.name))
        message = f"{path}: {buffer.name!r} is planned as a buffer, but may be a row of totals"
        warnings.warn(message, ModelWarning, stacklevel=1)


def _buffer(cells: Mapping[str, str]) -> Buffer:
    def step(column: str) -> int:
        if not re.fullmatch("[0-9]{1,18}", digits := without_zero_fraction(cells[column])):
            raise UsageError(f"{column}: {cells[column]!r} is not a step; write a whole number, 0 or more")
        return int(digits)

    def size(column: str, default: str = "") -> int:
        try:
            return parse_size(cells.get(column) or default)
        except UsageError as error:
            raise UsageError(f"{column}: {error}") from None

    if not cells["id"]:
        raise UsageError("the id is empty")
    buffer = Buffer(
        cells["id"],
        size("size"),
        step("lower"),
        step("upper"),
        size("alignment", "1"),
        cells.get("pool") or None,
        size("bytes_read", cells["size"]),
        size("bytes_written", cells["size"]),
    )
    buffer.validate()
    return buffer
