"""Closing the air between a skin and what lies opposite, where it is too thin for the samples.

Inner samples join across a cell's faces, so they can bridge a slab of air that is thinner than the two largest parts of
its normal together. Whether they do changes from one sample to the next, and each bridge is a false tunnel. The width
of the air is therefore taken from the triangles, and all of it under that limit is filled, up to a clean edge.
"""

from dataclasses import replace

import warp as wp

from warpvdb._grid.nearby import locate, word_beside
from warpvdb._mesh.closest_point import closest_weights, mix
from warpvdb._runtime.atomics import or_uint64
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bit, lowest_bit
from warpvdb._runtime.lanes import WITH_LANES
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.structs import make
from warpvdb._runtime.subgroups import least_in_subgroup, subgroup_size, subgroup_threads
from warpvdb._solid.binning.leaf_ids import leaf_of_id
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.pairs import Pairs, PairView, has_planes, planes_through
from warpvdb._solid.thin.skin import STEPS, Skin
from warpvdb._solid.thresholds import WEDGE_MARGIN, WEDGE_SIDES
from warpvdb._solid.triangles import Triangles

wp.set_module_options(WITH_LANES)

_WIDEST = wp.constant(2.0**0.5)  # voxels: the widest air that samples can bridge
_WORD_WIDTH = wp.constant(32)  # GPU threads that share a word
_WIDTH = wp.constant(8)  # and those of them that share a sample
_NONE = wp.constant(wp.int64(2**63 - 1))
_ALONG_LATTICE = wp.constant(1.0e-6)  # sides that follow the lattice are bridged everywhere or nowhere


@wp.struct
class _Skinned:
    points: wp.array[wp.vec3]
    faces: wp.array[wp.vec3i]
    pairs: PairView
    inside: wp.array[wp.uint64]
    bare: wp.array[wp.uint64]
    neighbors: wp.array2d[int]
    places: wp.array[int]  # these two are for the skin's leaves
    radii: wp.array[wp.uint8]


@wp.func
def _short_runs(solid: _Skinned, i: int, axis: int) -> wp.uint64:
    """The samples of word `i` in a run of one or two of air along an axis, with a skin at one end at least."""
    runs = wp.uint64(0)
    run = int(0)
    while run < 3:
        ahead = 1 + (run & 1)
        behind = -1 - (run >> 1)
        run += 1
        ends = word_beside(solid.inside, solid.neighbors, i, axis, ahead) & ~solid.inside[i]
        ends &= word_beside(solid.inside, solid.neighbors, i, axis, behind)
        if ends != NO_BITS:
            bare = word_beside(solid.bare, solid.neighbors, i, axis, ahead)
            runs |= ends & ~(bare & word_beside(solid.bare, solid.neighbors, i, axis, behind))
    return runs


@wp.func(inline=False)
def _to_face(a: wp.vec3, b: wp.vec3, c: wp.vec3) -> wp.vec3:
    """From zero."""
    return mix(a, b, c, closest_weights(a, b, c, wp.vec3()))


@wp.func
def _to_listed(solid: _Skinned, f: int, sample: wp.vec3) -> wp.vec3:
    face = solid.faces[f]
    return _to_face(solid.points[face[0]] - sample, solid.points[face[1]] - sample, solid.points[face[2]] - sample)


@wp.func
def _to_nearest(solid: _Skinned, leaf: int, local: wp.vec3i, opposite: wp.vec3, lane: int) -> wp.vec3:
    """From a sample to the nearest triangle or, given a vector to one, to the nearest on its other side.

    A subgroup shares the leaf's faces.
    """
    sample = wp.vec3(leaf_of_id(solid.pairs.leaf_ids[leaf]) * 8 + local)
    planes = planes_through(local[0], 8 * local[1] + local[2])
    listed = solid.pairs.ranges[leaf]
    nearest = wp.int64(_NONE)  # the bits of its distance, above its number
    for pair in range(listed[0] + lane, listed[1], subgroup_size(_WIDTH)):
        entry = solid.pairs.entries[pair]
        if has_planes(entry[1], planes):
            closest = _to_listed(solid, entry[0], sample)
            distance = wp.length(closest)
            if wp.dot(closest, opposite) <= WEDGE_SIDES * distance * wp.length(opposite):
                nearest = wp.min(nearest, (wp.int64(wp.cast(distance, wp.int32)) << wp.int64(32)) | wp.int64(entry[0]))
    nearest = least_in_subgroup(nearest, _WIDTH)
    if nearest == _NONE:
        return wp.vec3(1.0e3)
    return _to_listed(solid, int(nearest & wp.int64(0x7FFFFFFF)), sample)


