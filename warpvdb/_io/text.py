"""What the text formats share: encodings, line ends, and numbers read and written in bulk."""

import codecs
import re
import warnings
from typing import BinaryIO

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.paths import cut_short

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_DECIMAL_COMMA = re.compile(rb"(?<=\d),(?=\d+(?:[eE][-+]?\d+)?(?:\s|$))")
_ROWS_AT_ONCE = 65536


def without_mark(content: bytes) -> bytes:
    """Content that starts with a byte-order mark, as plain UTF-8."""
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return content.decode(encoding, errors="replace").encode()
    return content.removeprefix(codecs.BOM_UTF8)


def plain_text(content: bytes) -> bytes:
    """Text whose lines end in LF and whose blanks are spaces. Names in other 8-bit encodings stay as they are."""
    text = without_mark(content).rstrip(b"\0\x1a")
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not text.isascii():
        text = text.replace("\N{NO-BREAK SPACE}".encode(), b" ").replace(codecs.BOM_UTF8, b"")
    return text.replace(b"\t", b" ")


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


def read_numbers(
    text: bytes, whole_text: bytes, notes: list[str], dtype: type = np.float64
) -> tuple[np.ndarray, np.ndarray]:
    """All numbers in `text`, and how many each line has. `whole_text` is the file, for the line number of an error."""
    if b"," in text and b"." not in text and dtype is np.float64:
        mended = _DECIMAL_COMMA.sub(b".", text)
        if b"," not in mended:
            text = mended
            notes.append("Commas in numbers were read as decimal commas.")
    counts = words_per_line(text)
    if not counts.any():
        return np.zeros(0, dtype), counts
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # older NumPy warns and stops at a bad word; the count shows it
        try:
            numbers: np.ndarray = np.fromstring(text + b" 0", dtype, sep=" ")[:-1]
        except ValueError:
            numbers = np.zeros(0, dtype)
    if numbers.size != counts.sum():
        raise _bad_word(text, whole_text, dtype is np.float64)
    return numbers, counts


def _bad_word(text: bytes, whole_text: bytes, real: bool) -> InputError:
    number = rb"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf|infinity)" if real else rb"[-+]?\d+"
    found = re.search(rb"(?<!\S)(?!" + number + rb"(?!\S))\S+", text, re.IGNORECASE)
    word = found[0] if found else b""
    place = re.search(rb"(?<!\S)" + re.escape(word) + rb"(?![^\s/])", whole_text)
    line = "line {}".format(whole_text.count(b"\n", 0, place.start()) + 1) if place else "a line"
    if place and place.end() == len(whole_text):
        return cut_short(f"{line} ends in {shown(word)}")
    hint = "; write a decimal point for a decimal comma, and spaces between numbers" * (b"," in word)
    return InputError(f"{line} has {shown(word)} where a {'number' if real else 'whole number'} belongs{hint}")


def run_starts(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts) - counts


def run_items(starts: np.ndarray, counts: np.ndarray, step: int = 1) -> np.ndarray:
    """The places of all items of runs that begin at `starts`, run after run."""
    return np.repeat(starts - step * run_starts(counts), counts) + step * np.arange(counts.sum())


def write_rows(file: BinaryIO, prefix: str, rows: np.ndarray) -> None:
    """One line for each row, with the digits that give every value back."""
    number = "%d" if rows.dtype.kind in "iu" else "%.9g" if rows.dtype == np.float32 else "%r"
    line = prefix + " ".join([number] * rows.shape[1]) + "\n"
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        chunk = rows[start : start + _ROWS_AT_ONCE]
        file.write((line * len(chunk) % tuple(chunk.ravel().tolist())).encode())
