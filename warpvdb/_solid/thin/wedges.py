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
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import head
from warpvdb._runtime.structs import make
from warpvdb._runtime.subgroups import subgroup_size, subgroup_threads
from warpvdb._solid.binning.leaf_ids import leaf_of_id
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.pairs import Pairs, PairView, has_planes, planes_through
from warpvdb._solid.thin.skin import STEPS, Skin
from warpvdb._solid.thresholds import WEDGE_MARGIN
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

_OPPOSITE = wp.constant(-0.5)  # the cosine between two sides; a wedge of over 60 degrees is too short for a tunnel
_WIDEST = wp.constant(2.0**0.5)  # voxels: the widest air that samples can bridge
_WIDTH = wp.constant(16)  # GPU threads that share a word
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
    for run in range(3):
        ahead = 1 + (run & 1)
        behind = -1 - (run >> 1)
        ends = word_beside(solid.inside, solid.neighbors, i, axis, ahead) & ~solid.inside[i]
        ends &= word_beside(solid.inside, solid.neighbors, i, axis, behind)
        if ends != NO_BITS:
            bare = word_beside(solid.bare, solid.neighbors, i, axis, ahead)
            runs |= ends & ~(bare & word_beside(solid.bare, solid.neighbors, i, axis, behind))
    return runs


@wp.func
def _to_nearest(solid: _Skinned, leaf: int, local: wp.vec3i, opposite: wp.vec3) -> wp.vec3:
    """From a sample to the nearest triangle or, given a vector to one, to the nearest on its other side."""
    sample = wp.vec3(leaf_of_id(solid.pairs.leaf_ids[leaf]) * 8 + local)
    planes = planes_through(local[0], 8 * local[1] + local[2])
    nearest = int(-1)
    toward = wp.vec3(1.0e3)
    for pair in range(solid.pairs.ranges[leaf][0], solid.pairs.ranges[leaf][1]):
        entry = solid.pairs.entries[pair]
        if has_planes(entry[1], planes):
            face = solid.faces[entry[0]]
            a = solid.points[face[0]] - sample
            b = solid.points[face[1]] - sample
            c = solid.points[face[2]] - sample
            closest = mix(a, b, c, closest_weights(a, b, c, wp.vec3()))
            distance = wp.length(closest)
            if wp.dot(closest, opposite) <= _OPPOSITE * distance * wp.length(opposite):
                if distance < wp.length(toward) or (distance == wp.length(toward) and entry[0] < nearest):
                    nearest = entry[0]
                    toward = closest
    return toward


@wp.func
def _is_in_wedge(solid: _Skinned, leaf: int, local: wp.vec3i, radius: float) -> bool:
    one = _to_nearest(solid, leaf, local, wp.vec3())
    if 2.0 * (wp.length(one) - radius) >= _WIDEST + WEDGE_MARGIN:  # the other side is no nearer
        return False
    other = _to_nearest(solid, leaf, local, one)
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
def _fill_wedges(first: int, solid: _Skinned, closed: wp.array[wp.uint64]) -> None:
    """A subgroup takes one word of the skin's leaves, and its threads take the short runs' samples in turns."""
    width = subgroup_size(_WIDTH)
    item = (first + wp.tid()) // width
    lane = (first + wp.tid()) % width
    leaf = solid.places[item >> 3]
    i = 8 * leaf + (item & 7)
    left = wp.uint64(0)
    axis = int(0)
    while axis < 3:
        left |= _short_runs(solid, i, axis)
        axis += 1
    for _skip in range(lane):
        left &= left - ONE_BIT
    while left != NO_BITS:
        place = lowest_bit(left)
        for _skip in range(width):
            left &= left - ONE_BIT
        local = wp.vec3i(i & 7, place >> 3, place & 7)
        radius = float(solid.radii[64 * item + place]) / STEPS
        if _is_in_wedge(solid, leaf, local, radius) and _has_all_neighbors(solid.neighbors, leaf, local):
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
    threads = 8 * skin.zone.count * subgroup_threads(skinned.device, _WIDTH)
    closed = head(skinned.inside, skinned.inside.size)
    launch(_fill_wedges, threads, skinned.device, solid, closed, grain=256)
    return replace(skinned, inside=closed)
