"""Raw points become a cloud of samples in units of about a voxel, with the strays left out."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from warpvdb._errors import InputError
from warpvdb._grid.points import point_at
from warpvdb._runtime.atomics import add_int32, max_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, zeros
from warpvdb._runtime.union_find import flatten, singletons, unite
from warpvdb._sensors.points.merging import FIRST_CELL, Points, empty_points, joined_points, merge
from warpvdb._sensors.points.neighbors import NEIGHBORS, Rows
from warpvdb._sensors.points.samples import FEWEST_POINTS, POLLED, Samples, on_host, polled_row, sample
from warpvdb._solid.lattice import Spacing, require_span

wp.set_module_options(FORWARD_ONLY)

SMALLEST_GROUP = 5e-4  # of all points
_CHUNK = 1 << 22  # points that are sorted at a time
_ALIGNED = 0.75  # a median cosine between given and fitted normals. Directions at random have 0.5
_BOX_STEPS = wp.constant(1024.0)  # in a unit, for a box of integers
_NOTHING = -(2**30)  # below every side of that box


class Scan(NamedTuple):
    points: wp.array  # (N, 3) float32 or float64
    normals: wp.array | None  # (N, 3) float32
    viewpoints: wp.array | None  # (N, 3) float64, where each point has its own
    viewpoint: np.ndarray | None  # (3,), where the cloud has one


@dataclass(frozen=True)
class Cloud:
    samples: Samples
    center: np.ndarray
    unit: float  # a position p stands for center + unit * p
    box: np.ndarray  # (2, 3) in the cloud's units, without the strays
    unusable: int  # points that are not finite
    strays: int
    roughness: float  # the median thickness of a neighbourhood over its width
    normals_ignored: bool  # the given ones had nothing to do with the surface


@wp.kernel
def _poll_points(first: int, points: wp.array2d[Any], polled: wp.array[wp.vec3d]) -> None:
    i = first + wp.tid()
    polled[i] = point_at(points, polled_row(i, points.shape[0]))


@wp.func
def _direction(vector: wp.vec3d) -> wp.vec3:
    return wp.where(wp.isfinite(vector), wp.vec3(wp.normalize(vector)), wp.vec3())


@wp.kernel
def _localize(
    first: int,
    start: int,
    points: wp.array2d[Any],
    normals: wp.array2d[float],
    viewpoints: wp.array2d[wp.float64],
    center: wp.vec3d,
    unit: wp.float64,
    local: Points,
    unusable: wp.array[int],
) -> None:
    """A thread brings one point of the chunk at `start` into the cloud's units."""
    i = first + wp.tid()
    point = point_at(points, start + i)
    local.positions[i] = wp.where(wp.isfinite(point), wp.vec3((point - center) / unit), wp.vec3(wp.inf))
    local.normals[i] = wp.vec3()
    local.views[i] = wp.vec3()
    local.counts[i] = 1
    if normals.shape[0] > 0:
        local.normals[i] = _direction(point_at(normals, start + i))
    if viewpoints.shape[0] > 0:
        local.views[i] = _direction(point_at(viewpoints, start + i) - point)
    if not wp.isfinite(point):
        add_int32(unusable, 0, 1)


_POLL_POINTS = {real: wp.overload(_poll_points, {"points": wp.array2d[real]}) for real in (wp.float32, wp.float64)}
_LOCALIZE = {real: wp.overload(_localize, {"points": wp.array2d[real]}) for real in (wp.float32, wp.float64)}


@wp.kernel
def _mark_strays(first: int, samples: Samples, usual_area: float, stray: wp.array[wp.bool]) -> None:
    """A stray is far from points that are near each other, or lies in thin dust that forms no plane."""
    i = first + wp.tid()
    rows, radii, roughness = Rows(samples.nearest[i]), float(0.0), float(samples.roughness[i])
    for k in range(NEIGHBORS):
        radii += samples.radii[rows[k]]
        roughness += samples.roughness[rows[k]]
    radius = radii / float(NEIGHBORS)
    gap = wp.length(samples.points[rows[2]] - samples.points[i])
    dust = samples.areas[i] > 12.0 * usual_area * float(samples.counts[i]) and roughness > 0.45 * float(NEIGHBORS + 1)
    stray[i] = dust or gap > 1.15 * radius


@wp.kernel
def _link(first: int, samples: Samples, stray: wp.array[wp.bool], parents: wp.array[int]) -> None:
    i = first + wp.tid()
    if not stray[i]:
        for k in range(1, NEIGHBORS, 2):
            j = samples.nearest[i][k]
            if not stray[j] and parents[i] != parents[j]:
                if wp.length(samples.points[j] - samples.points[i]) < 1.5 * samples.radii[j]:
                    unite(parents, i, j)


@wp.kernel
def _count_groups(first: int, counts: wp.array[int], parents: wp.array[int], enough: int, sizes: wp.array[int]) -> None:
    i = first + wp.tid()
    if sizes[parents[i]] < enough:  # spares a large group's threads from queueing
        add_int32(sizes, parents[i], counts[i])


