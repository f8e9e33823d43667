"""Exact distances near the triangles: each triangle lowers the samples around it, leaf by leaf."""

import warp as wp

from warpvdb._grid.keys import find_key, leaf_at
from warpvdb._grid.leaves import LeafView, Leaves
from warpvdb._grid.masks import box_word
from warpvdb._runtime.atomics import min_int32
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bits_below, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import full
from warpvdb._sampling.triangles import Pairs, Triangles

wp.set_module_options(FORWARD_ONLY)

NO_FACE = wp.constant(2**31 - 1)


@wp.struct
class Facet:
    """A triangle with what every distance to it needs."""

    a: wp.vec3
    ab: wp.vec3
    bc: wp.vec3
    ca: wp.vec3
    normal: wp.vec3  # of unit length, or zero
    inverse_squares: wp.vec3  # of the edges' lengths


@wp.func
def facet(a: wp.vec3, b: wp.vec3, c: wp.vec3) -> Facet:
    made = Facet()
    made.a = a
    made.ab = b - a
    made.bc = c - b
    made.ca = a - c
    # In float32 a long sliver's normal would tilt by whole voxels over its length.
    made.normal = wp.normalize(wp.vec3(wp.cross(wp.vec3d(b) - wp.vec3d(a), wp.vec3d(c) - wp.vec3d(a))))
    squares = wp.vec3(wp.length_sq(made.ab), wp.length_sq(made.bc), wp.length_sq(made.ca))
    made.inverse_squares = wp.cw_div(wp.vec3(1.0), wp.max(squares, wp.vec3(1.0e-20)))
    return made


@wp.func
def _off_segment(from_tail: wp.vec3, step: wp.vec3, inverse_square: float) -> wp.vec3:
    return from_tail - step * wp.clamp(wp.dot(from_tail, step) * inverse_square, 0.0, 1.0)


@wp.func
def _shorter(one: wp.vec3, other: wp.vec3) -> wp.vec3:
    return wp.where(wp.length_sq(one) <= wp.length_sq(other), one, other)


@wp.func
def off_facet(triangle: Facet, point: wp.vec3) -> wp.vec3:
    """From the triangle's nearest point to `point`."""
    from_a = point - triangle.a
    from_b = from_a - triangle.ab
    from_c = from_a + triangle.ca
    within = wp.min(
        wp.dot(wp.cross(triangle.normal, triangle.ab), from_a),
        wp.min(
            wp.dot(wp.cross(triangle.normal, triangle.bc), from_b),
            wp.dot(wp.cross(triangle.normal, triangle.ca), from_c),
        ),
    )
    if within > 0.0:
        return triangle.normal * wp.dot(triangle.normal, from_a)
    nearest = _off_segment(from_a, triangle.ab, triangle.inverse_squares[0])
    nearest = _shorter(nearest, _off_segment(from_b, triangle.bc, triangle.inverse_squares[1]))
    return _shorter(nearest, _off_segment(from_c, triangle.ca, triangle.inverse_squares[2]))


@wp.kernel
def _lower_distances(
    first: int,
    points: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    counts: wp.array[wp.bool],
    pair_faces: wp.array[int],
    pair_keys: wp.array[wp.int64],
    reach: float,
    leaves: LeafView,
    squares: wp.array[int],
    nearest: wp.array[int],
) -> None:
    """Squares are floats held as integers, which sort alike. Given `nearest`, this names the faces that set them."""
    pair = first + wp.tid()
    f = pair_faces[pair]
    leaf = find_key(leaves.keys, 0, leaves.keys.shape[0], pair_keys[pair])
    if leaf < 0 or not counts[f]:
        return
    corner = wp.vec3(leaf_at(pair_keys[pair]) * 8)
    a, b, c = points[faces[f][0]] - corner, points[faces[f][1]] - corner, points[faces[f][2]] - corner
    low, high = wp.min(a, wp.min(b, c)), wp.max(a, wp.max(b, c))
    begin = wp.vec3i(wp.max(low - wp.vec3(reach), wp.vec3(0.0)) + wp.vec3(0.99999))
    end = wp.vec3i(wp.min(high + wp.vec3(reach + 1.0), wp.vec3(8.0)))
    window = box_word(begin, end - wp.vec3i(1), begin[0])
    triangle = facet(a, b, c)

    row = int(leaves.offsets[leaf])
    x = int(-1)
    word = wp.uint64(0)
    left = wp.uint64(0)
    # One loop over all the samples, not one for each word: GPU threads then stay in step.
    while True:
        while left == NO_BITS and x + 1 < end[0]:
            row += wp.bit_count(word)
            x += 1
            word = leaves.masks[8 * leaf + x]
            left = wp.where(x >= begin[0], word & window, NO_BITS)
        if left == NO_BITS:
            break
        place = lowest_bit(left)
        left &= left - ONE_BIT
        at = row + bits_below(word, place)
        point = wp.vec3(float(x), float(place >> 3), float(place & 7))
        height = wp.dot(triangle.normal, point - a)
        least = wp.max(height * height, wp.length_sq(wp.max(wp.max(low - point, point - high), wp.vec3())))
        best = wp.cast(squares[at], wp.float32)
        if least <= best:
            square = wp.max(least, wp.length_sq(off_facet(triangle, point)))
            if square < best:
                min_int32(squares, at, wp.cast(square, wp.int32))
            elif square == best and nearest.shape[0] > 0:
                min_int32(nearest, at, f)


def _lower(
    triangles: Triangles, pairs: Pairs, reach: float, leaves: Leaves, counts: wp.array | None, *outputs: wp.array
) -> None:
    counts = triangles.has_area if counts is None else counts
    inputs = triangles.points, triangles.faces, counts, pairs.faces, pairs.keys, reach, leaves.view
    launch(_lower_distances, pairs.count, leaves.device, *inputs, *outputs, grain=128)


def squared_distances(
    triangles: Triangles, pairs: Pairs, reach: float, leaves: Leaves, only: wp.array | None = None
) -> wp.array:
    """For each voxel, the squared distance to the faces (those set in `only`), cut off at `reach` ≤ `pairs.reach`."""
    squares = full(leaves.num_voxels, reach * reach, wp.float32, leaves.device)
    _lower(triangles, pairs, reach, leaves, only, squares.view(wp.int32), None)
    return squares


def nearest_faces(triangles: Triangles, pairs: Pairs, reach: float, leaves: Leaves, squares: wp.array) -> wp.array:
    """For each voxel, the first face that lies at its squared distance, or NO_FACE."""
    nearest = full(leaves.num_voxels, NO_FACE, wp.int32, leaves.device)
    _lower(triangles, pairs, reach, leaves, None, squares.view(wp.int32), nearest)
    return nearest
