"""The BVH's shape: a radix tree over Morton codes (Karras 2012), with triangles and boxes in local coordinates."""

from collections.abc import Iterator
from typing import NamedTuple

import warp as wp

from warpvdb._bvh.layout import (
    LEAF_SIZE,
    MOST_DEPTH,
    corners_of,
    in_round,
    leaf_link,
    morton_code,
    part_at,
    with_w,
    xyz,
)
from warpvdb._mesh.measures import center_and_size
from warpvdb._mesh.reals import Reals, load_face, load_row, reals
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.bits import highest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, head, zeros
from warpvdb._runtime.ordering import sort_buffers, sort_pairs, to_offsets

wp.set_module_options(FORWARD_ONLY)

BOX_MARGIN = wp.constant(3e-6)  # more than the rounding of a ray against a box and against a triangle
_FIRST_ROUND = 16
_ROUND_GROWTH = 8


class Space(NamedTuple):
    """Local coordinates are `(world - center) * scale`."""

    center: wp.vec3d
    scale: float


def space_of(mesh: TriangleMesh) -> Space:
    center, size = center_and_size(mesh.bounds)
    return Space(wp.vec3d(center), 2.0 / size)


class Tree(NamedTuple):
    order: wp.array
    """The face that each stored triangle is."""
    links: wp.array
    ranges: wp.array
    """Each node's first triangle, and one past its last."""

    def fit(self, kernel: wp.Kernel, *arrays: wp.array) -> None:
        """Run `kernel(first, links, ranges, done, most, *arrays)` on nodes of `done` < triangles <= `most`, in rounds.

        The first round reads triangles, and each later one the nodes of the rounds before: no thread waits for another.
        """
        for done, most in _rounds(self.order.shape[0]):
            launch(
                kernel, self.links.shape[0], self.links.device, self.links, self.ranges, done, most, *arrays, grain=2048
            )


def _rounds(triangles: int) -> Iterator[tuple[int, int]]:
    done = 0
    most = _FIRST_ROUND
    while done < triangles:
        yield done, min(most, triangles)
        done = most
        most = most * _ROUND_GROWTH


@wp.kernel
def _code_faces(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    center: wp.vec3d,
    scale: wp.float64,
    bits_per_axis: int,
    codes: wp.array[wp.int64],
    order: wp.array[int],
) -> None:
    """A thread places one face on the Morton curve."""
    face = first + wp.tid()
    a, b, c = load_face(vertices, faces, face)
    middle = (wp.min(a, wp.min(b, c)) + wp.max(a, wp.max(b, c))) * wp.float64(0.5)
    codes[face] = morton_code(wp.vec3((middle - center) * scale), bits_per_axis)
    order[face] = face


@wp.func
def _gap(codes: wp.array[wp.int64], count: int, one: int, other: int) -> int:
    """The highest bit in which two places differ; their numbers tell equal codes apart."""
    if other < 0 or other >= count:
        return 128
    if codes[one] == codes[other]:
        return highest_bit(wp.uint64(one ^ other))
    return 32 + highest_bit(wp.uint64(codes[one] ^ codes[other]))


@wp.func
def _stretch(codes: wp.array[wp.int64], count: int, start: int, direction: int, gap: int, longest: int) -> int:
    """How far from `start` the gap stays below `gap`; that is under twice `longest`, a power of two."""
    length = int(0)
    step = longest
    while step > 0:
        if _gap(codes, count, start, start + direction * (length + step)) < gap:
            length += step
        step >>= 1
    return length


@wp.kernel
def _find_forks(
    first: int, codes: wp.array[wp.int64], count: int, forks: wp.array[wp.vec3i], kept: wp.array[int]
) -> None:
    """A thread finds one fork. Fork `i` has triangle `i` at one of its ends. Forks within a leaf are not kept."""
    fork = first + wp.tid()
    direction = wp.where(_gap(codes, count, fork, fork + 1) < _gap(codes, count, fork, fork - 1), 1, -1)
    outer_gap = _gap(codes, count, fork, fork - direction)
    if _gap(codes, count, fork, fork + direction * LEAF_SIZE) >= outer_gap:
        return
    longest = int(1)
    while _gap(codes, count, fork, fork + direction * 2 * longest) < outer_gap:
        longest *= 2
    far_end = fork + direction * _stretch(codes, count, fork, direction, outer_gap, longest)
    near_half = _stretch(codes, count, fork, direction, _gap(codes, count, fork, far_end), longest)
    middle = fork + direction * near_half + wp.max(direction, 0)
    forks[fork] = wp.vec3i(wp.min(fork, far_end), middle, wp.max(fork, far_end) + 1)
    kept[fork] = 1


