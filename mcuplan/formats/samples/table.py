"""Samples as CSV: one to a row, with or without a header and a column of labels."""

import csv
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mcuplan.errors import UsageError
from mcuplan.formats.samples.arrays import StoredArray, reading
from mcuplan.ir.graph import Array

SUFFIXES = (".csv", ".tsv", ".txt")
LABEL_NAMES = ("labels", "label", "y", "y_test", "y_train", "class", "classes", "target", "targets")
_ROW_NUMBER_NAMES = ("", "id", "index", "unnamed: 0")
_FIRST_LINES = 20

_Line = tuple[int, list[str]]


class _Layout(NamedTuple):
    header: list[str]
    """The name of each column in lower case, or nothing."""
    first_line: int
    first_cells: list[str]


def table_arrays(path: Path, width: int | None) -> dict[str, StoredArray]:
    """The samples, which should have `width` values, as arr_0, and the labels as arr_1 if there is a column of them.

    Text has no types, so the samples count as int64 if all of their values are whole numbers.
    A column without any number, such as one of file names, is only listed under its name.
    """
    header, _, first_cells = layout = _layout(path)
    texts = [column for column, cell in enumerate(first_cells) if not _is_number(cell)]
    count, is_whole, lowest, highest = 0, np.ones(len(first_cells), bool), np.array(np.inf), np.array(-np.inf)
    for row in _rows(path, layout, texts):
        count += 1
        is_whole &= (row == np.floor(row)) & (np.abs(row) <= 2**53)
        lowest, highest = np.minimum(lowest, row), np.maximum(highest, row)
    if texts and count == 1:  # One row does not tell a column of text from a slip.
        raise _not_a_number(layout.first_line, first_cells, texts[0])
    if header and all(map(_is_number, header)) and is_whole.all():
        raise UsageError("starts with 0, 1, 2 and so on, which may be a header or a sample: name the columns in words")

    values = [column for column in range(len(first_cells)) if column not in texts]
    if header and len(values) > (width or 1) and values[0] == 0 and header[0] in _ROW_NUMBER_NAMES:
        del values[0]
    parts = [values]
    if width and (len(values) == width + 1 or any(header[column] == "label" for column in values if header)):
        label = _label_column(values, header, could_be_classes=is_whole & (lowest >= 0) & (highest > lowest))
        parts = [[column for column in values if column != label], [label]]

    def part(chosen: list[int]) -> StoredArray:
        dtype = np.dtype(np.int64 if is_whole[chosen].all() else np.float64)

        def read(lengths: Iterable[int]) -> Iterator[Array]:
            cells = itertools.chain.from_iterable(row[chosen].tolist() for row in _rows(path, layout, texts))
            return (np.fromiter(cells, dtype, length) for length in lengths)

        return StoredArray((count, len(chosen)), dtype, read)

    text = StoredArray.of(np.broadcast_to("", count))
    unread = {header[column] if header else f"column {column + 1}": text for column in texts}
    return unread | {f"arr_{index}": part(chosen) for index, chosen in enumerate(parts)}


def _label_column(columns: list[int], header: list[str], could_be_classes: Array) -> int:
    named = [column for column in columns if header and header[column] in LABEL_NAMES]
    found = named or [column for column in (columns[0], columns[-1]) if could_be_classes[column]]
    # An accelerometer's axes are often called x, y and z.
    found = found if len(found) == 1 else [column for column in named if header[column] != "y"]
    if len(found) != 1:
        raise UsageError(
            f"has {len(columns):,} columns for {len(columns) - 1:,} values, and it is not clear which holds the "
            "labels: call that one `label` in a header row, or remove it"
        )
    return found[0]


def _layout(path: Path) -> _Layout:
    """The samples start at the first line with a number. The last line before it may be a header."""
    header: list[str] = []
    for number, cells in _lines(path):
        numbers = [cell for cell in cells if _is_number(cell)]
        # pandas calls its columns 0, 1, 2 and so on.
        is_counting = len(numbers) > 2 and numbers == [str(column) for column in range(len(numbers))]
        if numbers and not (is_counting and not header):
            return _Layout(header if len(header) == len(cells) else [], number, cells)
        if len(cells) > 1 or not header:
            header = [cell.lstrip("# ").lower() for cell in cells] if len(cells) > 1 else []
    raise UsageError("holds no row of numbers")


def _rows(path: Path, layout: _Layout, texts: list[int]) -> Iterator[Array]:
    """The columns of `texts` give 0."""
    _, first_line, first_cells = layout
    for number, cells in itertools.dropwhile(lambda line: line[0] < first_line, _lines(path)):
        if len(cells) != len(first_cells):
            raise UsageError(
                f"line {number:,} has {len(cells):,} values, but line {first_line:,} has {len(first_cells):,}"
            )
        for column in texts:
            if _is_number(cells[column]):
                raise _not_a_number(first_line, first_cells, column)
            cells[column] = "0"
        try:
            yield np.array(cells, np.float64)
        except ValueError:
            raise _not_a_number(number, cells, list(map(_is_number, cells)).index(False)) from None


def _not_a_number(line: int, cells: list[str], column: int) -> UsageError:
    return UsageError(f"line {line:,}, column {column + 1:,}: {cells[column][:40]!r} is not a number")


def _lines(path: Path) -> Iterator[_Line]:
    """The cells of each line that has any. Only numbers matter, so a header may be in any 8-bit encoding."""
    with reading(), path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        start = list(itertools.islice(file, _FIRST_LINES))
        if any("\0" in line for line in start):
            raise UsageError("is not UTF-8 text: save it as CSV in UTF-8")
        longest = max(start, key=lambda line: sum(map(str.isdigit, line)), default="")
        delimiter = next((each for each in "\t;|," if each in longest), " ")
        marks: dict[str, str] = {}  # A number with each kind of decimal mark that has occurred.
        reader = csv.reader(itertools.chain(start, file), delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                cells = [(cell if delimiter == "," else cell.replace(",", ".")).strip() for cell in row]
                if delimiter != ",":
                    _refuse_mixed_marks(row, marks, reader.line_num)
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield reader.line_num, cells
        except csv.Error as error:
            raise UsageError(f"line {reader.line_num:,}: {error}") from None


def _refuse_mixed_marks(row: list[str], marks: dict[str, str], line: int) -> None:
    """Where commas do not separate the cells, they are decimal commas. Beside points, either may mark thousands."""
    for mark in {".", ","} - marks.keys():
        if number := next((cell for cell in row if mark in cell and _is_number(cell.replace(",", "."))), None):
            marks[mark] = number
    if len(marks) > 1:
        raise UsageError(
            f"line {line:,}: {marks['.']!r} has a point and {marks[',']!r} has a comma, so one of them may separate "
            "thousands: write all numbers with the same decimal mark, and with no other"
        )


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
