"""LAS, LAZ, E57 and PCD, each through its library, a chunk of points at a time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from warpvdb._errors import Error, InputError
from warpvdb._io.extras import import_extra
from warpvdb._io.meshes.data import counted
from warpvdb._io.paths import cut_short
from warpvdb._io.points.data import CHUNK, PointData

_NOISE_CLASSES = (7, 18)  # of LAS: low and high noise
_GEOGRAPHIC_MODEL = (1024, 2)  # a GeoTIFF key and its value, in LAS before 1.4
_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_E57_COLORS = ("colorRed", "colorGreen", "colorBlue")
_E57_NORMALS = ("nor:normalX", "nor:normalY", "nor:normalZ")
_E57_INVALID = ("cartesianInvalidState", "sphericalInvalidState")
_PCD_NORMALS = ("normal_x", "normal_y", "normal_z")
_GREY = 0.5


@contextmanager
def _as_input_error(kind: str) -> Iterator[None]:
    """The libraries raise errors of many types for a damaged file."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"it is damaged, or no {kind} file ({cause})") from None


def _rgba(colors: np.ndarray) -> np.ndarray:
    return np.column_stack([colors, np.ones(len(colors))]).astype(np.float32)


def _is_in_degrees(header: Any) -> bool:
    records = [*header.vlrs, *(header.evlrs or ())]
    texts = [str(getattr(each, "string", "")) for each in records]
    keys = [(key.id, key.value_offset) for each in records for key in getattr(each, "geo_keys", ())]
    says_so = _GEOGRAPHIC_MODEL in keys or any("GEOGC" in text and "PROJC" not in text for text in texts)
    return says_so and bool(np.abs([header.mins[:2], header.maxs[:2]]).max() <= 360)


def read_las(path: Path, is_compressed: bool) -> Iterator[PointData]:
    """Colours come as they are stored, since only the whole file tells 8 bits from 16; see `scaled_las_colors`."""
    laspy = import_extra("laspy", "scans", "reading LAS and LAZ")
    if is_compressed:
        import_extra("lazrs", "scans", "reading LAZ")
    notes: list[str] = []
    seen = 0
    flagged = 0
    with _as_input_error("LAS"), laspy.open(path) as file:
        if _is_in_degrees(file.header):
            raise InputError("its x and y are longitudes and latitudes; project them first")
        has_colors = "red" in file.header.point_format.dimension_names
        for chunk in file.chunk_iterator(CHUNK):
            colors = np.column_stack([chunk.red, chunk.green, chunk.blue]) if has_colors else None
            cloud = PointData(np.column_stack([chunk.x, chunk.y, chunk.z]), None, colors, notes)
            unwanted = np.isin(np.asarray(chunk.classification), _NOISE_CLASSES) | np.asarray(chunk.withheld, bool)
            seen += len(unwanted)
            flagged += int(unwanted.sum())
            yield cloud.rows(~unwanted) if unwanted.any() else cloud
        if seen < file.header.point_count:
            raise cut_short(f"it has {seen:,} of its {file.header.point_count:,} points")
    if flagged:
        notes.append(f"Left out, for being withheld or classed as noise: {counted(flagged, 'point')}.")


def scaled_las_colors(stored: np.ndarray | None) -> np.ndarray | None:
    """The format asks for 16 bits, but many programs write 8, or zeros for no colour."""
    if stored is None or not (brightest := stored.max()):
        return None
    colors = np.ones((len(stored), 4), np.float32)
    np.divide(stored, np.float32(255 if brightest <= 255 else 65535), out=colors[:, :3])
    return colors


def _named(node: Any, names: tuple[str, ...] | str, absent: list[float]) -> np.ndarray:
    """An E57 structure's children may come in any order."""
    return np.array([node[name].value() for name in names] if node is not None else absent, np.float64)


def _child(node: Any, *path: str) -> Any:
    for name in path:
        if not node.isDefined(name):
            return None
        node = node[name]
    return node


def _rotation(quaternion: np.ndarray) -> np.ndarray:
    w, x, y, z = quaternion / np.linalg.norm(quaternion) if quaternion.any() else (1, 0, 0, 0)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.asarray(np.eye(3) + 2 * w * cross + 2 * cross @ cross)


def _e57_columns(libe57: Any, file: Any, scan: Any) -> Iterator[dict[str, np.ndarray]]:
    """The library's own `read_scan` takes a whole scan at once, and colours of only 8 bits."""
    wanted = (*_CARTESIAN, *_SPHERICAL, *_E57_COLORS, *_E57_NORMALS, *_E57_INVALID)
    room = min(scan.point_count, CHUNK)
    columns = {name: np.empty(room) for name in wanted if name in scan.point_fields}
    buffers = libe57.VectorSourceDestBuffer()
    for name, column in columns.items():
        buffers.append(libe57.SourceDestBuffer(file.image_file, name, column, room, True, True))
    reader = scan.points.reader(buffers)
    try:
        while count := reader.read():
            yield {name: column[:count] for name, column in columns.items()}
    finally:
        reader.close()