@wp.kernel
def _link_nodes(
    first: int,
    forks: wp.array[wp.vec3i],
    ranks: wp.array[int],
    links: wp.array[int],
    ranges: wp.array[wp.vec2i],
) -> None:
    """A thread writes the two children of one fork."""
    fork = first + wp.tid()
    if fork == 0:
        count = forks.shape[0]
        links[0] = wp.where(count > LEAF_SIZE, 2, leaf_link(0, count))
        ranges[0] = wp.vec2i(0, count)
        ranges[1] = wp.vec2i(0, 0)  # a blank, so that siblings share cache lines
    if ranks[fork + 1] > ranks[fork]:
        cuts = forks[fork]
        for side in range(2):
            node = 2 + 2 * ranks[fork] + side
            begin = cuts[side]
            end = cuts[side + 1]
            ranges[node] = wp.vec2i(begin, end)
            links[node] = wp.where(end - begin > LEAF_SIZE, 2 + 2 * ranks[cuts[1] - 1 + side], leaf_link(begin, end))


def build_tree(mesh: TriangleMesh, space: Space) -> Tree:
    device = mesh.device
    count = mesh.num_faces
    # A level of the tree uses up a bit of the code or of the triangle's number, which bounds the traversals' stacks.
    bits_per_axis = min(16, (MOST_DEPTH - 2 - count.bit_length()) // 3)
    codes, order = sort_buffers(count, device)
    launch(
        _code_faces,
        count,
        device,
        reals(mesh.vertices),
        mesh.faces,
        space.center,
        space.scale,
        bits_per_axis,
        codes,
        order,
    )
    return tree_over(codes, order, 3 * bits_per_axis)


def tree_over(codes: wp.array, order: wp.array, bits: int) -> Tree:
    """For faces and their codes of so many bits, in the buffers of a sort."""
    device = codes.device
    count = codes.size // 2
    sort_pairs(codes, order, count, bits)
    forks = empty(count, wp.vec3i, device)
    ranks = zeros(count + 1, wp.int32, device)
    launch(_find_forks, count - 1, device, codes, count, forks, ranks)
    nodes = 2 + 2 * to_offsets(ranks)
    links = empty(nodes, wp.int32, device)
    ranges = empty(nodes, wp.vec2i, device)
    launch(_link_nodes, count, device, forks, ranks, links, ranges)
    return Tree(head(order, count), links, ranges)


@wp.kernel
def _store_corners(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    order: wp.array[int],
    center: wp.vec3d,
    scale: wp.float64,
    corners: wp.array[wp.vec4],
) -> None:
    """A thread stores one corner."""
    corner = first + wp.tid()
    position = wp.vec3((load_row(vertices, faces[order[corner // 3], corner % 3]) - center) * scale)
    corners[corner] = with_w(position, 0.0)


def store_corners(tree: Tree, mesh: TriangleMesh, space: Space) -> wp.array:
    """Three rows for each triangle."""
    corners = empty(3 * mesh.num_faces, wp.vec4, mesh.device)
    launch(
        _store_corners,
        corners.size,
        mesh.device,
        reals(mesh.vertices),
        mesh.faces,
        tree.order,
        space.center,
        space.scale,
        corners,
    )
    return corners


@wp.kernel
def _fit_boxes(
    first: int,
    links: wp.array[int],
    ranges: wp.array[wp.vec2i],
    done: int,
    most: int,
    corners: wp.array[wp.vec4],
    boxes: wp.array[wp.vec4],
) -> None:
    """A thread fits one node's box, in the round for its size."""
    node = first + wp.tid()
    span = ranges[node]
    if not in_round(span, done, most):
        return
    low = wp.vec3(wp.inf)
    high = wp.vec3(-wp.inf)
    triangle = span[0]
    while triangle < span[1]:
        if done == 0:
            a, b, c = corners_of(corners, triangle)
            low = wp.min(low, wp.min(a, wp.min(b, c)) - wp.vec3(BOX_MARGIN))
            high = wp.max(high, wp.max(a, wp.max(b, c)) + wp.vec3(BOX_MARGIN))
            triangle += 1
        else:
            part = part_at(links, ranges, node, triangle, done)
            low = wp.min(low, xyz(boxes[2 * part]))
            high = wp.max(high, xyz(boxes[2 * part + 1]))
            triangle = ranges[part][1]
    boxes[2 * node] = with_w(low, wp.cast(links[node], wp.float32))
    boxes[2 * node + 1] = with_w(high, 0.0)


def fit_boxes(tree: Tree, corners: wp.array) -> wp.array:
    """Two rows for each node: its low corner with the bits of its link, and its high corner."""
    boxes = empty(2 * tree.links.shape[0], wp.vec4, corners.device)
    tree.fit(_fit_boxes, corners, boxes)
    return boxes
