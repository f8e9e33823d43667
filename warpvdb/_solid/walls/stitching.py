"""Stitching slits: boundary edges that face each other trade their ends, as in a 2-opt move.

Edges a → b and c → d become a → d and c → b, and the quad between them closes that much of the slit. So a slit, a seam
of T-junctions or a non-manifold edge falls apart into small loops, and only a true hole keeps a large one. Any set of
such trades leaves closed loops, so a wrong match can cost some quality, but cannot leave the surface open.
"""

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import max_int64
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload, zeros
from warpvdb._runtime.structs import make
from warpvdb._solid.thresholds import SLIT_SHARE_OF_MODEL, SLIT_SHARE_OF_PERIMETER, SLIT_SIDES
from warpvdb._solid.topology.analysis import Topology
from warpvdb._solid.topology.boundary import (
    Loops,
    head_of,
    measured_loops,
    mesh_of_edge,
    patch_of_edge,
    perimeter_of,
    tail_of,
)
from warpvdb._solid.topology.edge_tree import MOST_VISITS, free_side, root_for
from warpvdb._solid.walls.pinches import part_holes

wp.set_module_options(FORWARD_ONLY)

UNMATCHED = wp.constant(-1)
NO_WALL = wp.constant(-2)  # the edge needs no cap

_ROUNDS = 2


@wp.struct
class _Seams:
    loops: Loops
    tree: wp.uint64
    apart: wp.array[int]  # for each patch: it may be stitched only to itself
    widths: wp.array[float]  # for each mesh
    partners: wp.array[int]


@wp.kernel
def _face_outward(first: int, loops: Loops, weights: wp.array[int], turned: Loops) -> None:
    """A thread turns one edge to run as its wall faces."""
    edge = first + wp.tid()
    after = loops.following[edge]
    if weights[patch_of_edge(loops, edge)] < 0:
        turned.tails[edge] = loops.tails[after]
        turned.following[after] = edge
    else:
        turned.tails[edge] = loops.tails[edge]
        turned.following[edge] = after


@wp.kernel
def _open_seams(first: int, seams: _Seams, weights: wp.array[int], following: wp.array[int]) -> None:
    """A thread notes whether one edge needs a cap."""
    edge = first + wp.tid()
    loops = seams.loops
    needless = weights[patch_of_edge(loops, edge)] == 0 or loops.following[loops.following[edge]] == edge
    seams.partners[edge] = wp.where(needless, NO_WALL, UNMATCHED)
    following[edge] = loops.following[edge]


@wp.func
def _vertex_sum(loops: Loops, edge: int, first_vertex: int) -> wp.uint64:
    return wp.uint64(loops.tails[edge] - first_vertex) + wp.uint64(loops.tails[loops.following[edge]] - first_vertex)


@wp.func
def _bid(loops: Loops, edge: int, other: int, cost: float, same_patch: bool, first_vertex: int) -> wp.int64:
    """Higher is better. Near ties go to the same patch and then by a hash, or they would settle one in each round."""
    coarse = wp.cast(cost, wp.int32) >> 18
    tie = int(scramble(_vertex_sum(loops, edge, first_vertex) + _vertex_sum(loops, other, first_vertex))) & 0xFFFF
    return (wp.int64(((0x1FFF - coarse) << 17) | (int(same_patch) << 16) | tie) << wp.int64(32)) | wp.int64(edge)


