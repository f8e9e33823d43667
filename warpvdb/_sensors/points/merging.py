"""Merges the points that share a cell. Merged points carry their counts, so they can be merged again."""

import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, joined
from warpvdb._runtime.ordering import sort_buffers, sort_pairs, to_offsets
from warpvdb._runtime.structs import make
from warpvdb._sensors.points.neighbors import CURVE_BITS, CURVE_REACH, morton_key

wp.set_module_options(FORWARD_ONLY)

FIRST_CELL = 0.6  # voxels
_KEY_BITS = wp.constant(3 * CURVE_BITS + 3)
_NO_FACING = wp.constant(6)


@wp.struct
class Points:
    positions: wp.array[wp.vec3]  # infinite for a point that is not to be used
    normals: wp.array[wp.vec3]  # of unit length, or zero where none was given
    views: wp.array[wp.vec3]  # toward the point's own scanner, or zero
    counts: wp.array[int]  # of the raw points that each stands for


def empty_points(count: int, device: wp.Device) -> Points:
    vectors = {name: empty(count, wp.vec3, device) for name in ("positions", "normals", "views")}
    return make(Points, **vectors, counts=empty(count, wp.int32, device))


def joined_points(one: Points, other: Points) -> Points:
    names = ("positions", "normals", "views", "counts")
    return make(Points, **{name: joined(getattr(one, name), getattr(other, name)) for name in names})


@wp.func
def cell_key(point: wp.vec3, cell: float) -> wp.int64:
    return morton_key(point / cell + wp.vec3(0.5))  # the shift keeps a flat scan, at zero, off the cells' walls


@wp.kernel
def _cell_keys(
    first: int, points: Points, cell: float, doublings: wp.array[int], keys: wp.array[wp.int64], order: wp.array[int]
) -> None:
    """A thread keys a point. Points that face different ways stay apart, or the sides of a thin wall would cancel."""
    i = first + wp.tid()
    normal = points.normals[i]
    axis = int(wp.argmax(wp.abs(normal)))
    facing = wp.where(normal[axis] == 0.0, _NO_FACING, 2 * axis + int(normal[axis] < 0.0))
    key = cell_key(points.positions[i], cell)
    if doublings.shape[0] > 0:
        dropped = wp.int64(3 * doublings[i])
        key = (key >> dropped) << dropped
    key = (key << wp.int64(3)) | wp.int64(facing)
    in_reach = wp.max(wp.abs(points.positions[i])) < CURVE_REACH * FIRST_CELL
    keys[i] = wp.where(in_reach, key, wp.int64(1) << wp.int64(_KEY_BITS))
    order[i] = i


@wp.kernel
def _mark_cells(first: int, keys: wp.array[wp.int64], places: wp.array[int]) -> None:
    """A thread marks its place in the sorted keys if a cell starts there."""
    i = first + wp.tid()
    is_first = i == 0 or keys[i] != keys[wp.max(i - 1, 0)]
    places[i] = int(is_first and (keys[i] >> wp.int64(_KEY_BITS)) == wp.int64(0))


@wp.kernel
def _average(
    first: int, points: Points, keys: wp.array[wp.int64], order: wp.array[int], places: wp.array[int], merged: Points
) -> None:
    """The thread at the start of a cell averages its points."""
    i = first + wp.tid()
    if places[i + 1] == places[i]:
        return
    start = wp.vec3(points.positions[order[i]])
    offset = wp.vec3()
    normal = wp.vec3()
    view = wp.vec3()
    count = int(0)
    end = int(i)
    while end < points.counts.shape[0] and keys[end] == keys[i]:
        row = order[end]
        weight = float(points.counts[row])
        offset += weight * (points.positions[row] - start)
        normal += weight * points.normals[row]
        view += weight * points.views[row]
        count += points.counts[row]
        end += 1
    merged.positions[places[i]] = start + offset / float(count)
    merged.normals[places[i]] = wp.normalize(normal)
    merged.views[places[i]] = view / float(count)
    merged.counts[places[i]] = count


def merge(points: Points, cell: float, doublings: wp.array | None = None) -> Points:
    """One point for each cell, in Morton order. `doublings` gives each point a cell that is so many times doubled."""
    count = points.counts.size
    device = points.counts.device
    if not count:
        return points
    keys, order = sort_buffers(count, device)
    places = empty(count + 1, wp.int32, device)
    launch(_cell_keys, count, device, points, cell, doublings, keys, order)
    sort_pairs(keys, order, count, _KEY_BITS + 1)
    launch(_mark_cells, count, device, keys, places)
    merged = empty_points(to_offsets(places), device)
    launch(_average, count, device, points, keys, order, places, merged)
    return merged
