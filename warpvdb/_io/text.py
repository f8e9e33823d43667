"""What the text formats share: encodings, line ends, and numbers read and written in bulk."""

import re
import warnings
from typing import BinaryIO

import numpy as np
import webencodings

from warpvdb._errors import InputError
from warpvdb._io.paths import cut_short
from warpvdb._limits import TEXT_MEMORY_RATIO
from warpvdb._runtime.host_memory import require_host_memory

_DECIMAL_COMMA = re.compile(rb"(?<=\d),(?=\d+(?:[eE][-+]?\d+)?(?:\s|$))")
_WINDOWS_NAN = re.compile(rb"1\.#(?:IND|QNAN|SNAN|INF|IO|QO|J)[\w+-]*", re.IGNORECASE)  # as old C libraries print it
_FORTRAN_EXPONENT = re.compile(rb"(?<=[\d.])[dD](?=[-+]\d)")
_NOT_A_REAL = re.compile(
    rb"(?<!\S)(?![-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan(?:\(\w*\))?|inf|infinity)(?!\S))\S+", re.IGNORECASE
)
_NOT_WHOLE = re.compile(rb"(?<!\S)(?![-+]?\d+(?!\S))\S+")
_WORD = 1e290  # the k-th word that is no number is read as k times this
_ROWS_AT_ONCE = 65536


def plain_text(content: bytes, *, keep_tabs: bool = False) -> bytes:
    """UTF-8 whose lines end in LF and whose blanks are spaces. Bytes of other encodings are escaped."""
    require_host_memory(TEXT_MEMORY_RATIO * len(content), "reading this much text")
    text = webencodings.decode(content, "utf-8", "backslashreplace")[0]
    for odd, plain in (("\r\n", "\n"), ("\r", "\n"), ("\N{NO-BREAK SPACE}", " "), ("\N{BOM}", "")):
        text = text.replace(odd, plain)
    encoded = without_padding((text if keep_tabs else text.replace("\t", " ")).encode())
    return _WINDOWS_NAN.sub(b"nan", encoded) if b"#" in encoded and b"1.#" in encoded else encoded


def without_padding(text: bytes) -> bytes:
    """Without the NULs or the Ctrl-Z that some programs write among a file's last blanks. UTF-16 stays as it is."""
    if text.startswith((b"\xff\xfe", b"\xfe\xff")) or not text[-256:].rstrip().endswith((b"\0", b"\x1a")):
        return text
    body = text.rstrip(b"\0\x1a \t\r\n")
    return body + text[len(body) :].translate(None, b"\0\x1a")


def without_comments(text: bytes) -> bytes:
    return re.sub(rb"#[^\n]*", b"", text) if b"#" in text else text


def shown(word: bytes) -> str:
    """A piece of a file, short and safe in a one-line message."""
    return repr(word[:60].decode(errors="replace"))


def words_per_line(text: bytes) -> np.ndarray:
    codes = np.frombuffer(b" " + text + b"\n", np.uint8)
    blank = codes <= ord(" ")
    starts = np.flatnonzero(blank[:-1] & ~blank[1:])
    return np.diff(np.searchsorted(starts, np.flatnonzero(codes == ord("\n"))), prepend=0)


class Numbers:
    """All numbers of some lines. A word among them is an error only where its column is needed.

    `source` is the whole file, for the line number of an error.
    """

    def __init__(self, text: bytes, source: bytes, notes: list[str]) -> None:
        if b"," in text and b"." not in text and b"," not in (mended := _DECIMAL_COMMA.sub(b".", text)):
            text = mended
            notes.append("Commas in numbers were read as decimal commas.")
        self.counts = words_per_line(text)
        self._source, self._words = source, list[bytes]()
        values = _parse(text, np.float64, self.counts.sum())
        if values is None:
            text = _FORTRAN_EXPONENT.sub(b"e", re.sub(rb"(?<=\d),(?=\s)", b" ", text))
            values = _parse(_NOT_A_REAL.sub(self._stand_in, text), np.float64, self.counts.sum())
        if values is None:
            raise InputError("it holds control characters where numbers belong")
        self.values = values

    def needed(self, values: np.ndarray) -> np.ndarray:
        """Some of `values`, which must not have been words."""
        if self._words and (words := values[self._were_words(values)]).size:
            raise _bad_word(self._words[round(words[0] / _WORD) - 1], self._source, "number")
        return values

    def optional(self, values: np.ndarray) -> np.ndarray:
        """Some of `values`, with NaN for words."""
        return np.where(self._were_words(values), np.nan, values) if self._words else values

    def _were_words(self, values: np.ndarray) -> np.ndarray:
        return (values > _WORD / 2) & (values < _WORD * (len(self._words) + 0.5))

    def _stand_in(self, word: re.Match[bytes]) -> bytes:
        self._words.append(word[0])
        return b"%de290" % len(self._words)


def whole_numbers(text: bytes, count: int, source: bytes) -> np.ndarray:
    """The `count` words of a text, which must all be integers."""
    if (values := _parse(text, np.int64, count)) is None:
        found = _NOT_WHOLE.search(text)
        raise _bad_word(found[0] if found else b"", source, "whole number")
    return values


def _parse(text: bytes, dtype: type, count: int) -> np.ndarray | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # older NumPy warns and stops at a bad word; the count shows it
        try:
            values: np.ndarray = np.fromstring(text + b" 0", dtype, sep=" ")[:-1]
        except ValueError:
            return None
    return values if values.size == count else None


def _bad_word(word: bytes, source: bytes, wanted: str) -> InputError:
    place = re.search(rb"(?<![^\s/])" + re.escape(word) + rb"(?![^\s/])", source)
    line = "line {}".format(source.count(b"\n", 0, place.start()) + 1) if place else "a line"
    if place and place.end() == len(source):
        return cut_short(f"{line} ends in {shown(word)}")
    hint = "; write a decimal point for a decimal comma, and spaces between numbers" * (b"," in word)
    return InputError(f"{line} has {shown(word)} where a {wanted} belongs{hint}")


def run_starts(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts) - counts


def run_items(starts: np.ndarray, counts: np.ndarray, step: int = 1) -> np.ndarray:
    """The places of all items of runs that begin at `starts`, run after run."""
    return np.repeat(starts - step * run_starts(counts), counts) + step * np.arange(counts.sum())


def write_rows(file: BinaryIO, prefix: str, rows: np.ndarray, layout: str | None = None) -> None:
    """One line for each row, with the digits that give every value back, or in a printf layout."""
    number = "%d" if rows.dtype.kind in "iu" else "%.9g" if rows.dtype == np.float32 else "%r"
    line = prefix + (layout or " ".join([number] * rows.shape[1])) + "\n"
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        chunk = rows[start : start + _ROWS_AT_ONCE]
        file.write((line * len(chunk) % tuple(chunk.ravel().tolist())).encode())
