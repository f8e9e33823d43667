"""Reading Wavefront OBJ. Each kind of statement is gathered by one search and parsed in bulk."""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.colors import from_floats
from warpvdb._io.meshes.data import Appearance, CornerValues, MeshData, left_out
from warpvdb._io.meshes.obj.mtl import Definition, plain_name, read_libraries
from warpvdb._io.meshes.polygons import cut_corners
from warpvdb._io.meshes.side_files import SideFiles
from warpvdb._io.paths import cut_short
from warpvdb._io.text import Numbers, plain_text, run_starts, shown, whole_numbers, without_comments, words_per_line

_VERTEX, _UV, _NORMAL, _FACE = (
    re.compile(rb"\n *" + keyword + rb"(?![^ \n])([^\n]*)")
    for keyword in (b"[vV]", b"[vV][tT]", b"[vV][nN]", b"[fF]o?")
)
_FACE_START = re.compile(rb"\n *([fF])o?(?![^ \n])")
_USE = re.compile(rb"\n *usemtl +([^\n]*)", re.IGNORECASE)
_OTHER = re.compile(rb"\n *(?!(?:v|fo?|vn|vt)(?![^ \n]))([^ \n]+)([^\n]*)", re.IGNORECASE)
_WITHOUT_SHAPE = set(b"g o s mg usemtl mtllib usemap maplib vp cstype deg parm end trim hole lod".split())
_NOT_TRIANGLES = {b"l": "line", b"p": "point", b"curv": "curve", b"curv2": "2-D curve", b"surf": "free-form surface"}


def read(content: bytes, side: SideFiles) -> MeshData:
    source, notes = plain_text(content), list[str]()
    if b"\0" in source:
        raise InputError("it holds binary data, and an OBJ file is text")
    text = _statements(source)
    vertices, colors = _vertices(text, source, notes)
    sizes, written = _corners(text, source, len(vertices), side.wants_textures)
    places, polygon = cut_corners(vertices, sizes, written[0], notes)
    mesh = MeshData(vertices, written[0][places], notes)

    others = [(keyword.lower(), rest.strip()) for keyword, rest in _OTHER.findall(text)]
    notes += _notes_on_the_rest(Counter(keyword for keyword, _ in others))
    uv = normals = None
    if side.wants_textures:
        uv = _table(text, source, _UV, 2, sizes, written[1], places)
        normals = _table(text, source, _NORMAL, 3, sizes, written[2], places)
    mesh.appearance = Appearance((uv,) if uv else (), normals)
    if any(keyword in (b"usemtl", b"mtllib") for keyword, _ in others):
        definitions, used = _definitions_in_use(b"\n" + source, side, len(sizes))
        _add_materials(mesh, definitions, used[polygon], colors)
    if colors is not None:
        mesh.attributes["color"] = colors
    if grouping := next((each for each in (b"o", b"g") if any(keyword == each for keyword, _ in others)), None):
        names, owners = _parts(b"\n" + source, grouping, len(sizes))
        mesh.appearance = mesh.appearance.with_parts(names, owners[polygon])
    return mesh


def _parts(source: bytes, keyword: bytes, polygons: int) -> tuple[list[str], np.ndarray]:
    """The names, and each polygon's or -1. Each `o` starts an object, while a group's name may come back."""
    statements = list(re.finditer(rb"\n *" + keyword + rb"(?![^ \n])([^\n]*)", source, re.IGNORECASE))
    names = [each[1].strip().decode() for each in statements]
    firsts = {name: number for number, name in reversed(list(enumerate(names)))}
    numbers = range(len(names)) if keyword == b"o" else map(firsts.get, names)
    return names, np.array([-1, *numbers])[_latest(statements, source, polygons)]


def _latest(statements: list[re.Match[bytes]], source: bytes, polygons: int) -> np.ndarray:
    """For each polygon, how many of the statements come before it."""
    first_face = _FACE.search(source)
    if not statements or not first_face or statements[-1].start() < first_face.start():
        return np.full(polygons, len(statements))
    edges = [0, *(each.start() for each in statements), len(source)]
    counts = [len(_FACE_START.findall(source, begin, end)) for begin, end in pairwise(edges)]
    return np.repeat(np.arange(len(counts)), counts) if sum(counts) == polygons else np.zeros(polygons, int)


def _statements(source: bytes) -> bytes:
    """Each statement on one line, after a line feed and without its comment."""
    text = b"\n" + without_comments(source)
    return re.sub(rb"(?<=[\d ])\\ *\n(?![a-zA-Z])", b" ", text) if b"\\" in text else text


def _vertices(text: bytes, source: bytes, notes: list[str]) -> tuple[np.ndarray, np.ndarray | None]:
    """Positions, and colours if any vertex has one."""
    lines = _VERTEX.findall(text)
    numbers = Numbers(b"\n".join(lines), source, notes)
    counts = numbers.counts[: len(lines)]
    if (counts < 3).any():
        numbers.needed(numbers.values[np.repeat(counts < 3, counts)])
        short = int(np.argmax(counts < 3))
        detail = f"vertex {short + 1} is {shown(lines[short].strip())}, and needs three coordinates"
        raise cut_short(detail) if short == len(lines) - 1 and text.endswith(lines[-1]) else InputError(detail)
    starts, colored, colors = run_starts(counts), counts >= 6, None
    channels = numbers.optional(numbers.values[starts[colored, None] + np.arange(3, 6)])
    if not np.isnan(channels).all():
        colors = np.ones((len(lines), 4))
        colors[colored] = from_floats(channels)
    return numbers.needed(numbers.values[starts[:, None] + np.arange(3)]), colors


