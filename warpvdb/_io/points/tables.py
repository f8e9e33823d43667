"""The rows and columns of a text table, as scanners, spreadsheets and scripts write it.

Its first lines show how it is laid out. NumPy parses it in pieces, and a piece with an odd line goes row by row.
"""

import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.data import counted, left_out
from warpvdb._io.points.dialects import BLANKS, COMMENT, likely_dialect
from warpvdb._io.text import plain_text

_SAMPLE_BYTES = 2**18
_SAMPLE_LINES = 400
_PIECE_BYTES = 2**20
_SUMMARY = re.compile(
    r"\W*(?:(?:grand |sub)?totals?|sum|mean|average|median|min|max|count)\s*(?:[^\w\s]|\s[^a-z]|$)", re.I
)


class TextTable:
    """`heading` has the lines above the first row, and `numeric` the columns that hold numbers."""

    def __init__(self, content: bytes) -> None:
        self._text = plain_text(content, keep_tabs=True).replace("\N{MINUS SIGN}".encode(), b"-")
        lines = _first_lines(self._text)
        self._dialect = likely_dialect(lines)
        rows = {number: cells for number, line in enumerate(lines) if (cells := self._dialect.row(line))}
        if not rows:
            raise InputError("no line has three numbers")
        tally = Counter(k for cells in rows.values() for k, cell in enumerate(cells) if self._dialect.is_number(cell))
        self.numeric = sorted(column for column, count in tally.items() if 2 * count > len(rows))
        if len(self.numeric) < 3:
            raise InputError("its lines differ, so that no three columns hold numbers throughout")
        self.width = Counter(map(len, rows.values())).most_common(1)[0][0]
        self._first_line = self._find_first_row(lines, rows)
        self._firsts = [cells[0] for number, cells in rows.items() if number >= self._first_line]
        self.heading = [line for line in lines[: self._first_line] if line.strip()]
        self._start = sum(len(line.encode()) + 1 for line in lines[: self._first_line])
        # The first rows may all be whole numbers, and show no decimal mark.
        if self._dialect.separator != "," and self._text.find(b".", self._start) < 0:
            self._dialect = self._dialect._replace(decimal_mark=",")

    def _find_first_row(self, lines: list[str], rows: dict[int, list[str]]) -> int:
        """A title may hold three numbers too, and a first row a damaged cell. The table starts with its own shape."""

        def numbers_in(cells: list[str]) -> int:
            return sum(self._dialect.is_number(cells[column]) for column in self.numeric if column < len(cells))

        first = next((number for number, cells in rows.items() if numbers_in(cells) == len(self.numeric)), min(rows))
        while first and not self.is_comment(lines[first - 1]):
            cells = self._dialect.cells(lines[first - 1])
            if len(cells) != self.width or 2 * numbers_in(cells) <= len(self.numeric):
                break
            first -= 1
        may_be_header = self.has_separators and self._dialect.has_fractions(lines)
        return first + (may_be_header and _numbers_the_columns(self._dialect.cells(lines[first])))

    @property
    def has_separators(self) -> bool:
        """Whether a mark parts the columns, so that each keeps its place even if it is empty."""
        return self._dialect.separator != BLANKS

    def has_row_labels(self) -> bool:
        """Whether the first column holds words or counts the rows, and numbers follow up to the last."""
        counts = all(map(str.isdecimal, self._firsts)) and len({*self._firsts}) == len(self._firsts)
        is_index = counts and (len(self._firsts) > 8 or self._firsts[0] in ("0", "1"))
        return (is_index or 0 not in self.numeric) and self.width - 1 in self.numeric

    @staticmethod
    def is_comment(line: str) -> bool:
        return bool(COMMENT.match(line))

    def names_in(self, line: str) -> list[str]:
        """The cells of a line of the heading."""
        line = COMMENT.sub("", line, count=1) if COMMENT.match(line) and not re.match(r"#[,;\t]", line) else line
        if self._dialect.separator != BLANKS and self._dialect.separator in line:
            return self._dialect.cells(line)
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
            end = len(self._text)
            if start < footer:
                end = self._text.find(b"\n", min(start + _PIECE_BYTES, footer - 1)) + 1
            piece = self._text[start:end]
            yield line_number, piece.decode()
            start, line_number = end, line_number + piece.count(b"\n")

    def _parsed_at_once(self, text: str) -> np.ndarray | None:
        separator, decimal_mark = self._dialect
        if len(text) < 4096 or (decimal_mark == "," and (separator == "," or "." in text)) or "//" in text:
            return None
        with suppress(ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a piece that is all comments
            return np.loadtxt(
                io.StringIO(text.replace(decimal_mark, ".")),
                delimiter=None if separator == BLANKS else separator,
                comments=None if self.numeric[0] else "#",
                usecols=self.numeric,
                quotechar='"',
                ndmin=2,
            ).reshape(-1, len(self.numeric))
        return None

    def _parsed_by_line(self, text: str, first: int, needed: list[int], passed_over: Counter[str]) -> np.ndarray:
        rows = []
        for line_number, line in enumerate(text.split("\n"), first):
            cells = [] if COMMENT.match(line) else self._dialect.cells(line)
            filled = [cell for cell in cells if cell]
            if not filled or (len(filled) == 1 and filled[0].isdecimal()):  # scanners count the points of each scan
                continue
            numbers = [self._dialect.number(cell) for cell in cells]
            wanted = [numbers[column] if column < len(cells) else None for column in needed]
            is_prose = numbers[0] is None and sum(map(self._dialect.is_number, cells)) < 2 and not any(wanted[1:])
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
    rows = sum(bool(each) for each in map(likely_dialect(lines).row, lines))
    return rows >= 32 or 2 * rows > len(lines)


def _first_lines(text: bytes) -> list[str]:
    """Those of the heading, however long it is, and a few hundred more."""
    lines = text[:_SAMPLE_BYTES].decode(errors="ignore").split("\n")
    lines = lines[:-1] if len(text) > _SAMPLE_BYTES else lines
    first = next((k for k, line in enumerate(lines) if not COMMENT.match(line) and re.search(r"\d", line)), 0)
    return lines[: first + _SAMPLE_LINES]


def _numbers_the_columns(cells: list[str]) -> bool:
    """pandas calls columns 0, 1, 2 and so on, unless they have names."""
    filled = [cell for cell in cells if cell]
    return filled == [str(number) for number in range(len(filled))]
