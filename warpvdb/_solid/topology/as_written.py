"""Twins for a mesh that is taken as written: every face counts, and only opposite half-edges cancel."""

import warp as wp

from warpvdb._mesh.adjacency import COLLAPSED, OPEN, next_edge
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.ordering import sort_buffers, sort_pairs
from warpvdb._runtime.search import first_not_below

wp.set_module_options(FORWARD_ONLY)


@wp.func
def _directed_key(tail: int, head: int, vertex_bits: int) -> wp.int64:
    return (wp.int64(tail) << wp.int64(vertex_bits)) | wp.int64(head)


@wp.kernel
def _list_edges(
    first: int,
    corners: wp.array[int],
    twins: wp.array[int],
    vertex_bits: int,
    keys: wp.array[wp.int64],
    edges: wp.array[int],
) -> None:
    """A thread gives one half-edge its key."""
    edge = first + wp.tid()
    key = _directed_key(corners[edge], corners[next_edge(edge)], vertex_bits)
    keys[edge] = wp.where(twins[edge] == COLLAPSED, wp.int64(0), key)  # no proper edge runs from vertex 0 to itself
    edges[edge] = edge


@wp.kernel
def _pair_by_rank(
    first: int,
    corners: wp.array[int],
    vertex_bits: int,
    keys: wp.array[wp.int64],
    edges: wp.array[int],
    twins: wp.array[int],
) -> None:
    """A thread takes one half-edge. The k-th half-edge from a to b is the twin of the k-th from b to a."""
    place = first + wp.tid()
    edge = edges[place]
    count = twins.shape[0]
    if twins[edge] == COLLAPSED:
        return
    opposite = _directed_key(corners[next_edge(edge)], corners[edge], vertex_bits)
    rank = place - first_not_below(keys, 0, place, keys[place])
    other = first_not_below(keys, 0, count, opposite) + rank
    twins[edge] = OPEN
    if other < count:
        if keys[other] == opposite:
            twins[edge] = edges[other]


def pair_opposite_edges(corners: wp.array, twins: wp.array, vertex_count: int) -> None:
    """Rewrite `twins` so that only the true boundary is open. Copies of a closed mesh then have none."""
    device = corners.device
    count = corners.shape[0]
    vertex_bits = vertex_count.bit_length()
    keys, edges = sort_buffers(count, device)
    launch(_list_edges, count, device, corners, twins, vertex_bits, keys, edges)
    sort_pairs(keys, edges, count, 2 * vertex_bits)
    launch(_pair_by_rank, count, device, corners, vertex_bits, keys, edges, twins, grain=1024)
