"""The rows and columns of a text table, as scanners, spreadsheets and scripts write it.

Its first lines show how it is laid out. NumPy parses it in pieces, and a piece with an odd line goes row by row.
"""

import csv
import io
import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.data import counted, left_out
from warpvdb._io.text import plain_text

_SAMPLE_BYTES = 2**18
_SAMPLE_LINES = 400
_PIECE_BYTES = 2**20
_BLANKS = " "  # as a separator, any run of blanks
_SEPARATORS = ("\t", ";", "|", ",", _BLANKS)
_COMMENT = re.compile(r"\s*(?:#(?!N/A)|//|%)")
_SUMMARY = re.compile(
    r"\W*(?:(?:grand |sub)?totals?|sum|mean|average|median|min|max|count)\s*(?:[^\w\s]|\s[^a-z]|$)", re.I
)
_SEVERAL_NUMBERS = re.compile(r"[-+]?[\d.,]+(?:[\s;|]+[-+]?[\d.,]+)+")
_MISSING = {"", "-", "--", "?", "na", "n/a", "#n/a", "null", "none", "\N{EM DASH}", "\N{EN DASH}"}
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{other}' \u202f\u2019]\d{{3}})+(?:[{mark}]\d*)?")
    for mark, other in (".,", ",.")
}


