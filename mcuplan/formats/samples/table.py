"""Samples as CSV: one to a row, with or without a header and a column of labels."""

import csv
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from mcuplan.errors import UsageError
from mcuplan.formats.samples.arrays import StoredArray, reading
from mcuplan.ir.graph import Array

SUFFIXES = (".csv", ".tsv", ".txt")
LABEL_NAMES = ("labels", "label", "y", "y_test", "class", "classes", "target", "targets")
_ROW_NUMBER_NAMES = ("", "id", "index", "unnamed: 0")
_FIRST_LINES = 20

_Line = tuple[int, list[str]]


def table_arrays(path: Path, width: int | None) -> dict[str, StoredArray]:
    """The samples, which should have `width` values, as arr_0, and the labels as arr_1 if there is a column of them.

    Text has no types, so the samples count as int64 if all of their values are whole numbers.
    """
    header, first_line, columns = _layout(path)
    count, is_whole, lowest, highest = 0, np.ones(columns, bool), np.full(columns, np.inf), np.full(columns, -np.inf)
    for row in _rows(path, first_line, columns):
        count += 1
        is_whole &= (row == np.floor(row)) & (np.abs(row) <= 2**53)
        lowest, highest = np.minimum(lowest, row), np.maximum(highest, row)

    values = list(range(columns))
    if header and columns > (width or 1) and header[0] in _ROW_NUMBER_NAMES:
        del values[0]
    parts = [values]
    if width and (len(values) == width + 1 or "label" in header):
        label = _label_column(values, header, could_be_classes=is_whole & (lowest >= 0) & (highest > lowest))
        parts = [[column for column in values if column != label], [label]]

    def part(chosen: list[int]) -> StoredArray:
        dtype = np.dtype(np.int64 if is_whole[chosen].all() else np.float64)

        def read(lengths: Iterable[int]) -> Iterator[Array]:
            cells = itertools.chain.from_iterable(row[chosen].tolist() for row in _rows(path, first_line, columns))
            return (np.fromiter(cells, dtype, length) for length in lengths)

        return StoredArray((count, len(chosen)), dtype, read)

    return {f"arr_{index}": part(chosen) for index, chosen in enumerate(parts)}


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


def _layout(path: Path) -> tuple[list[str], int, int]:
    """The names of the columns if there is a header, the line of the first sample, and the number of columns."""
    header: list[str] = []
    for number, cells in _lines(path):
        numbers = [cell for cell in cells if _is_number(cell)]
        # pandas calls its columns 0, 1, 2 and so on.
        is_counting = len(numbers) > 2 and numbers == [str(column) for column in range(len(numbers))]
        if numbers and not (is_counting and not header):
            return header if len(header) == len(cells) else [], number, len(cells)
        if len(cells) > 1 or not header:
            header = [cell.lstrip("# ").lower() for cell in cells] if len(cells) > 1 else []
    raise UsageError("holds no row of numbers")


def _rows(path: Path, first_line: int, columns: int) -> Iterator[Array]:
    for number, cells in _lines(path):
        if number < first_line:
            continue
        if len(cells) != columns:
            raise UsageError(f"line {number:,} has {len(cells):,} values, but line {first_line:,} has {columns:,}")
        try:
            yield np.array(cells, np.float64)
        except ValueError:
            column = next(column for column, cell in enumerate(cells) if not _is_number(cell))
            raise UsageError(
                f"line {number:,}, column {column + 1:,}: {cells[column][:40]!r} is not a number. "
                "Write plain numbers, and each label as the index of its class"
            ) from None


def _lines(path: Path) -> Iterator[_Line]:
    """The cells of each line that has any. Only numbers matter, so a header may be in any 8-bit encoding."""
    with reading(), path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        start = list(itertools.islice(file, _FIRST_LINES))
        if any("\0" in line for line in start):
            raise UsageError("is not UTF-8 text: save it as CSV in UTF-8")
        longest = max(start, key=lambda line: sum(map(str.isdigit, line)), default="")
        delimiter = next((each for each in "\t;|," if each in longest), " ")
        # Where commas do not separate the cells, they are decimal commas, unless there are points too.
        has_decimal_commas = delimiter != "," and "." not in longest
        reader = csv.reader(itertools.chain(start, file), delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                cells = [(cell.replace(",", ".") if has_decimal_commas else cell).strip() for cell in row]
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield reader.line_num, cells
        except csv.Error as error:
            raise UsageError(f"line {reader.line_num:,}: {error}") from None


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
