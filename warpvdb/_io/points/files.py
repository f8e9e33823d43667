"""Point cloud files by their extension."""

from pathlib import Path

import numpy as np

from warpvdb._errors import InputError
from warpvdb._extensions import POINT_TABLES, READ_POINTS, STREAMED_POINTS, extension_of, why_not_read
from warpvdb._io.archives import gunzip
from warpvdb._io.meshes.data import counted
from warpvdb._io.meshes.ply.reader import read_vertices, vertex_normals
from warpvdb._io.meshes.ply.tables import PlyFile
from warpvdb._io.paths import quoted, read_bytes, reading
from warpvdb._io.points.columns import Columns, as_colors, by_names, by_values, metres_of
from warpvdb._io.points.data import CHUNK, PointData, gather
from warpvdb._io.points.scanners import read_e57, read_las, read_pcd, scaled_las_colors
from warpvdb._io.points.tables import TextTable
from warpvdb._io.volumes.numpy_files import read_array

_INDEX_WORDS = ("id", "no", "no.", "nr", "number", "name", "index", "#")  # as in "Point ID"


def read_points(path: Path, most: int | None = None) -> PointData:
    """There is at least one point, and all are finite. A cloud of over `most` is thinned."""
    if (extension := extension_of(path)) not in READ_POINTS:
        raise InputError(f"cannot read {quoted(path)}: {why_not_read(path, READ_POINTS)}")
    if extension in STREAMED_POINTS and path.is_file():
        with reading(path), np.errstate(all="ignore"):
            if extension == ".e57":
                return gather(read_e57(path), most)
            cloud = gather(read_las(path, extension == ".laz"), most)
            return cloud._replace(colors=scaled_las_colors(cloud.colors))
    content = read_bytes(path)
    with reading(path), np.errstate(all="ignore"):
        content = gunzip(content) if extension.endswith(".gz") else content
        kind = extension.removesuffix(".gz")
        if kind in POINT_TABLES:
            cloud = _read_table(content, kind)
        else:
            cloud = {".ply": _read_ply, ".pcd": read_pcd, ".npy": _read_npy}[kind](content)
        if most is None or len(cloud.points) <= most:
            return gather([cloud], most)
        return gather((cloud.rows(slice(start, start + CHUNK)) for start in range(0, len(cloud.points), CHUNK)), most)


def _read_ply(content: bytes) -> PointData:
    notes: list[str] = []
    file = PlyFile(content, notes)
    vertices = read_vertices(file, notes)
    if faces := file.counts.get(b"face"):
        notes.append(f"Only its vertices were read, not its {counted(faces, 'face')}.")
    return PointData(vertices.vertices, vertex_normals(file), vertices.attributes.get("color"), notes)


def _read_npy(content: bytes) -> PointData:
    array = read_array(content)
    if array.ndim == 2 and array.shape[0] in (3, 6) and array.shape[1] > 32:
        array = array.T
    if array.ndim < 2 or not 3 <= array.shape[-1] <= (32 if array.ndim == 2 else 9) or array.dtype.kind == "b":
        raise InputError(f"its array is {array.dtype} of shape {array.shape}, not a row of x, y and z for each point")
    table = array.reshape(-1, array.shape[-1])
    table, notes = table.astype(np.result_type(np.float32, table.dtype.newbyteorder("="))), list[str]()
    return _from_columns(table, by_values(table, [0, 1, 2], notes), notes)


def _read_table(content: bytes, extension: str) -> PointData:
    table, notes = TextTable(content), list[str]()
    named, names = _named_columns(table)
    values = table.values(named.position if named else table.numeric[:3], notes)
    if named is None:
        columns = by_values(values, [], notes, intensity_first=extension == ".pts")
    else:
        places = {column: place for place, column in enumerate(table.numeric)}
        if missing := [column for column in named.position if column not in places]:
            raise InputError(f"its column {names[missing[0]][:60]!r} holds no numbers")
        columns = Columns(*([places[column] for column in each] if places.keys() >= {*each} else [] for each in named))
        if unread := [column for column in named.normal + named.color if column not in places]:
            notes.append(f"Its column {names[unread[0]][:60]!r} holds no numbers, and was left out with its like.")
        if not any(names[max(named.position) + 1 :]) and not (columns.normal or columns.color):
            columns = by_values(values, columns.position, notes)
        _to_one_unit(values, columns.position, [metres_of(names[column]) for column in named.position], notes)
    return _from_columns(values, columns, notes)


def _named_columns(table: TextTable) -> tuple[Columns | None, list[str]]:
    """By the lowest line of the heading that names the positions; and each column's name."""
    for line in reversed(table.heading[-32:]):
        names = table.names_in(line)
        if len(names) > table.width:  # blanks part the columns, and also the words of a name
            names = [name for k, name in enumerate(names) if not (k == 1 and name.lower() in _INDEX_WORDS)]
        try:
            columns = by_names(names)
        except InputError:
            if abs(len(names) - table.width) <= 1:
                raise
            continue  # it is a sentence, and no header
        if columns is None:
            continue
        if len(names) == table.width - 1 and table.has_row_labels():  # R and pandas give it no name
            names = ["", *names]
            return by_names(names), names
        keep_their_places = table.has_separators and not any(names[table.width :])
        if len(names) == table.width or keep_their_places or columns.position == [0, 1, 2]:
            return columns, names
        if len(names) <= 2 * table.width and columns.position != table.numeric[:3] and not table.is_comment(line):
            raise InputError(
                f"its header has {len(names)} names and its rows {table.width} values; name each column in one word"
            )
    return None, []


def _to_one_unit(values: np.ndarray, position: list[int], units: list[float | None], notes: list[str]) -> None:
    for column, unit in zip(position, units, strict=True):
        if unit and units[0] and unit != units[0]:
            values[:, column] *= unit / units[0]
            notes.append(f"Its {'xyz'[position.index(column)]} was converted to the unit of its x.")


def _from_columns(table: np.ndarray, columns: Columns, notes: list[str]) -> PointData:
    if unused := table.shape[1] - sum(map(len, columns)):
        notes.append(f"Left out, for being neither normals nor colours: {counted(unused, 'column')}.")
    normals = table[:, columns.normal].astype(np.float32) if columns.normal else None
    colors = as_colors(table[:, columns.color]) if columns.color else None
    return PointData(table[:, columns.position], normals, colors, notes)