def _e57_positions(columns: dict[str, np.ndarray]) -> np.ndarray:
    if _CARTESIAN[0] in columns:
        return np.column_stack([columns[name] for name in _CARTESIAN])
    distance, azimuth, elevation = (columns[name] for name in _SPHERICAL)
    level = distance * np.cos(elevation)
    return np.column_stack([level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)])


def _stacked(columns: dict[str, np.ndarray], names: tuple[str, ...], absent: float) -> np.ndarray:
    count = len(next(iter(columns.values())))
    return np.column_stack([columns.get(name, np.full(count, absent)) for name in names])


def read_e57(path: Path) -> Iterator[PointData]:
    """All scans, each moved by its pose, whose origin is its scanner."""
    pye57 = import_extra("pye57", "scans", "reading E57")
    with _as_input_error("E57"), pye57.E57(str(path)) as file:
        scans = [scan for scan in map(file.get_header, range(file.scan_count)) if scan.point_count]
        fields = {name for scan in scans for name in scan.point_fields}
        stations = [_named(_child(scan.node, "pose", "translation"), "xyz", [0, 0, 0]) for scan in scans]
        has_several = len({tuple(each) for each in stations}) > 1
        # A merged cloud has no pose, or one that does nothing. Only a scanner's own has rows or angles.
        has_one = len(scans) == 1 and bool(stations[0].any() or fields & {"rowIndex", _SPHERICAL[0]})
        notes = ["Its scans' poses were taken for the scanner's positions."] * (has_several or has_one)
        for scan, station in zip(scans, stations, strict=True):
            rotation = _rotation(_named(_child(scan.node, "pose", "rotation"), "wxyz", [1, 0, 0, 0]))
            limit = _child(scan.node, "colorLimits", "colorRedMaximum")
            white = (limit is not None and limit.value()) or 255
            for columns in _e57_columns(pye57.libe57, file, scan):
                points = _e57_positions(columns) @ rotation.T + station
                cloud = PointData(points, None, None, notes, station if has_one else None)
                if _E57_NORMALS[0] in fields:
                    cloud = cloud._replace(normals=(_stacked(columns, _E57_NORMALS, 0) @ rotation.T).astype(np.float32))
                if _E57_COLORS[0] in fields:
                    cloud = cloud._replace(colors=_rgba(_stacked(columns, _E57_COLORS, _GREY * white) / white))
                if has_several:
                    cloud = cloud._replace(viewpoint=np.broadcast_to(station, points.shape))
                yield cloud.rows(_stacked(columns, _E57_INVALID, 0).max(axis=1) == 0)


def read_pcd(content: bytes) -> PointData:
    pypcd4 = import_extra("pypcd4", "scans", "reading PCD")
    with _as_input_error("PCD"):
        file = pypcd4.PointCloud.from_fileobj(io.BytesIO(content))
        table = np.atleast_1d(file.pc_data)
        names = set(table.dtype.names or ())
        if len(table) < file.metadata.points:
            raise cut_short(f"it has {len(table):,} of its {file.metadata.points:,} points")
        if not names >= set("xyz"):
            raise InputError("it has no fields x, y and z")
        points = np.column_stack([table[name] for name in "xyz"])
        points = points.astype(np.result_type(np.float32, points.dtype))
        normals = np.column_stack([table[name] for name in _PCD_NORMALS]) if names >= {*_PCD_NORMALS} else None
        packed = next((np.ascontiguousarray(table[name]) for name in ("rgb", "rgba") if name in names), None)
        # Programs that know no viewpoint write the origin. It is the sensor's only in a cloud that is an image.
        station = np.array(file.metadata.viewpoint[:3], np.float64)
        is_known = station.any() or file.metadata.height > 1
        return PointData(
            points, normals, None if packed is None else _unpacked(packed), [], station if is_known else None
        )


def _unpacked(packed: np.ndarray) -> np.ndarray:
    """Blue, green and red are the low bytes of a word, which is often declared a float."""
    # As text, some write that word's value, and others the tiny float with its bits.
    is_value = packed.dtype.kind != "f" or bool(
        ((packed == np.floor(packed)) & (packed >= 0) & (packed <= 2**24)).all()
    )
    words = packed.astype(np.uint32) if is_value else packed.astype(np.float32).view(np.uint32)
    return _rgba((words[:, None] >> np.array([16, 8, 0], np.uint32) & 255) / 255)