class TextTable:
    """`heading` has the lines above the first row, and `numeric` the columns that hold numbers."""

    def __init__(self, content: bytes) -> None:
        self._text = plain_text(content, keep_tabs=True).replace("\N{MINUS SIGN}".encode(), b"-")
        lines = _first_lines(self._text)
        self._format = _likely_format(lines)
        rows = {number: cells for number, line in enumerate(lines) if (cells := self._format.row(line))}
        if not rows:
            raise InputError("no line has three numbers")
        tally = Counter(k for cells in rows.values() for k, cell in enumerate(cells) if self._format.is_number(cell))
        self.numeric = sorted(column for column, count in tally.items() if 2 * count > len(rows))
        self.width = Counter(map(len, rows.values())).most_common(1)[0][0]
        self._first_line = self._find_first_row(lines, rows)
        self._firsts = [cells[0] for number, cells in rows.items() if number >= self._first_line]
        self.heading = [line for line in lines[: self._first_line] if line.strip()]
        self._start = sum(len(line.encode()) + 1 for line in lines[: self._first_line])

    def _find_first_row(self, lines: list[str], rows: dict[int, list[str]]) -> int:
        """A title may hold three numbers too, and a first row a damaged cell. The table starts with its own shape."""

        def numbers_in(cells: list[str]) -> int:
            return sum(self._format.is_number(cells[column]) for column in self.numeric if column < len(cells))

        first = next((number for number, cells in rows.items() if numbers_in(cells) == len(self.numeric)), min(rows))
        while first and not self.is_comment(lines[first - 1]):
            cells = self._format.cells(lines[first - 1])
            if len(cells) != self.width or 2 * numbers_in(cells) <= len(self.numeric):
                break
            first -= 1
        is_header = _numbers_the_columns(self._format.cells(lines[first])) and self._format.has_fractions(lines)
        return first + is_header

    @property
    def has_separators(self) -> bool:
        """Whether a mark parts the columns, so that each keeps its place even if it is empty."""
        return self._format.separator != _BLANKS

    def first_column_labels(self) -> bool:
        """Whether it holds words, or whole numbers that differ."""
        return 0 not in self.numeric or (
            all(map(str.isdecimal, self._firsts)) and len({*self._firsts}) == len(self._firsts)
        )

    @staticmethod
    def is_comment(line: str) -> bool:
        return bool(_COMMENT.match(line))

    def names_in(self, line: str) -> list[str]:
        """The cells of a line of the heading."""
        line = _COMMENT.sub("", line, count=1) if _COMMENT.match(line) and not re.match(r"#[,;\t]", line) else line
        if self._format.separator != _BLANKS and self._format.separator in line:
            return self._format.cells(line)
        return re.findall(r'"[^"]*"|[^\s,;(\[]+(?:\s*[(\[][^)\]]*[)\]])?', line)

    def values(self, needed: list[int], notes: list[str]) -> np.ndarray:
        """(N, `numeric`) float64, with NaN for gaps and words. A word in a `needed` column is an error."""
        pieces, passed_over = [], Counter[str]()
        for line_number, text in self._pieces():
            rows = self._parsed_at_once(text)
            pieces.append(self._parsed_by_line(text, line_number, needed, passed_over) if rows is None else rows)
        notes += [note for noun, count in passed_over.items() for note in left_out(count, noun)]
        return np.concatenate(pieces)

    def _pieces(self) -> Iterator[tuple[int, str]]:
        """Whole lines, and the number of the first. The last few come alone, since a footer may pass for a row."""
        start, line_number = self._start, self._first_line + 1
        footer = max(self._text.rfind(b"\n", start, max(len(self._text) - 1024, start)) + 1, start)
        while start < len(self._text):
            end = (
                min(self._text.find(b"\n", start + _PIECE_BYTES) + 1 or footer, footer)
                if start < footer
                else len(self._text)
            )
            piece = self._text[start:end]
            yield line_number, piece.decode()
            start, line_number = end, line_number + piece.count(b"\n")

    def _parsed_at_once(self, text: str) -> np.ndarray | None:
        separator, decimal_mark = self._format
        if len(text) < 4096 or (decimal_mark == "," and (separator == "," or "." in text)) or "//" in text:
            return None
        with suppress(ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a piece that is all comments
            return np.loadtxt(
                io.StringIO(text.replace(decimal_mark, ".")),
                delimiter=None if separator == _BLANKS else separator,
                comments=None if self.numeric[0] else "#",
                usecols=self.numeric,
                quotechar='"',
                ndmin=2,
            ).reshape(-1, len(self.numeric))
        return None

    def _parsed_by_line(self, text: str, first: int, needed: list[int], passed_over: Counter[str]) -> np.ndarray:
        rows = []
        for line_number, line in enumerate(text.split("\n"), first):
            cells = [] if _COMMENT.match(line) else self._format.cells(line)
            filled = [cell for cell in cells if cell]
            if not filled or (len(filled) == 1 and filled[0].isdecimal()):  # scanners count the points of each scan
                continue
            numbers = [self._format.number(cell) for cell in cells]
            wanted = [numbers[column] if column < len(cells) else None for column in needed]
            is_prose = numbers[0] is None and sum(map(self._format.is_number, cells)) < 2 and not any(wanted[1:])
            if _SUMMARY.match(line) or is_prose or line in self.heading:
                passed_over["line of text"] += 1
                continue
            for column, number in zip(needed, wanted, strict=True):
                if column >= len(cells):
                    raise InputError(f"line {line_number} has {counted(len(filled), 'value')}, and a point needs three")
                if number is None:
                    raise InputError(f"line {line_number} has {cells[column][:60]!r} where a number belongs")
            rows.append([numbers[column] if column < len(cells) else None for column in self.numeric])
        return np.array(rows, float).reshape(-1, len(self.numeric))


def holds_a_table(start: bytes) -> bool:
    """From a text file's first bytes: whether it has rows of three numbers or more, and is no mere notes."""
    lines = [line for line in _first_lines(plain_text(start, keep_tabs=True)) if line.strip()]
    rows = sum(bool(each) for each in map(_likely_format(lines).row, lines))
    return rows >= 32 or 2 * rows > len(lines)


class _Format(NamedTuple):
    separator: str
    decimal_mark: str

    def cells(self, line: str) -> list[str]:
        line = (
            re.sub(r"\s#(?!N/A).*", "", line) if self.separator == _BLANKS or '"' not in line and " #" in line else line
        )
        if self.separator == _BLANKS:
            cells = re.findall(r'"[^"]*"|\S+', line) if '"' in line else line.split()
            return [cell.strip('",;') for cell in cells]
        with suppress(csv.Error):
            return [
                cell.strip() for cell in next(csv.reader([line], delimiter=self.separator, skipinitialspace=True), [])
            ]
        return [line]

    def number(self, cell: str) -> float | None:
        """NaN for a gap, and None for a word."""
        cell = cell if cell.isascii() else unicodedata.normalize("NFKC", cell)
        if self.decimal_mark == "." or "." not in cell:
            with suppress(ValueError):
                return None if "_" in cell else float(cell.replace(self.decimal_mark, "."))
        if _GROUPED[self.decimal_mark].fullmatch(cell):
            return float(re.sub(rf"[^-\d{self.decimal_mark}]", "", cell).replace(",", "."))
        if re.fullmatch(r"[-+]?[\d.]+[dD][-+]\d+", cell):  # as Fortran prints a double
            return self.number(cell.lower().replace("d", "e"))
        return math.nan if cell.lower() in _MISSING else None

    def is_number(self, cell: str) -> bool:
        return cell.lower() not in _MISSING and self.number(cell) is not None

    def row(self, line: str) -> list[str] | None:
        """Its cells, if three or more are numbers."""
        cells = [] if _COMMENT.match(line) else self.cells(line)
        return cells if sum(map(self.is_number, cells)) >= 3 else None

    def has_leftovers(self, cells: list[str]) -> bool:
        """A wrong separator leaves several numbers in one cell, as in "5;2"."""
        return any(_SEVERAL_NUMBERS.fullmatch(cell) and not self.is_number(cell) for cell in cells)

    def has_fractions(self, lines: list[str]) -> bool:
        return any(self.decimal_mark in cell for line in lines for cell in self.row(line) or ())


def _first_lines(text: bytes) -> list[str]:
    """Those of the heading, however long it is, and a few hundred more."""
    lines = text[:_SAMPLE_BYTES].decode(errors="ignore").split("\n")
    lines = lines[:-1] if len(text) > _SAMPLE_BYTES else lines
    first = next((k for k, line in enumerate(lines) if not _COMMENT.match(line) and re.search(r"\d", line)), 0)
    return lines[: first + _SAMPLE_LINES]


def _likely_format(lines: list[str]) -> _Format:
    """Of those in which most lines are rows, one with a mark goes before blanks, since a name may hold blanks."""
    some = lines[-60:]
    candidates = [_Format(separator, mark) for separator in _SEPARATORS for mark in ".,"]
    rows = {each: [row for row in map(each.row, some) if row and not each.has_leftovers(row)] for each in candidates}
    most = max(map(len, rows.values()))

    def rank(candidate: _Format) -> tuple[bool, bool, int]:
        numbers = sum(sum(map(candidate.is_number, row)) for row in rows[candidate])
        return len(rows[candidate]) > 0.75 * most, candidate.separator != _BLANKS, numbers

    best = max(candidates, key=rank)
    with_commas = best._replace(decimal_mark=",")
    # Numbers like 1,234 read both ways. With no point anywhere, the comma is the decimal mark.
    cells = [cell for line in some for cell in best.row(line) or () if best.is_number(cell)]
    return with_commas if any("," in cell for cell in cells) and not any("." in cell for cell in cells) else best


def _numbers_the_columns(cells: list[str]) -> bool:
    """pandas calls columns 0, 1, 2 and so on, unless they have names."""
    filled = [cell for cell in cells if cell]
    return filled == [str(number) for number in range(len(filled))]
