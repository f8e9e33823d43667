"""Raw points become samples: merged in small cells, each with a normal and an area, and the strays left out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp

from warpvdb._errors import InputError
from warpvdb._grid.points import point_at
from warpvdb._runtime.atomics import add_int32, max_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, read_array, reinterpreted, zeros
from warpvdb._runtime.ordering import sort_buffers, sort_pairs, to_offsets
from warpvdb._runtime.structs import make
from warpvdb._runtime.union_find import flatten, singletons, unite
from warpvdb._sensors.points.neighbors import CURVE_BITS, CURVE_REACH, NEIGHBORS, Rows, find_neighbors, morton_key
from warpvdb._solid.lattice import Spacing, require_span

wp.set_module_options(FORWARD_ONLY)

FEWEST_POINTS = 32
_POLLED = 4096  # items that the host looks at for a median
_FIRST_CELL = 0.6  # voxels
_FLAT = 0.25  # a neighbourhood's thickness over its width; above it, noise hides the plane
_FEWEST_MERGED = 600  # samples; merging further would smooth the shape away with the noise
SMALLEST_GROUP = 5e-4  # of all points
_KEY_BITS = wp.constant(3 * CURVE_BITS + 3)
_AREA_RANK = wp.constant(8)  # the neighbour whose distance gives the area; farther ones are missed more often
_BOX_STEPS = wp.constant(1024.0)  # in a unit, for a box of integers
_NOTHING = -(2**30)  # below every side of that box


@wp.struct
class Samples:
    """Positions are in the cloud's units, and in Morton order."""

    points: wp.array[wp.vec3]
    normals: wp.array[wp.vec3]
    counts: wp.array[int]  # of the points merged
    nearest: wp.array[Rows]
    radii: wp.array[float]  # of the neighbourhood
    areas: wp.array[float]  # zero for a stray
    roughness: wp.array[float]
    cell: float  # the side of the cells that they were merged in


@dataclass(frozen=True)
class Cloud:
    samples: Samples
    center: np.ndarray
    unit: float  # a position p stands for center + unit * p
    box: np.ndarray  # (2, 3) in the cloud's units, without the strays
    has_normals: bool
    unusable: int  # points that are not finite, or whose normal is zero or not finite
    strays: int


@wp.kernel
def _poll_points(first: int, points: wp.array2d[Any], polled: wp.array[wp.vec3d]) -> None:
    i = first + wp.tid()
    polled[i] = point_at(points, _polled_row(i, points.shape[0]))


@wp.func
def _polled_row(i: int, count: int) -> int:
    """A large prime step, so that the rows of an image or the order of a file cannot line up with it."""
    return int(wp.int64(i) * wp.int64(2147483647) % wp.int64(count))


@wp.kernel
def _localize(
    first: int,
    points: wp.array2d[Any],
    normals: wp.array2d[float],
    center: wp.vec3d,
    unit: wp.float64,
    local: wp.array[wp.vec3],
    directions: wp.array[wp.vec3],
    unusable: wp.array[int],
) -> None:
    i = first + wp.tid()
    point = point_at(points, i)
    usable = bool(wp.isfinite(point))
    if normals.shape[0] > 0:
        normal = point_at(normals, i)
        usable = usable and wp.isfinite(normal) and wp.length_sq(normal) > wp.float64(0.0)
        directions[i] = wp.vec3(wp.normalize(normal))
    local[i] = wp.where(usable, wp.vec3((point - center) / unit), wp.vec3(wp.inf))
    if not usable:
        add_int32(unusable, 0, 1)


_POLL_POINTS = {real: wp.overload(_poll_points, {"points": wp.array2d[real]}) for real in (wp.float32, wp.float64)}
_LOCALIZE = {real: wp.overload(_localize, {"points": wp.array2d[real]}) for real in (wp.float32, wp.float64)}


@wp.func
def cell_key(point: wp.vec3, cell: float) -> wp.int64:
    return morton_key(point / cell + wp.vec3(0.5))  # the shift keeps a flat scan, at zero, off the cells' walls


@wp.kernel
def _cell_keys(
    first: int,
    points: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
    cell: float,
    keys: wp.array[wp.int64],
    order: wp.array[int],
) -> None:
    """Points that face different ways stay apart, or the two sides of a thin wall would cancel."""
    i = first + wp.tid()
    facing = int(0)
    if normals.shape[0] > 0:
        axis = int(wp.argmax(wp.abs(normals[i])))
        facing = 2 * axis + int(normals[i][axis] < 0.0)
    key = (cell_key(points[i], cell) << wp.int64(3)) | wp.int64(facing)
    keys[i] = wp.where(wp.max(wp.abs(points[i])) < CURVE_REACH * _FIRST_CELL, key, wp.int64(1) << wp.int64(_KEY_BITS))
    order[i] = i


