"""Keeping buried faces from denting the surface.

A sample just inside may be nearest to a face that lies within the solid. A sample outside never is. So the
tangent planes at its outer neighbours' nearest points tell how deep an inner sample really lies.
"""

import warp as wp

from warpvdb._grid.keys import leaf_at, neighbor_step
from warpvdb._grid.leaves import LeafView, Leaves, first_row, neighbor_table
from warpvdb._grid.nearby import locate
from warpvdb._mesh.closest_point import closest_weights, mix
from warpvdb._runtime.bits import ONE_BIT, bits_below, has_bit, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.structs import make
from warpvdb._runtime.subgroups import subgroup_size, subgroup_threads
from warpvdb._solid.binning.leaf_ids import find_leaf_id
from warpvdb._solid.binning.repair_marks import BURIED, Marks
from warpvdb._solid.distance.leaf_distances import NO_FACE
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

_CURVATURE_SLACK = wp.constant(0.08)  # voxels; a smaller gap to the planes is the surface bending, not a buried face
_DEEPEST = wp.constant(2.0)  # voxels; no corner of a surface cell lies so deep
_LANES = wp.constant(16)  # GPU threads that share a word


@wp.struct
class _Measured:
    points: wp.array[wp.vec3]
    faces: wp.array[wp.vec3i]
    leaves: LeafView
    neighbors: wp.array2d[int]
    nearest: wp.array[int]
    values: wp.array[float]


@wp.func
def _outer_row(field: _Measured, leaf: int, local: wp.vec3i) -> int:
    """A sample's row if it lies outside, and else -1."""
    at = locate(field.neighbors, leaf, local)
    if at[0] < 0 or not has_bit(field.leaves.masks[at[0]], at[1]):
        return -1
    row = int(first_row(field.leaves, at[0] >> 3, at[0] & 7)) + bits_below(field.leaves.masks[at[0]], at[1])
    return wp.where(field.values[row] > 1.0e-3, row, -1)


@wp.func
def _depth_below(field: _Measured, row: int, ijk: wp.vec3i, step: wp.vec3i) -> float:
    """Of a sample, below the tangent plane of the outer one that is a step away, in this row. Zero if that has none."""
    if field.nearest[row] == NO_FACE:
        return 0.0
    face = field.faces[field.nearest[row]]
    point = wp.vec3(ijk + step)
    a = field.points[face[0]] - point
    b = field.points[face[1]] - point
    c = field.points[face[2]] - point
    away = -mix(a, b, c, closest_weights(a, b, c, wp.vec3()))
    if wp.length(away) >= field.values[row] + 1.0e-2:  # a cap is nearer
        return 0.0
    return wp.dot(wp.normalize(away), wp.vec3(step)) - field.values[row]


@wp.func
def _true_depth(field: _Measured, leaf: int, local: wp.vec3i, measured: float) -> float:
    """The least depth below the tangent planes around an inner sample, if that is well over the `measured` one."""
    ijk = leaf_at(field.leaves.keys[leaf]) * 8 + local
    undented = measured + _CURVATURE_SLACK
    depth = float(_DEEPEST)
    slot = int(0)
    while slot < 27 and depth > undented:
        row = int(-1)
        while slot < 27 and row < 0:  # GPU threads then find their planes in step
            row = _outer_row(field, leaf, local + neighbor_step(slot))
            slot += 1
        if row >= 0:
            below = _depth_below(field, row, ijk, neighbor_step(slot - 1))
            depth = wp.where(below > 0.0, wp.min(depth, below), depth)
    return wp.where(depth < _DEEPEST and depth > undented, depth, measured)


@wp.kernel
def _deepen(first: int, field: _Measured, marks: Marks) -> None:
    """A thread takes a leaf or, on a GPU, a few samples of one word. Only inner values change, and they stay inner."""
    lanes = subgroup_size(_LANES)
    words = subgroup_size(8)
    item = first + wp.tid()
    leaf = item // (words * lanes)
    if (marks.reasons[find_leaf_id(marks.leaf_ids, field.leaves, leaf)] & BURIED) == 0:
        return
    for x in range((item // lanes) % words, 8, words):
        word = field.leaves.masks[8 * leaf + x]
        left = wp.uint64(word)
        begin = int(first_row(field.leaves, leaf, x))
        for _skip in range(item % lanes):
            left &= left - ONE_BIT
        for row in range(begin + item % lanes, begin + wp.bit_count(word), lanes):
            place = lowest_bit(left)
            for _skip in range(lanes):
                left &= left - ONE_BIT
            if field.values[row] < 0.0:
                field.values[row] = -_true_depth(field, leaf, wp.vec3i(x, place >> 3, place & 7), -field.values[row])


def ignore_buried_faces(
    triangles: Triangles, marks: Marks, leaves: Leaves, nearest: wp.array, values: wp.array
) -> None:
    """Deepen signed distances in the leaves whose marks say BURIED."""
    field = make(
        _Measured,
        points=triangles.points,
        faces=triangles.faces,
        leaves=leaves.view,
        neighbors=neighbor_table(leaves.keys, leaves.starts),
        nearest=nearest,
        values=values,
    )
    threads = leaves.count * subgroup_threads(leaves.device, 8) * subgroup_threads(leaves.device, _LANES)
    launch(_deepen, threads, leaves.device, field, marks, grain=16)
