"""Points on the host, and how a large cloud is thinned while it is read."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.data import counted

CHUNK = 1 << 21  # points that are read at a time
_FINEST = 2.0**-16  # of the box of the first points: the cell that thinning starts with
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)  # large and odd


class PointData(NamedTuple):
    points: np.ndarray  # (N, 3) float32 or float64
    normals: np.ndarray | None
    colors: np.ndarray | None  # (N, 4), as a mesh's
    notes: list[str]
    viewpoint: np.ndarray | None = None  # (3,) or (N, 3) float64

    def rows(self, chosen: np.ndarray | slice) -> "PointData":
        return PointData(
            points=self.points[chosen],
            normals=None if self.normals is None else self.normals[chosen],
            colors=None if self.colors is None else self.colors[chosen],
            notes=self.notes,
            viewpoint=self.viewpoint if self.viewpoint is None or self.viewpoint.ndim == 1 else self.viewpoint[chosen],
        )


def _joined(chunks: Sequence[PointData]) -> PointData:
    """The chunks all have the same kinds of values."""
    first = chunks[0]
    if len(chunks) == 1:
        return first
    names = [name for name in ("points", "normals", "colors", "viewpoint") if np.ndim(getattr(first, name)) == 2]
    values = first._asdict()
    for name in names:
        values[name] = np.concatenate([getattr(each, name) for each in chunks])
    return PointData(**values)


def _cell_keys(points: np.ndarray, corner: np.ndarray, cell: float) -> np.ndarray:
    """Cells are told apart by a hash of 64 bits, so they need no box."""
    keys = np.zeros(len(points), np.uint64)
    for axis in range(3):
        keys += np.floor((points[:, axis] - corner[axis]) / cell).astype(np.int64).view(np.uint64) * _MIXERS[axis]
    return keys


class _Thinning:
    """Keeps one point in each cell, and enlarges the cells whenever too many are kept."""

    def __init__(self, points: np.ndarray) -> None:
        low, high = np.quantile(points[:: 1 + len(points) // 4096], [0.02, 0.98], axis=0)
        self.corner = low.astype(np.float64)
        self.cell = _FINEST * (float((high - low).max()) or 1.0)

    def thinned(self, cloud: PointData) -> PointData:
        keys = _cell_keys(cloud.points, self.corner, self.cell)
        order = np.argsort(keys)  # several times as fast as the stable sort of np.unique
        kept = np.zeros(len(keys), bool)
        kept[order[:1]] = True
        kept[order[1:][np.diff(keys[order]) != 0]] = True
        return cloud.rows(kept)

    def _cells(self, points: np.ndarray) -> int:
        return 1 + int(np.count_nonzero(np.diff(np.sort(_cell_keys(points, self.corner, self.cell)))))

    def down_to(self, cloud: PointData, most: int) -> PointData:
        self.corner = np.minimum(self.corner, cloud.points.min(axis=0))  # so that one cell can hold them all
        while self._cells(cloud.points) > most:
            self.cell *= 2
        return self.thinned(cloud)


def gather(chunks: Iterable[PointData], most: int | None) -> PointData:
    """The finite points, of which there is at least one. No more than about twice `most` are held at a time."""
    held: list[PointData] = []
    thinning = None
    total = 0
    finite = 0
    for chunk in chunks:
        good = np.isfinite(chunk.points).all(axis=1)
        total += len(good)
        finite += int(good.sum())
        chunk = chunk if good.all() else chunk.rows(good)
        held.append(thinning.thinned(chunk) if thinning else chunk)
        if most is not None and sum(len(each.points) for each in held) > 1.5 * most:
            held = [_joined(held)]
            thinning = thinning or _Thinning(held[0].points)
            held = [thinning.down_to(held.pop(), most)]
    if not finite:
        raise InputError("none of its points is finite" if total else "it has no points")
    cloud = _joined(held)
    held.clear()
    if most is not None and len(cloud.points) > most:
        thinning = thinning or _Thinning(cloud.points)
        cloud = thinning.down_to(cloud, most)
    if finite < total:
        cloud.notes.append(f"Left out, for not being finite: {counted(total - finite, 'point')}.")
    if thinning:
        cloud.notes.append(f"Its {finite:,} points were thinned to one in each cell of {thinning.cell:.3g}.")
    if cloud.normals is not None and not np.nan_to_num(cloud.normals).any():  # as programs write that have none
        return cloud._replace(normals=None)
    return cloud
