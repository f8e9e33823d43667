"""How a text table parts its cells and writes its numbers."""

import csv
import math
import re
import unicodedata
from contextlib import suppress
from typing import NamedTuple

BLANKS = " "  # as a separator, any run of blanks
_SEPARATORS = ("\t", ";", "|", ",", BLANKS)
COMMENT = re.compile(r"\s*(?:#(?!N/A)|//|%)")
_REMARK = re.compile(r" #(?!N/A).*")
_SEVERAL_NUMBERS = re.compile(r"[-+]?[\d.,]+(?:[\s;|]+[-+]?[\d.,]+)+")
_MISSING = {"", "-", "--", "?", "na", "n/a", "#n/a", "null", "none", "\N{EM DASH}", "\N{EN DASH}"}
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{other}' \u202f\u2019]\d{{3}})+(?:[{mark}]\d*)?")
    for mark, other in (".,", ",.")
}


class Dialect(NamedTuple):
    separator: str
    decimal_mark: str

    def cells(self, line: str) -> list[str]:
        if self.separator == BLANKS or '"' not in line:
            line = _REMARK.sub("", line)
        if self.separator == BLANKS:
            cells = re.findall(r'"[^"]*"|\S+', line) if '"' in line else line.split()
            return [cell.strip('",;') for cell in cells]
        try:
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True), [])
        except csv.Error:  # a cell too long to be a number
            cells = [line]
        return [cell.strip() for cell in cells]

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
        cells = [] if COMMENT.match(line) else self.cells(line)
        return cells if sum(map(self.is_number, cells)) >= 3 else None

    def has_leftovers(self, cells: list[str]) -> bool:
        """A wrong separator leaves several numbers in one cell, as in "5;2"."""
        return any(_SEVERAL_NUMBERS.fullmatch(cell) and not self.is_number(cell) for cell in cells)

    def has_fractions(self, lines: list[str]) -> bool:
        return any(self.decimal_mark in cell for line in lines for cell in self.row(line) or ())


def likely_dialect(lines: list[str]) -> Dialect:
    """Of those in which most lines are rows, one with a mark goes before blanks, since a name may hold blanks."""
    some = lines[-60:]
    candidates = [Dialect(separator, mark) for separator in _SEPARATORS for mark in ".,"]
    rows = {each: [row for row in map(each.row, some) if row and not each.has_leftovers(row)] for each in candidates}
    most = max(map(len, rows.values()))

    def rank(candidate: Dialect) -> tuple[bool, bool, int]:
        numbers = sum(sum(map(candidate.is_number, row)) for row in rows[candidate])
        return len(rows[candidate]) > 0.75 * most, candidate.separator != BLANKS, numbers

    best = max(candidates, key=rank)
    with_commas = best._replace(decimal_mark=",")
    # Numbers like 1,234 read both ways. With no point anywhere, the comma is the decimal mark.
    cells = [cell for line in some for cell in best.row(line) or () if best.is_number(cell)]
    return with_commas if any("," in cell for cell in cells) and not any("." in cell for cell in cells) else best