def _corners(text: bytes, source: bytes, vertex_count: int, whole: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each face's size, and three rows: each corner's vertex, then its UV and normal if `whole`, or 0."""
    lines = _FACE.findall(text)
    if not lines:
        return np.zeros(0, np.int64), np.zeros((3, 0), np.int64)
    listed = b"\n".join(lines) + b"\n"
    sizes = words_per_line(listed)[:-1]
    if sizes[-1] < 3 and text.endswith(lines[-1]):
        raise cut_short(f"the last face is {shown(lines[-1].strip())}")
    written = np.zeros((3, sizes.sum()), np.int64)
    if b"/" in listed and whole:
        listed = listed.replace(b"//", b"/0/").replace(b"/ ", b"/0 ").replace(b"/\n", b"/0\n")
        codes = np.frombuffer(b" " + listed, np.uint8)
        gap = (codes <= ord(" ")) | (codes == ord("/"))
        before_each = codes[:-1][gap[:-1] & ~gap[1:]]  # the blank or slash in front of each number
        values = whole_numbers(listed.replace(b"/", b" "), len(before_each), source)
        if len(firsts := np.flatnonzero(before_each != ord("/"))) != sizes.sum():
            raise InputError("a face has a corner that starts with a slash, where its vertex belongs")
        parts = np.diff(firsts, append=len(values))
        for k in range(min(parts.max(), 3)):
            written[k] = np.where(parts > k, values.take(firsts + k, mode="clip"), 0)
    else:
        written[0] = whole_numbers(re.sub(rb"/[-+\d/]*", b"", listed), sizes.sum(), source)

    corners = _rows_named(written[0], sizes, _VERTEX, text)
    if (wrong := np.flatnonzero((corners < 0) | (corners >= vertex_count))).size:
        face = np.searchsorted(np.cumsum(sizes), wrong[0], "right")
        raise InputError(
            f"face {face + 1} ({shown(lines[face].strip())}) uses vertex {written[0, wrong[0]]}, which is out of "
            f"range: OBJ counts from 1, and there are {vertex_count:,} vertices"
        )
    written[0] = corners
    return sizes, written


def _rows_named(written: np.ndarray, sizes: np.ndarray, kind: re.Pattern[bytes], text: bytes) -> np.ndarray:
    """Corners count the lines of a kind from 1, or backward from their own face."""
    rows = written - 1
    if (backward := written < 0).any():
        places, face_places = ([line.start() for line in each.finditer(text)] for each in (kind, _FACE))
        rows[backward] += 1 + np.repeat(np.searchsorted(places, face_places), sizes)[backward]
    return rows


def _table(
    text: bytes,
    source: bytes,
    kind: re.Pattern[bytes],
    width: int,
    sizes: np.ndarray,
    written: np.ndarray,
    places: np.ndarray,
) -> CornerValues | None:
    """UVs or normals. The table's last row is zero, and serves the corners that name none."""
    if not written.any() or not (lines := kind.findall(text)):
        return None
    numbers = Numbers(b"\n".join([*lines, b"0 0 0"]), source, [])
    columns = np.arange(width)
    values = numbers.optional(numbers.values[run_starts(numbers.counts)[:, None] + columns])
    rows = _rows_named(written, sizes, kind, text)
    rows[(rows < 0) | (rows >= len(lines))] = len(lines)
    return CornerValues(np.where(columns < numbers.counts[:, None], values, 0).astype(np.float32), rows[places])


def _definitions_in_use(source: bytes, side: SideFiles, polygons: int) -> tuple[list[Definition], np.ndarray]:
    """The materials, and each polygon's or -1. Names may hold a #, so `source` still has its comments."""
    uses, known = list(_USE.finditer(source)), read_libraries(source, side)
    names = [
        plain_name(use[1]) if plain_name(use[1]) in known else plain_name(without_comments(use[1])) for use in uses
    ]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(name for name in names if name in known))}
    latest = _latest(uses if numbers else [], source, polygons)
    return [known[name] for name in numbers], np.array([-1, *(numbers.get(name, -1) for name in names)])[latest]


def _add_materials(mesh: MeshData, definitions: list[Definition], used: np.ndarray, colors: np.ndarray | None) -> None:
    """A face has its texture, else its vertices' colours, else its material's: exporters write a grey one anyway."""
    look, mapped = mesh.appearance, np.zeros(len(used), bool)
    for uv in look.uv_sets:
        mapped[:] = (uv.rows < len(uv.values) - 1).all(axis=1)
    kinds, chosen = np.unique(np.where(used < 0, -1, 2 * used + mapped), return_inverse=True)
    materials = [definitions[kind // 2].material(bool(kind % 2)) for kind in kinds if kind >= 0]
    if not materials:
        return
    chosen = chosen - (kinds[0] < 0)
    if colors is not None:
        textured = np.array([*(each.base_color_texture is not None for each in materials), False])
        colors[mesh.faces[textured[chosen]]] = 1
        materials = [replace(each, base_color=(1.0, 1.0, 1.0, each.base_color[3])) for each in materials]
    mesh.appearance = replace(look, materials=tuple(materials), face_materials=chosen)


def _notes_on_the_rest(tally: Counter[bytes]) -> list[str]:
    notes = [note for keyword, noun in _NOT_TRIANGLES.items() for note in left_out(tally[keyword], noun)]
    if unknown := [keyword for keyword in tally if keyword not in _WITHOUT_SHAPE and keyword not in _NOT_TRIANGLES]:
        notes.append(f"Lines that OBJ does not define were left out, such as one that starts {shown(unknown[0])}.")
    return notes