@wp.kernel
def _drop_strays(
    first: int,
    samples: Samples,
    stray: wp.array[wp.bool],
    parents: wp.array[int],
    sizes: wp.array[int],
    enough: int,
    facts: wp.array[int],
) -> None:
    """`facts` gets the negated low corner of the rest, its high corner, and _NOTHING plus the stray points."""
    i = first + wp.tid()
    if stray[i] or sizes[parents[i]] < enough:
        samples.areas[i] = 0.0
        add_int32(facts, 6, samples.counts[i])
    else:
        for side in range(6):
            reach = int(wp.ceil(wp.where(side < 3, -_BOX_STEPS, _BOX_STEPS) * samples.points[i][side % 3]))
            if reach > facts[side]:
                max_int32(facts, side, reach)


def some_points(points: wp.array, most: int) -> np.ndarray:
    """The finite ones among `most` points from all over the cloud, on the host."""
    polled = empty(min(points.shape[0], most), wp.vec3d, points.device)
    launch(_POLL_POINTS[points.dtype], polled.size, points.device, points, polled)
    rows = on_host(polled, wp.float64)
    return rows[np.isfinite(rows).all(axis=1)]


def _rough_box(points: wp.array) -> tuple[np.ndarray, float]:
    """The middle and the longest side of the bulk of the points, which far strays do not change."""
    if len(rows := some_points(points, POLLED)) < 3:
        raise InputError("nearly all points are NaN or infinite")
    for share in (0.02, 0.0):  # a scanner's misses may all lie at the origin
        low, high = np.quantile(rows, [share, 1 - share], axis=0)
        if (side := float((high - low).max())) > 0:
            break
    else:
        raise InputError("all points lie in one place, so they have no surface")
    spreads = np.linalg.svd((rows - rows.mean(axis=0)) / np.ptp(rows, axis=0).max(), compute_uv=False)
    bulk = rows[((rows >= low) & (rows <= high)).all(axis=1)]
    if spreads[1] < 1e-5 * spreads[0] and len(bulk) and _is_line((bulk - low) / side):
        raise InputError("all points lie on one line, so they have no surface")
    return (low + high) / 2, side


def _is_line(rows: np.ndarray) -> bool:
    spreads = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False)
    return len(spreads) < 2 or spreads[1] <= 1e-4 * spreads[0]


def _merged_in_chunks(scan: Scan, center: np.ndarray, unit: float, cell: float) -> tuple[Points, int]:
    """The merged points, and how many were not finite. Memory grows with the cells, and not with the points."""
    count = scan.points.shape[0]
    device = scan.points.device
    unusable = zeros(1, wp.int32, device)
    merged = empty_points(0, device)
    start = 0
    while start < count:
        size = min(max(_CHUNK, merged.counts.size), count - start)  # so that sorting again what is merged stays cheap
        local = empty_points(size, device)
        launch(
            _LOCALIZE[scan.points.dtype],
            size,
            device,
            start,
            scan.points,
            scan.normals,
            scan.viewpoints,
            tuple(center),
            unit,
            local,
            unusable,
        )
        merged = merge(joined_points(merged, local) if merged.counts.size else local, cell)
        start += size
    return merged, read(unusable)[0]


def clean_cloud(scan: Scan, spacing: Spacing, unrelated: bool = False) -> Cloud:
    count = scan.points.shape[0]
    device = scan.points.device
    if count < FEWEST_POINTS:
        raise InputError(f"a surface needs at least {FEWEST_POINTS} points, not {count}")
    center, side = _rough_box(scan.points)
    unit = min(spacing.voxel_size or side / (spacing.resolution or 1), side / 32)
    require_span(side / unit)
    for cell in FIRST_CELL / 4.0 ** np.arange(4):
        merged, left_out = _merged_in_chunks(scan, center, unit, float(cell))
        if merged.counts.size >= FEWEST_POINTS:
            break
    else:
        raise InputError(f"a surface needs at least {FEWEST_POINTS} usable points in different places")
    sampling = sample(merged, float(cell))
    if sampling.alignment < _ALIGNED:
        return clean_cloud(scan._replace(normals=None), spacing, unrelated=True)

    samples = sampling.samples
    cells = samples.points.size
    stray, parents, sizes = empty(cells, wp.bool, device), singletons(cells, device), zeros(cells, wp.int32, device)
    enough, facts = max(NEIGHBORS + 1, int(SMALLEST_GROUP * count)), full(7, _NOTHING, wp.int32, device)
    launch(_mark_strays, cells, device, samples, sampling.area, stray, grain=2048)
    launch(_link, cells, device, samples, stray, parents, grain=1024)
    flatten(parents)
    launch(_count_groups, cells, device, samples.counts, parents, enough, sizes)
    launch(_drop_strays, cells, device, samples, stray, parents, sizes, enough, facts)
    *sides, strays = read(facts)
    box = np.reshape(sides, (2, 3)) * [[-1], [1]] / _BOX_STEPS
    if not (box[1] - box[0]).max() > 0:
        raise InputError("the points are scattered and form no surface")
    return Cloud(samples, center, unit, box, left_out, strays - _NOTHING, sampling.roughness, unrelated)
