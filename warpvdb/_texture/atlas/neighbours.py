"""Which face a chart may grow into across each edge, in a mesh that may be double-sided or not manifold."""

import warp as wp

from warpvdb._mesh.adjacency import first_equal_row, next_edge
from warpvdb._runtime.atomics import exchange_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full

wp.set_module_options(FORWARD_ONLY)

_MOST_FACES = wp.constant(16)  # at one edge; one with more is a seam
_SAME_VERTICES = wp.constant(1e-3)  # a preference that keeps two copies of one part apart


@wp.kernel
def _list_ends(first: int, corners: wp.array[int], ends: wp.array2d[int]) -> None:
    """A thread names one half-edge's edge."""
    edge = first + wp.tid()
    ends[edge, 0] = wp.min(corners[edge], corners[next_edge(edge)])
    ends[edge, 1] = wp.max(corners[edge], corners[next_edge(edge)])


@wp.kernel
def _chain(first: int, firsts: wp.array[int], heads: wp.array[int], links: wp.array[int]) -> None:
    """A thread puts one half-edge on its edge's chain."""
    edge = first + wp.tid()
    links[edge] = exchange_int32(heads, firsts[edge], edge)


@wp.kernel
def _choose_flattest(
    first: int,
    corners: wp.array[int],
    unwelded: wp.array[int],
    normals: wp.array[wp.vec3],
    firsts: wp.array[int],
    heads: wp.array[int],
    links: wp.array[int],
    chosen: wp.array[int],
) -> None:
    """A thread finds, of the half-edges that run against one, that whose face bends least. Ties go to the lowest."""
    edge = first + wp.tid()
    best = int(-1)
    best_cosine = float(-2.0)
    seen = int(0)
    other = heads[firsts[edge]]
    while other >= 0 and seen < _MOST_FACES:
        if corners[other] != corners[edge] and other // 3 != edge // 3:
            cosine = wp.dot(normals[edge // 3], normals[other // 3])
            if unwelded[other] == unwelded[next_edge(edge)] and unwelded[edge] == unwelded[next_edge(other)]:
                cosine += _SAME_VERTICES
            if cosine > best_cosine or (cosine == best_cosine and other < best):
                best = other
                best_cosine = cosine
        other = links[other]
        seen += 1
    chosen[edge] = wp.where(other >= 0, -1, best)


@wp.kernel
def _keep_mutual(first: int, chosen: wp.array[int], neighbours: wp.array[int]) -> None:
    """A thread keeps one half-edge's choice if it was chosen in return."""
    edge = first + wp.tid()
    neighbours[edge] = -1
    if chosen[edge] >= 0:
        if chosen[chosen[edge]] == edge:
            neighbours[edge] = chosen[edge] // 3


def find_neighbours(corners: wp.array, unwelded: wp.array, normals: wp.array) -> wp.array:
    """For each half-edge, the face across it, or -1. Neighbours agree on which side is out.

    `corners` and `unwelded` have each corner's vertex, with equal positions as one vertex and as the mesh has them.
    """
    device = corners.device
    count = corners.size
    ends = empty((count, 2), wp.int32, device)
    launch(_list_ends, count, device, corners, ends)
    firsts = first_equal_row(ends)
    heads = full(count, -1, wp.int32, device)
    links = empty(count, wp.int32, device)
    launch(_chain, count, device, firsts, heads, links)
    chosen = empty(count, wp.int32, device)
    launch(_choose_flattest, count, device, corners, unwelded, normals, firsts, heads, links, chosen)
    neighbours = empty(count, wp.int32, device)
    launch(_keep_mutual, count, device, chosen, neighbours)
    return neighbours
