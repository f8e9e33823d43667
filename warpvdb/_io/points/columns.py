"""Which columns of a table are the positions, the normals and the colours: by their names, or else by their values."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from warpvdb._errors import InputError

_AXES = {"x": 0, "y": 1, "z": 2, "0": 0, "1": 1, "2": 2}
_SURVEY_WORDS = (
    "easting eastings east e",
    "northing northings north n",
    "elevation elev height altitude alt level rl h",
)
_SURVEY_AXES = {word: axis for axis, words in enumerate(_SURVEY_WORDS) for word in words.split()}
_CHANNELS = {"r": 0, "g": 1, "b": 2, "a": 3, "red": 0, "green": 1, "blue": 2, "alpha": 3, "rf": 0, "gf": 1, "bf": 2}
_POSITION_WORDS = set(
    "p pt pos point points position positions coord coords coordinate coordinates vertex location".split()
)
_NORMAL_WORDS = set("n vn nrm norm normal normals".split())
_COLOR_WORDS = set("rgb rgba color colors colour colours col diffuse".split())
_METRES = {"m": 1.0, "mm": 1e-3, "cm": 1e-2, "km": 1e3, "um": 1e-6, "in": 0.0254, "ft": 0.3048}
_ANGLES = {"lat", "latitude", "lon", "long", "lng", "longitude"}
_POLLED_ROWS = 10_000
_NAME_THEM = "name the columns in a first line, such as"


class Columns(NamedTuple):
    position: list[int]
    normal: list[int]
    color: list[int]  # with or without alpha


def _words(name: str) -> list[str]:
    """ "Points:0" is "points" and "0", and "normalX (m)" is "normal", "x" and "m"."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    name = re.sub(r"\b(n|p|v|vn|pos|normal|point|coord)([xyz])\b", r"\1 \2", name)
    return re.findall(r"[^\W\d_]+|\d+", name)


def by_names(names: list[str]) -> Columns | None:
    """None unless they name the positions."""
    families: dict[str, dict[int, int]] = defaultdict(dict)  # such as "normal" or "velocity": each axis's column
    for column, name in enumerate(names):
        if role := _role(name):
            families[role[0]].setdefault(role[1], column)
    whole = {family: [axes[k] for k in sorted(axes)] for family, axes in families.items() if {0, 1, 2} <= axes.keys()}
    normal, color = whole.pop("normal", []), whole.pop("color", [])
    mixed = families["survey"] | families["position"]  # as in Easting, Northing, Z
    position = whole.get("position") or whole.get("survey") or ([mixed[k] for k in range(3)] if len(mixed) == 3 else [])
    if not position and len(whole) > 1:
        raise InputError(f"both {' and '.join(map(repr, [*whole][:2]))} could be its positions; name those x, y and z")
    if not position and not whole and sum(bool(_ANGLES.intersection(_words(name))) for name in names) >= 2:
        raise InputError("its positions are latitudes and longitudes, which are no lengths; project them, as to UTM")
    position = position or next(iter(whole.values()), [])
    if not position and mixed.keys() == {0, 1}:  # the third is called anything, as in x, y, depth
        third = max(mixed.values()) + 1
        if third >= len(names) or not names[third] or _role(names[third]):
            raise InputError("its header names an x and a y, but no z")
        position = [mixed[0], mixed[1], third]
    return Columns(position, normal, color) if position else None


def _role(name: str) -> tuple[str, int] | None:
    """The family of columns that a name belongs to, and its place in that."""
    words = _words(re.sub(r"[(\[](?![xyz012][)\]]).*?[)\]]", " ", name, flags=re.IGNORECASE))
    words = [word for word in words if word not in _METRES]
    if _COLOR_WORDS.issuperset(words[:-1]) and words and words[-1] in _CHANNELS:
        return "color", _CHANNELS[words[-1]]
    if len(words) == 2 and words[0] in _COLOR_WORDS and words[1] in ("0", "1", "2", "3"):
        return "color", int(words[1])
    surveyed = [word for word in words if word in _SURVEY_AXES and (len(word) > 1 or len(words) == 1)]
    if len(surveyed) == 1:
        return "survey", _SURVEY_AXES[surveyed[0]]
    if not (axis := next((word for word in words if word in ("x", "y", "z")), None)):
        if len(words) < 2 or words[-1] not in _AXES or not (_POSITION_WORDS | _NORMAL_WORDS).issuperset(words[:-1]):
            return None
        axis = words[-1]
    rest = [word for word in words if word != axis]
    family = (
        "normal"
        if _NORMAL_WORDS.intersection(rest)
        else "position"
        if _POSITION_WORDS.issuperset(rest)
        else " ".join(rest)
    )
    return family, _AXES[axis]