@wp.kernel
def _mark_cells(first: int, keys: wp.array[wp.int64], places: wp.array[int]) -> None:
    i = first + wp.tid()
    is_first = i == 0 or keys[i] != keys[wp.max(i - 1, 0)]
    places[i] = int(is_first and (keys[i] >> wp.int64(_KEY_BITS)) == wp.int64(0))


@wp.kernel
def _merge(
    first: int,
    points: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
    keys: wp.array[wp.int64],
    order: wp.array[int],
    places: wp.array[int],
    samples: Samples,
) -> None:
    i = first + wp.tid()
    if places[i + 1] > places[i]:
        start, offset, normal, end = wp.vec3(points[order[i]]), wp.vec3(), wp.vec3(), int(i)
        while end < points.shape[0] and keys[end] == keys[i]:
            offset += points[order[end]] - start
            if normals.shape[0] > 0:
                normal += normals[order[end]]
            end += 1
        samples.points[places[i]] = start + offset / float(end - i)
        samples.normals[places[i]] = wp.normalize(normal)
        samples.counts[places[i]] = end - i


@wp.func
def _thinnest_axis(moments: wp.mat33) -> tuple[wp.vec3, float]:
    """The axis of least spread, and that spread over the next. It is the adjugate's largest, which squaring finds."""
    m = moments / wp.max(wp.trace(moments), 1.0e-30) + wp.identity(3, float) * 1.0e-5
    adjugate = wp.matrix_from_rows(wp.cross(m[1], m[2]), wp.cross(m[2], m[0]), wp.cross(m[0], m[1]))
    power = adjugate / wp.trace(adjugate)
    for _ in range(3):
        power = power * power
    axis = wp.normalize(power[int(wp.argmax(wp.get_diag(power)))])
    least, product = wp.dot(axis, m * axis), wp.dot(axis, adjugate * axis)
    rest = wp.trace(m) - least
    middle = 0.5 * (rest - wp.sqrt(wp.max(rest * rest - 4.0 * product, 0.0)))
    return axis, wp.sqrt(wp.clamp(least / wp.max(middle, 1.0e-6), 0.0, 1.0))


@wp.kernel
def _fit_planes(first: int, samples: Samples, has_normals: bool, fitted: wp.array[wp.vec3]) -> None:
    i = first + wp.tid()
    here, rows = wp.vec3(samples.points[i]), Rows(samples.nearest[i])
    total, mean, moments, around = float(samples.counts[i]), wp.vec3(), wp.mat33(), float(samples.counts[i])
    for k in range(NEIGHBORS):
        offset, weight = samples.points[rows[k]] - here, float(samples.counts[rows[k]])
        around += weight
        if has_normals:
            weight = wp.where(wp.dot(samples.normals[i], samples.normals[rows[k]]) < -0.5, 0.0, weight)
        total += weight
        mean += weight * offset
        moments += wp.outer(weight * offset, offset)
    axis, roughness = _thinnest_axis(moments - wp.outer(mean, mean) / total)
    fitted[i] = axis
    samples.roughness[i] = roughness
    samples.radii[i] = wp.length(samples.points[rows[NEIGHBORS - 1]] - here)
    disc = wp.pi * wp.length_sq(samples.points[rows[_AREA_RANK - 1]] - here)
    samples.areas[i] = disc / float(_AREA_RANK) * float(samples.counts[i] * (NEIGHBORS + 1)) / around


@wp.kernel
def _poll_samples(first: int, samples: Samples, polled: wp.array[wp.vec4]) -> None:
    i = first + wp.tid()
    row = _polled_row(i, samples.points.shape[0])
    count = float(samples.counts[row])
    polled[i] = wp.vec4(samples.roughness[row], samples.radii[row], samples.areas[row] / count, count)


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


def _on_host(vectors: wp.array, scalar: type) -> np.ndarray:
    return read_array(reinterpreted(vectors, scalar)).reshape(vectors.size, -1)


def _rough_box(points: wp.array) -> tuple[np.ndarray, float]:
    """The middle and the longest side of the bulk of the points, which far strays do not change."""
    polled = empty(min(points.shape[0], _POLLED), wp.vec3d, points.device)
    launch(_POLL_POINTS[points.dtype], polled.size, points.device, points, polled)
    rows = _on_host(polled, wp.float64)
    if len(rows := rows[np.isfinite(rows).all(axis=1)]) < 3:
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


