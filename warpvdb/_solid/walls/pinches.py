"""Parting holes that touch at a vertex.

A boundary loop follows its faces around each vertex, so it runs from one such hole into the next. In a sieve, one loop
would take in half the model. Here each edge goes on to the edge that lies next to it across the hole.
"""

import math
from typing import TypeAlias

import warp as wp

from warpvdb._runtime.atomics import exchange_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full
from warpvdb._solid.topology.boundary import Loops, head_of, patch_of_edge, tail_of
from warpvdb._solid.topology.edge_tree import free_side

wp.set_module_options(FORWARD_ONLY)

_MOST_EDGES = wp.constant(8)  # that end at one vertex; with more, it stays as it is
_Edges: TypeAlias = wp.types.vector(8, wp.int32)  # type: ignore[valid-type]
_Angles: TypeAlias = wp.types.vector(64, wp.float32)  # type: ignore[valid-type]
_OVERLAP = wp.constant(0.1)  # radians by which the two sides of a seam may overlap


@wp.kernel
def _chain_arrivals(
    first: int, loops: Loops, weights: wp.array[int], apart: wp.array[int], heads: wp.array[int], links: wp.array[int]
) -> None:
    """A thread adds one edge to the list of those that end at its head."""
    edge = first + wp.tid()
    patch = patch_of_edge(loops, edge)
    if weights[patch] != 0 and apart[patch] == 0:
        links[edge] = exchange_int32(heads, loops.tails[loops.following[edge]], edge)


@wp.func
def _angle_between(loops: Loops, arriving: int, leaving: int) -> float:
    """Through the hole, in the plane of the arriving edge's face."""
    pivot = tail_of(loops, leaving)
    side = free_side(loops, arriving)
    back = wp.normalize(tail_of(loops, arriving) - pivot)
    ahead = wp.normalize(head_of(loops, leaving) - pivot)
    angle = wp.atan2(wp.dot(ahead, side), wp.dot(ahead, back))
    return wp.where(angle < -_OVERLAP, angle + 2.0 * math.pi, wp.abs(angle))


@wp.kernel
def _turn_through_holes(
    first: int, loops: Loops, heads: wp.array[int], links: wp.array[int], joined: wp.array[int]
) -> None:
    """One thread takes a vertex, and pairs its edges by the smallest angles first."""
    edge = first + wp.tid()
    if heads[loops.tails[loops.following[edge]]] != edge or links[edge] < 0:
        return
    arriving = _Edges()
    leaving = _Edges()
    count = int(0)
    while edge >= 0:
        if count == _MOST_EDGES:
            return
        place = int(count)
        while place > 0 and arriving[wp.max(place - 1, 0)] > edge:  # in order, so that ties fall alike on every run
            arriving[place] = arriving[place - 1]
            leaving[place] = leaving[place - 1]
            place -= 1
        arriving[place] = edge
        leaving[place] = loops.following[edge]
        count += 1
        edge = links[edge]
    angles = _Angles()
    for i in range(count):
        for j in range(count):
            angle = wp.rint(64.0 * _angle_between(loops, arriving[i], leaving[j]))
            same_patch = patch_of_edge(loops, arriving[i]) == patch_of_edge(loops, leaving[j])
            angles[_MOST_EDGES * i + j] = angle + wp.where(same_patch, 0.0, 1.5)  # near ties stay in their patch
    for _turn in range(count):
        least = float(1.0e9)
        best_in = int(0)
        best_out = int(0)
        for i in range(count):
            for j in range(count):
                if arriving[i] >= 0 and leaving[j] >= 0:
                    angle = angles[_MOST_EDGES * i + j]
                    if angle < least or least == 1.0e9:
                        least = angle
                        best_in = i
                        best_out = j
        loops.following[arriving[best_in]] = leaving[best_out]
        patch = patch_of_edge(loops, arriving[best_in])
        other = patch_of_edge(loops, leaving[best_out])
        if patch != other:
            joined[patch] = 1
            joined[other] = 1
        arriving[best_in] = -1
        leaving[best_out] = -1


def part_holes(loops: Loops, weights: wp.array, apart: wp.array, joined: wp.array) -> None:
    """Rewrite `loops.following` for the walls that are not kept `apart`, and flag the patches that this joins."""
    device = weights.device
    count = loops.tails.shape[0]
    heads = full(loops.patches.points.shape[0], -1, wp.int32, device)
    links = empty(count, wp.int32, device)
    launch(_chain_arrivals, count, device, loops, weights, apart, heads, links)
    launch(_turn_through_holes, count, device, loops, heads, links, joined, grain=1024)