@wp.func
def _is_in_wedge(solid: _Skinned, leaf: int, local: wp.vec3i, radius: float, lane: int) -> bool:
    one = _to_nearest(solid, leaf, local, wp.vec3(), lane)
    if 2.0 * (wp.length(one) - radius) >= _WIDEST + WEDGE_MARGIN:  # the other side is no nearer
        return False
    other = _to_nearest(solid, leaf, local, one, lane)
    across = wp.abs(wp.normalize(one - other))
    total = across[0] + across[1] + across[2]
    if wp.max(wp.abs(wp.normalize(one)) + wp.abs(wp.normalize(other))) > 2.0 - _ALONG_LATTICE:
        return False
    return wp.length(one) + wp.length(other) - 2.0 * radius < total - wp.min(across) + WEDGE_MARGIN


@wp.func
def _has_all_neighbors(neighbors: wp.array2d[int], leaf: int, local: wp.vec3i) -> bool:
    """Whether the surface around a sample would stay within the listed leaves."""
    for corner in range(8):
        step = wp.vec3i(corner >> 2, (corner >> 1) & 1, corner & 1) * 2 - wp.vec3i(1)
        if locate(neighbors, leaf, local + step)[0] < 0:
            return False
    return True


@wp.kernel
def _find_runs(first: int, solid: _Skinned, runs: wp.array[wp.uint64], closed: wp.array[wp.uint64]) -> None:
    """A thread copies one word of the solid, and finds the short runs in one word of the skin's leaves."""
    item = first + wp.tid()
    closed[item] = solid.inside[item]
    if item < runs.shape[0]:
        found = wp.uint64(0)
        axis = int(0)
        while axis < 3:
            found |= _short_runs(solid, 8 * solid.places[item >> 3] + (item & 7), axis)
            axis += 1
        runs[item] = found


@wp.kernel
def _fill_wedges(first: int, solid: _Skinned, runs: wp.array[wp.uint64], closed: wp.array[wp.uint64]) -> None:
    """Some subgroups share one word of the skin's leaves, and take the short runs' samples in turns."""
    width = subgroup_size(_WIDTH)
    sharers = subgroup_size(_WORD_WIDTH) // width
    item = (first + wp.tid()) // (width * sharers)
    sharer = ((first + wp.tid()) // width) % sharers
    lane = (first + wp.tid()) % width
    leaf = solid.places[item >> 3]
    i = 8 * leaf + (item & 7)
    left = wp.uint64(runs[item])
    for _skip in range(sharer):
        left &= left - ONE_BIT
    while left != NO_BITS:
        place = lowest_bit(left)
        for _skip in range(sharers):
            left &= left - ONE_BIT
        local = wp.vec3i(i & 7, place >> 3, place & 7)
        radius = float(solid.radii[64 * item + place]) / STEPS
        if (
            _is_in_wedge(solid, leaf, local, radius, lane)
            and lane == 0
            and _has_all_neighbors(solid.neighbors, leaf, local)
        ):
            or_uint64(closed, i, bit(place))


def close_wedges(triangles: Triangles, pairs: Pairs, skinned: Occupancy, skin: Skin) -> Occupancy:
    solid = make(
        _Skinned,
        points=triangles.points,
        faces=triangles.faces,
        pairs=pairs.view,
        inside=skinned.inside,
        bare=skin.bare,
        neighbors=skinned.layout.neighbors,
        places=skin.places,
        radii=skin.radii,
    )
    device = skinned.device
    runs = empty(8 * skin.zone.count, wp.uint64, device)
    closed = empty(skinned.inside.size, wp.uint64, device)
    launch(_find_runs, closed.size, device, solid, runs, closed, grain=2048)
    launch(_fill_wedges, runs.size * subgroup_threads(device, _WORD_WIDTH), device, solid, runs, closed, grain=256)
    return replace(skinned, inside=closed)
