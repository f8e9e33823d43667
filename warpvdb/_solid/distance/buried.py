"""Keeping buried faces from denting the surface.

A sample just inside may be nearest to a face that lies within the solid. A sample outside never is. So the
tangent planes at its outer neighbours' nearest points tell how deep an inner sample really lies.
"""

import warp as wp

from warpvdb._grid.keys import neighbor_step, voxel_at
from warpvdb._grid.leaves import LeafView, Leaves, first_row, neighbor_table
from warpvdb._grid.masks import BYTE
from warpvdb._grid.nearby import locate
from warpvdb._mesh.closest_point import closest_weights, mix
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bits_below, has_bit, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._solid.binning.leaf_ids import find_leaf_id
from warpvdb._solid.binning.repair_marks import BURIED, Marks
from warpvdb._solid.distance.leaf_distances import NO_FACE
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

_CURVATURE_SLACK = wp.constant(0.08)  # voxels; a smaller gap to the planes is the surface bending, not a buried face


@wp.kernel
def _face_outward(
    first: int,
    points: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    leaves: LeafView,
    marks: Marks,
    solid_neighbors: wp.array2d[int],
    values: wp.array[float],
    nearest: wp.array[int],
    buried: wp.array[int],
    rows: wp.array[int],
    normals: wp.array[wp.vec3],
) -> None:
    """A thread finds the surface's normal from each outer sample of one word, in leaves beside marked ones."""
    i = first + wp.tid()
    row = int(first_row(leaves, i >> 3, i & 7))
    rows[i] = row
    leaf_id = find_leaf_id(marks.leaf_ids, leaves, i >> 3)
    slot = int(0)
    reasons = int(0)
    buried[i >> 3] = marks.reasons[leaf_id] & BURIED
    while slot < 27 and (reasons & BURIED) == 0:
        if solid_neighbors[leaf_id, slot] >= 0:
            reasons = marks.reasons[solid_neighbors[leaf_id, slot]]
        slot += 1
    if (reasons & BURIED) == 0:
        return
    left = leaves.masks[i]
    while left != NO_BITS:
        normal = wp.vec3()
        if values[row] > 1.0e-3 and nearest[row] != NO_FACE:
            face = faces[nearest[row]]
            point = wp.vec3(voxel_at(leaves.keys[i >> 3], i & 7, lowest_bit(left)))
            a = points[face[0]] - point
            b = points[face[1]] - point
            c = points[face[2]] - point
            away = -mix(a, b, c, closest_weights(a, b, c, wp.vec3()))
            if wp.length(away) < values[row] + 1.0e-2:  # else a cap is nearer
                normal = wp.normalize(away)
        normals[row] = normal
        row += 1
        left &= left - ONE_BIT


@wp.kernel
def _deepen(
    first: int,
    leaves: LeafView,
    neighbors: wp.array2d[int],
    buried: wp.array[int],
    rows: wp.array[int],
    normals: wp.array[wp.vec3],
    values: wp.array[float],
) -> None:
    """A thread takes one column of a word."""
    item = first + wp.tid()
    i = item >> 3
    y = item & 7
    left = leaves.masks[i] & (BYTE << wp.uint64(8 * y))
    if left == NO_BITS or buried[i >> 3] == 0:
        return
    row = rows[i] + bits_below(leaves.masks[i], 8 * y)
    while left != NO_BITS:
        place = lowest_bit(left)
        if values[row] < 0.0:
            depth = float(1.0e9)
            slot = int(0)
            while slot < 27 and depth > _CURVATURE_SLACK - values[row]:
                step = neighbor_step(slot)
                slot += 1
                other = locate(neighbors, i >> 3, wp.vec3i(i & 7, place >> 3, place & 7) + step)
                if other[0] >= 0:
                    if has_bit(leaves.masks[other[0]], other[1]):
                        at = rows[other[0]] + bits_below(leaves.masks[other[0]], other[1])
                        if wp.length_sq(normals[at]) > 0.0:
                            below = wp.dot(normals[at], wp.vec3(step)) - values[at]
                            depth = wp.where(below > 0.0, wp.min(depth, below), depth)
            if depth < 2.0 and depth > _CURVATURE_SLACK - values[row]:
                values[row] = -depth
        row += 1
        left &= left - ONE_BIT


def ignore_buried_faces(
    triangles: Triangles, marks: Marks, solid_neighbors: wp.array, leaves: Leaves, nearest: wp.array, values: wp.array
) -> None:
    """Deepen signed distances in the leaves whose marks say BURIED."""
    device = leaves.device
    words = 8 * leaves.count
    buried = empty(leaves.count, wp.int32, device)
    rows = empty(words, wp.int32, device)
    normals = empty(leaves.num_voxels, wp.vec3, device)
    launch(
        _face_outward,
        words,
        device,
        triangles.points,
        triangles.faces,
        leaves.view,
        marks,
        solid_neighbors,
        values,
        nearest,
        buried,
        rows,
        normals,
        grain=256,
    )
    neighbors = neighbor_table(leaves.keys, leaves.starts)
    launch(_deepen, 8 * words, device, leaves.view, neighbors, buried, rows, normals, values, grain=1024)
