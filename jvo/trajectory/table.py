"""The one reader of text tables: trajectories, lists of times, of images and of actions.

Cells are divided by spaces, tabs, commas or semicolons, and may be quoted. Comments (`#`, `%`, `//`), blank
rows and a title are passed over. Where commas do not divide cells, they may be decimal commas.
"""

from __future__ import annotations

import csv
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jvo.errors import UserError
from jvo.files import read_text

if TYPE_CHECKING:
    from jaxtyping import Float

LIMIT_BYTES = 2**31  # About ten million poses.
MAX_LINE_LENGTH = 20_000
MAX_TITLE_LINES = 200

_COMMENT_MARKS = ("#", "%", "//")
_TRAILING_COMMENT = re.compile(r"\s#.*")
_NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_TYPOGRAPHY = {"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\N{ZERO WIDTH SPACE}": "", "\ufeff": ""}


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def starts_with_number(cells: Sequence[str]) -> bool:
    return is_number(cells[0])


def mostly_numbers(cells: Sequence[str]) -> bool:
    """Whether a line is a row of numbers, though perhaps a damaged one, and not a title."""
    return 2 * sum(map(is_number, cells)) > sum(map(bool, cells))


@dataclasses.dataclass(frozen=True)
class Table:
    """A table's lines, split on demand. Line numbers count from 1, as in an editor."""

    path: Path
    above: list[str]  # The lines before the first row: comments, a title, a header.
    body: list[str]
    separator: str | None  # None for any run of spaces and tabs.

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells."""
        for number, line in enumerate(self.body, len(self.above) + 1):
            if _has_cells(line):
                yield number, _split(line, self.separator)

    def headers(self) -> Iterator[tuple[int, list[str], bool]]:
        """Each line that may name the columns, nearest first: its number, names, and if it is a comment."""
        for number, line in reversed(list(enumerate(self.above, 1))):
            text = line.lstrip(' \t"#%/') if _is_comment(line) else line
            if _has_cells(text):
                separator = next((mark for mark in ";,\t" if mark in text.strip()), None)
                if separator is None or (self.separator is None and separator == "\t"):
                    text, separator = re.sub(r"\s(?=[\[(])", "", text), None  # "time [s]" is one name.
                yield number, _split(text, separator), _is_comment(line)

    def place(self, row: int) -> str:
        """`file:line` of a row, for an error."""
        lines = (number for number, line in enumerate(self.body, len(self.above) + 1) if _has_cells(line))
        return f"{self.path}:{next(itertools.islice(lines, row, None))}"

    def number(self, cell: str, line: int) -> float:
        """One cell as a finite number."""
        value = float(cell.replace(",", ".")) if is_number(cell) else np.nan
        if not np.isfinite(value):
            found = f"'{cell[:40]}' is not a finite number" if cell else "a cell is empty"
            raise UserError(f"{self.path}:{line}: {found}. Correct or remove that line.")
        return value

    def numbers(self, columns: Sequence[int] | None = None, expected: str = "") -> Float[np.ndarray, "n k"]:
        """Some or all columns as finite numbers. `expected` describes a row, for errors."""
        width = self.width()
        columns = list(range(width) if columns is None else columns)
        try:  # NumPy's reader is twenty times as fast, and refuses whatever needs more care.
            values = np.loadtxt(self.body, delimiter=self.separator, comments=None, ndmin=2)
            values = values if columns == list(range(values.shape[1])) else values[:, columns]
            if np.isfinite(values).all():
                return values
        except (ValueError, IndexError):
            pass
        cells = itertools.chain.from_iterable(self._careful_rows(width, columns, expected))
        return np.fromiter(cells, np.float64).reshape(-1, len(columns))

    def width(self) -> int:
        """The usual number of cells, so that a damaged first row is blamed and not the second."""
        widths = [len(cells) for _, cells in itertools.islice(self.rows(), 9)]
        return max(widths, key=widths.count)

    def _careful_rows(self, width: int, columns: list[int], expected: str) -> Iterator[list[float]]:
        line_with: dict[str, int] = {}  # The latest line that has each decimal mark.
        for line, cells in self.rows():
            if len(cells) != width:
                raise UserError(
                    f"{self.path}:{line}: found {len(cells)} values, but expected {width} "
                    f"({expected or 'as in the other rows'}). Correct or remove that line."
                )
            chosen = [cells[column] for column in columns]
            yield [self.number(cell, line) for cell in chosen]
            text = "".join(chosen)
            line_with |= {mark: line for mark in ".," if mark in text}
            if len(line_with) == 2:
                raise UserError(
                    f"{self.path}:{line_with[',']}: a number has a comma, while line {line_with['.']} has a "
                    "decimal point. Use one decimal mark, and no separator for thousands."
                )


def read_table(path: Path, is_row: Callable[[Sequence[str]], bool] = starts_with_number) -> Table:
    """Finds a file's table. It starts at the first line whose cells satisfy `is_row`."""
    text = read_text(path, limit_bytes=LIMIT_BYTES)
    if not text.isascii():
        for fancy, plain in _TYPOGRAPHY.items():
            text = text.replace(fancy, plain)
    lines = text.rstrip("\x1a").split("\n")  # Old Windows tools end a file with Ctrl-Z.
    if max(map(len, lines)) > MAX_LINE_LENGTH:
        number = next(number for number, line in enumerate(lines, 1) if len(line) > MAX_LINE_LENGTH)
        raise UserError(
            f"{path}:{number}: is over the limit of {MAX_LINE_LENGTH} characters. Give each row a line."
        )
    filled = ((index, line) for index, line in enumerate(lines) if _has_cells(line))
    for index, line in itertools.islice(filled, MAX_TITLE_LINES):
        separator = _separator_of(line)
        if (cells := _split(line, separator)) and is_row(cells):
            return Table(path, lines[:index], lines[index:], separator)
    raise UserError(f"{path}: has no rows of data. Check that it is the right file, and was written in full.")


def _is_comment(line: str) -> bool:
    return line.lstrip(' \t"').startswith(_COMMENT_MARKS)


def _has_cells(line: str) -> bool:
    return bool(line.strip(' \t\f,;"')) and not _is_comment(line)


def _separator_of(line: str) -> str | None:
    line = _TRAILING_COMMENT.sub("", line)
    if ";" in line.rstrip("; \t"):
        return ";"
    words = _split(line, None)
    decimal_commas = len(words) > 1 and all(
        is_number(word) and word.strip(",") == word for word in words if "," in word
    )
    return "," if "," in line and not decimal_commas else None


def _split(line: str, separator: str | None) -> list[str]:
    if "#" in line:
        line = _TRAILING_COMMENT.sub("", line)
    line = line.rstrip(" \t,;")  # Spreadsheets pad rows with empty cells.
    if '"' in line:
        line = line if separator else line.replace("\t", " ").strip()
        cells = next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True))
    else:
        cells = line.split(separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
