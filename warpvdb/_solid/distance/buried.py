"""Keeping buried faces from denting the surface.

A sample just inside may be nearest to a face that lies within the solid. A sample outside never is. So the
tangent planes at its outer neighbours' nearest points tell how deep an inner sample really lies.
"""

import warp as wp

from warpvdb._grid.keys import leaf_at, neighbor_step
from warpvdb._grid.leaves import LeafView, Leaves, first_row, neighbor_table
from warpvdb._grid.masks import BYTE
from warpvdb._grid.nearby import locate
from warpvdb._mesh.closest_point import closest_weights, mix
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bits_below, has_bit, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.structs import make
from warpvdb._runtime.subgroups import subgroup_size, subgroup_threads
from warpvdb._solid.binning.leaf_ids import find_leaf_id
from warpvdb._solid.binning.repair_marks import BURIED, Marks
from warpvdb._solid.distance.leaf_distances import NO_FACE
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

_CURVATURE_SLACK = wp.constant(0.08)  # voxels; a smaller gap to the planes is the surface bending, not a buried face
_WIDTH = wp.constant(32)  # GPU threads that share a leaf


@wp.struct
class _Measured:
    points: wp.array[wp.vec3]
    faces: wp.array[wp.vec3i]
    leaves: LeafView
    neighbors: wp.array2d[int]
    nearest: wp.array[int]
    values: wp.array[float]


@wp.func
def _depth_below(field: _Measured, leaf: int, local: wp.vec3i, step: wp.vec3i) -> float:
    """Of a sample, below the tangent plane of the one a step away. Zero if that has none."""
    other = locate(field.neighbors, leaf, local + step)
    if other[0] < 0 or not has_bit(field.leaves.masks[other[0]], other[1]):
        return 0.0
    row = int(first_row(field.leaves, other[0] >> 3, other[0] & 7)) + bits_below(field.leaves.masks[other[0]], other[1])
    height = field.values[row]
    if height <= 1.0e-3 or field.nearest[row] == NO_FACE:
        return 0.0
    face = field.faces[field.nearest[row]]
    point = wp.vec3(leaf_at(field.leaves.keys[leaf]) * 8 + local + step)
    a = field.points[face[0]] - point
    b = field.points[face[1]] - point
    c = field.points[face[2]] - point
    away = -mix(a, b, c, closest_weights(a, b, c, wp.vec3()))
    if wp.length(away) >= height + 1.0e-2:  # a cap is nearer
        return 0.0
    return wp.dot(wp.normalize(away), wp.vec3(step)) - height


@wp.kernel
def _deepen(first: int, field: _Measured, marks: Marks) -> None:
    """A subgroup takes one leaf, and each of its threads some columns. Only inner values change, and stay inner."""
    width = subgroup_size(_WIDTH)
    leaf = (first + wp.tid()) // width
    if (marks.reasons[find_leaf_id(marks.leaf_ids, field.leaves, leaf)] & BURIED) == 0:
        return
    for column in range((first + wp.tid()) % width, 64, width):
        x = column >> 3
        word = field.leaves.masks[8 * leaf + x]
        left = word & (BYTE << wp.uint64(8 * (column & 7)))
        row = int(first_row(field.leaves, leaf, x)) + bits_below(word, 8 * (column & 7))
        while left != NO_BITS:
            local = wp.vec3i(x, column & 7, lowest_bit(left) & 7)
            undented = _CURVATURE_SLACK - field.values[row]
            depth = wp.where(field.values[row] < 0.0, 2.0, -1.0e9)
            slot = int(0)
            while slot < 27 and depth > undented:
                below = _depth_below(field, leaf, local, neighbor_step(slot))
                depth = wp.where(below > 0.0, wp.min(depth, below), depth)
                slot += 1
            if depth < 2.0 and depth > undented:
                field.values[row] = -depth
            row += 1
            left &= left - ONE_BIT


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
    launch(_deepen, leaves.count * subgroup_threads(leaves.device, _WIDTH), leaves.device, field, marks, grain=16)