def metres_of(name: str) -> float | None:
    """The unit that a column's name, or its cell in a row of units, states."""
    return next((_METRES[word] for word in reversed(_words(name)) if word in _METRES), None)


def by_values(table: np.ndarray, position: list[int], notes: list[str], *, intensity_first: bool = False) -> Columns:
    """Normals are three columns of unit length, and colours three from 0 to 1, 255 or 65,535, after the positions."""
    polled = np.nan_to_num(table[:: 1 + len(table) // _POLLED_ROWS]).astype(float)
    position = position or _position(polled, notes)
    rest = list(range(max(position) + 1, table.shape[1]))
    triples = [rest[first : first + 3] for first in range(len(rest) - 2)]
    normal = min(triples, default=[], key=lambda each: _off_unit(polled[:, each]))
    normal = normal if normal and _are_normals(polled[:, normal]) else []
    colors = [each for each in triples if not set(each) & set(normal) and _are_colors(polled[:, each])]
    if len(colors) < 2:
        return Columns(position, normal, colors[0] if colors else [])
    return Columns(position, normal, _color_among(polled, colors, intensity_first, notes))


def _position(polled: np.ndarray, notes: list[str]) -> list[int]:
    if polled.shape[1] == 3 or len(polled) < 4:
        return [0, 1, 2]
    is_whole, first = (polled % 1 == 0).all(axis=0), polled[:, 0]
    stands_out = is_whole[0] and not is_whole[1:3].any()
    if is_whole[0] and ((np.diff(first) > 0).all() or (stands_out and len(np.unique(first)) == len(first) > 8)):
        notes.append("Its first column was taken to number the points.")
        return [1, 2, 3]
    has_normals = polled.shape[1] >= 6 and _are_normals(polled[:, 3:6])
    if stands_out and not is_whole[3] and not has_normals and len(polled) > 8:
        raise InputError(f"its first column holds whole numbers, and may be x or a label; {_NAME_THEM} 'id x y z'")
    if polled.shape[1] >= 6 and _are_normals(polled[:, :3]) and not (has_normals or _are_colors(polled[:, 3:6])):
        raise InputError(f"its first columns may be positions or normals; {_NAME_THEM} 'nx ny nz x y z'")
    return [0, 1, 2]


def _color_among(polled: np.ndarray, triples: list[list[int]], intensity_first: bool, notes: list[str]) -> list[int]:
    """Scanners put an intensity before the colours, and others an alpha or a label after them."""
    early, late = triples[:2]
    if late[0] != early[1] or intensity_first:
        return late if intensity_first else early
    four = polled[:, [*early, late[2]]]
    varies, highest = np.ptp(four, axis=0) > 0, four.max(axis=0)
    is_whole = (four % 1 == 0).all(axis=0)
    full = _full_scale(four)
    if not varies[3] and highest[3] == full:
        return [*early, late[2]]
    if _full_scale(four[:, :1]) > _full_scale(four[:, 1:]) > 1 or (is_whole[1:].all() and not is_whole[0]):
        return late
    if varies[0] and not varies[1:].any():
        return late
    is_label = highest[3] < 32 <= highest[:3].min()
    if is_label or (varies[3] and not varies[:3].any()) or (varies[:3].all() and not varies[3]):
        return early
    if not varies.any():
        raise InputError(
            f"its colours may start at column {early[0] + 1} or {late[0] + 1}; {_NAME_THEM} 'x y z r g b a'"
        )
    notes.append(f"Column {early[0] + 1} was taken for an intensity, and the three after it for colours.")
    return late


def _full_scale(colors: np.ndarray) -> int:
    highest = np.nan_to_num(colors).max(initial=0)
    return 1 if highest <= 1 else 255 if highest <= 255 else 65535


def as_colors(values: np.ndarray) -> np.ndarray:
    """(N, 4) in [0, 1], from three or four columns that count to 1, 255 or 65,535."""
    colors = np.ones((len(values), 4))
    colors[:, :3] = values[:, :3] / _full_scale(values[:, :3])
    if values.shape[1] > 3:
        colors[:, 3:] = values[:, 3:] / _full_scale(values[:, 3:])
    return np.nan_to_num(colors, nan=1).clip(0, 1)


def _off_unit(vectors: np.ndarray) -> float:
    lengths = np.linalg.norm(vectors, axis=1)
    return float(np.abs(lengths[lengths > 0] - 1).mean()) if lengths.any() else np.inf


def _are_normals(vectors: np.ndarray) -> bool:
    return _off_unit(vectors) < 0.02


def _are_colors(values: np.ndarray) -> bool:
    return bool(values.any() and values.min() >= 0 and values.max() <= (65535 if (values % 1 == 0).all() else 1))