@wp.kernel
def _propose(first: int, seams: _Seams, choices: wp.array[int], bids: wp.array[wp.int64]) -> None:
    """A thread bids, for one edge, for the partner that leaves the shortest new edges, in a widening search."""
    edge = first + wp.tid()
    loops = seams.loops
    choices[edge] = UNMATCHED
    if seams.partners[edge] != UNMATCHED:
        return
    mesh = mesh_of_edge(loops, edge)
    patch = patch_of_edge(loops, edge)
    tail = tail_of(loops, edge)
    head = head_of(loops, edge)
    side = free_side(loops, edge)
    middle = (tail + head) * 0.5
    length = wp.length(head - tail)
    first_vertex = loops.patches.members[mesh].first_vertex
    widest = wp.min(seams.widths[mesh], SLIT_SHARE_OF_PERIMETER * perimeter_of(loops, edge))
    root = root_for(seams.tree, loops, edge)
    reach = wp.min(length / 16.0, widest / 16.0)
    best = int(UNMATCHED)
    best_bid = wp.int64(0)
    searching = bool(True)
    while searching:
        query = wp.bvh_query_aabb(seams.tree, middle - wp.vec3(reach), middle + wp.vec3(reach), root)
        other = int(0)
        visits = int(0)
        while wp.bvh_query_next(query, other):
            visits += 1
            if visits > MOST_VISITS:
                return
            other_patch = patch_of_edge(loops, other)
            if seams.partners[other] == NO_WALL or other == edge:
                continue
            if other_patch != patch and seams.apart[patch] + seams.apart[other_patch] > 0:
                continue
            start = tail_of(loops, other)
            end = head_of(loops, other)
            step = end - start
            if wp.dot(step, head - tail) > SLIT_SIDES * length * wp.length(step):
                continue
            across = start + step * wp.clamp(wp.dot(middle - start, step) / wp.length_sq(step), 0.0, 1.0) - middle
            gap = wp.length(across)
            # An edge that lies behind either face is across a strip of surface, not across a slit.
            behind = wp.max(-wp.dot(across, side), wp.dot(across, free_side(loops, other)))
            if gap > reach or behind > 0.5 * gap + 0.02 * wp.min(length, wp.length(step)):
                continue
            searching = False
            if seams.partners[other] == UNMATCHED:
                cost = wp.length(end - tail) + wp.length(start - head)
                bid = _bid(loops, edge, other, cost, other_patch == patch, first_vertex)
                if bid > best_bid or (bid == best_bid and other < best):
                    best = other
                    best_bid = bid
        searching = searching and reach < widest and reach > 0.0
        reach = wp.min(4.0 * reach, widest)
    if best >= 0:
        choices[edge] = best
        max_int64(bids, edge, best_bid)
        max_int64(bids, best, best_bid)


@wp.kernel
def _accept(
    first: int, seams: _Seams, choices: wp.array[int], bids: wp.array[wp.int64], traded: Loops, joined: wp.array[int]
) -> None:
    """A thread settles one edge's bid. A bid wins if it is the best at both its edges, so no edge trades twice."""
    edge = first + wp.tid()
    other = choices[edge]
    if other < 0:
        return
    if int(bids[edge] & wp.int64(0x7FFFFFFF)) != edge or bids[other] != bids[edge]:
        return
    seams.partners[edge] = other
    seams.partners[other] = edge
    after = traded.following[edge]
    traded.following[edge] = traded.following[other]
    traded.following[other] = after
    patch = patch_of_edge(traded, edge)
    other_patch = patch_of_edge(traded, other)
    if patch != other_patch:
        joined[patch] = 1
        joined[other_patch] = 1


def stitch_slits(
    topology: Topology, loops: Loops, weights: wp.array, apart: wp.array, joined: wp.array
) -> tuple[Loops, wp.array]:
    """The loops that are left open, running as the walls face; and each edge's partner, or one of the marks above.

    The arrays are for each patch. Those that are kept `apart` are stitched only to themselves. `joined` is set for
    those that were stitched to another.
    """
    device = loops.tails.device
    count = loops.tails.shape[0]
    tails, following, traded_following, partners, choices = (empty(count, wp.int32, device) for _ in range(5))
    turned = make(
        Loops,
        patches=loops.patches,
        half_edges=loops.half_edges,
        tails=tails,
        following=following,
        roots=loops.roots,
        sums=loops.sums,
    )  # for their perimeters
    traded = make(Loops, patches=loops.patches, half_edges=loops.half_edges, tails=tails, following=traded_following)
    launch(_face_outward, count, device, loops, weights, turned)
    part_holes(turned, weights, apart, joined)

    widths = upload((SLIT_SHARE_OF_MODEL * topology.patches.sizes).astype(np.float32), wp.float32, device)
    seams = make(_Seams, loops=turned, tree=topology.edge_tree.id, apart=apart, widths=widths, partners=partners)
    launch(_open_seams, count, device, seams, weights, traded_following)
    for _ in range(_ROUNDS):
        bids = zeros(count, wp.int64, device)
        launch(_propose, count, device, seams, choices, bids, grain=128)
        launch(_accept, count, device, seams, choices, bids, traded, joined)
    return measured_loops(traded), partners