@dataclass(frozen=True)
class _Merged:
    samples: Samples
    roughness: float  # this and the next two are medians over the points
    radius: float
    area: float


def _merged(points: wp.array, normals: wp.array | None, cell: float, fewest: int) -> _Merged | None:
    count, device = points.size, points.device
    (keys, order), places = sort_buffers(count, device), empty(count + 1, wp.int32, device)
    launch(_cell_keys, count, device, points, normals, cell, keys, order)
    sort_pairs(keys, order, count, _KEY_BITS + 1)
    launch(_mark_cells, count, device, keys, places)
    if (cells := to_offsets(places)) < fewest:
        return None
    arrays = {name: empty(cells, wp.vec3, device) for name in ("points", "normals")}
    arrays |= {name: empty(cells, wp.float32, device) for name in ("radii", "areas", "roughness")}
    arrays["counts"] = empty(cells, wp.int32, device)
    launch(_merge, count, device, points, normals, keys, order, places, make(Samples, **arrays))
    samples = make(Samples, **arrays, cell=cell, nearest=find_neighbors(arrays["points"], cell))
    fitted = arrays["normals"] if normals is None else empty(cells, wp.vec3, device)
    launch(_fit_planes, cells, device, samples, normals is not None, fitted, grain=512)
    polled = empty(min(cells, _POLLED), wp.vec4, device)
    launch(_poll_samples, polled.size, device, samples, polled)
    *columns, counts = _on_host(polled, wp.float32).T
    repeats = np.minimum(counts, 1 + 4 * np.quantile(counts, 0.9)).astype(int).clip(max=256)  # a pile has no big say
    return _Merged(samples, *(float(np.median(np.repeat(column, repeats))) for column in columns))


def _merged_until_flat(points: wp.array, normals: wp.array | None) -> _Merged:
    """Larger cells average noise away. They are used only if they help, which they do not for a sparse, clean cloud."""
    cell = _FIRST_CELL
    while (best := _merged(points, normals, cell, FEWEST_POINTS)) is None:
        if (cell := cell / 4) < _FIRST_CELL / 64:
            raise InputError(f"a surface needs at least {FEWEST_POINTS} usable points in different places")
    last: _Merged | None = best
    while last and best.roughness > _FLAT:
        cell = max(1.5 * cell, 0.5 * last.radius)
        last = _merged(points, normals, cell, _FEWEST_MERGED)
        if last and last.roughness < 0.85 * best.roughness:
            best = last
    return best


def clean_cloud(points: wp.array, normals: wp.array | None, spacing: Spacing) -> Cloud:
    count, device = points.shape[0], points.device
    if count < FEWEST_POINTS:
        raise InputError(f"a surface needs at least {FEWEST_POINTS} points, not {count}")
    center, side = _rough_box(points)
    unit = min(spacing.voxel_size or side / (spacing.resolution or 1), side / 32)
    require_span(side / unit)
    local, unusable = empty(count, wp.vec3, device), zeros(1, wp.int32, device)
    directions = None if normals is None else empty(count, wp.vec3, device)
    launch(_LOCALIZE[points.dtype], count, device, points, normals, tuple(center), unit, local, directions, unusable)
    if (left_out := read(unusable)[0]) == count and normals is not None:  # as programs write that have none
        return clean_cloud(points, None, spacing)
    merged = _merged_until_flat(local, directions)

    samples, cells = merged.samples, merged.samples.points.size
    stray, parents, sizes = empty(cells, wp.bool, device), singletons(cells, device), zeros(cells, wp.int32, device)
    enough, facts = max(NEIGHBORS + 1, int(SMALLEST_GROUP * count)), full(7, _NOTHING, wp.int32, device)
    launch(_mark_strays, cells, device, samples, merged.area, stray, grain=2048)
    launch(_link, cells, device, samples, stray, parents, grain=1024)
    flatten(parents)
    launch(_count_groups, cells, device, samples.counts, parents, enough, sizes)
    launch(_drop_strays, cells, device, samples, stray, parents, sizes, enough, facts)
    *sides, strays = read(facts)
    box = np.reshape(sides, (2, 3)) * [[-1], [1]] / _BOX_STEPS
    if not (box[1] - box[0]).max() > 0:
        raise InputError("the points are scattered and form no surface")
    return Cloud(samples, center, unit, box, normals is not None, left_out, strays - _NOTHING)
