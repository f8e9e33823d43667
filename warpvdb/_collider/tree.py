"""Which regions are cut. The tree grows past the budget, costliest regions first, and is then pruned."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import warp as wp

from warpvdb._collider.concavity import GROUPS, SAMPLES, Regions, deepest_points, list_directions, price
from warpvdb._collider.cuts import ROUGH_POINTS, best_planes
from warpvdb._collider.points import FAR, Points, regroup
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.lanes import Lanes
from warpvdb._runtime.memory import empty, upload
from warpvdb._runtime.structs import make

_OVERGROWTH = 1.15  # a cut may pay off only through later ones
_WORTH_CUTTING = 0.4  # of the largest cost, in one round
_CONVEX = 0.02  # voxels of mean depth
_CLEARANCE = 0.02  # voxels
_FEWEST_SAMPLES = 8
_MOST_TRIES = 3  # cuts in a row that leave all samples on one side


@dataclass(eq=False)
class Node:
    """A region. Its children lie below and above its plane."""

    cost: float = 0.0  # the empty space in its hull, as depth times samples; 0 if convex or within the tolerance
    tries: int = 0
    plane: np.ndarray | None = None
    children: "tuple[Node, Node] | None" = None


def grow_trees(
    points: Points, count: int, max_parts: int, voxel: float, tolerance: float | None
) -> tuple[list[Node], tuple[float, int]]:
    """A tree for each of the `count` regions that the points start in, and the cost and number of all their leaves.

    Lengths are in the points' local units.
    """
    nodes, spans = [Node() for _ in range(count)], regroup(points, np.zeros((count, 4)), np.zeros(count, int))
    most_nodes, measured = 2 * int(_OVERGROWTH * max_parts) - count, 0
    while True:
        if fresh := [k for k in range(measured, len(nodes)) if spans[k, 1] >= _FEWEST_SAMPLES]:
            for k, depth in zip(fresh, _mean_depths(_regions(points, spans[fresh]), voxel, tolerance), strict=True):
                nodes[k].cost = float(depth * spans[k, 1])
        measured = len(nodes)
        waiting = [k for k, node in enumerate(nodes) if node.cost and not node.children and node.tries < _MOST_TRIES]
        waiting.sort(key=lambda k: -nodes[k].cost)
        chosen = [k for k in waiting if nodes[k].cost >= _WORTH_CUTTING * nodes[waiting[0]].cost]
        if not (chosen := chosen[: (most_nodes - len(nodes)) // 2]):
            # One tree over them all, whose joints cannot be pruned, shares out the budget.
            return nodes[:count], _prune(reduce(lambda *pair: Node(np.inf, children=pair), nodes[:count]), max_parts)

        regions = _regions(points, spans[chosen])
        found = best_planes(regions, _uncut(regions, ROUGH_POINTS)[1], _CLEARANCE * voxel, len(nodes)).numpy()[:, 0]
        planes, children = np.zeros((len(nodes) + 2 * len(chosen), 4)), np.zeros(len(nodes) + 2 * len(chosen), int)
        planes[chosen], children[chosen] = found, len(nodes) + 2 * np.arange(len(chosen))
        spans = regroup(points, planes, children)
        for k in chosen:
            tries = 0 if spans[children[k] : children[k] + 2, 1].all() else nodes[k].tries + 1
            nodes += [Node(tries=tries), Node(tries=tries)]
            nodes[k].plane, nodes[k].children = planes[k], (nodes[-2], nodes[-1])


def _regions(points: Points, spans: np.ndarray) -> Regions:
    device = points.places.device
    own = {
        "spans": upload(spans.astype(np.int32), wp.vec3i, device),
        "directions": empty((len(spans), GROUPS, 3), Lanes, device),
    }
    regions = make(Regions, places=points.places, normals=points.normals, order=points.order, **own)
    list_directions(regions, len(spans))
    return regions


def _uncut(regions: Regions, most: int) -> tuple[wp.array, wp.array, wp.array]:
    beyond = np.tile(np.array([0, 0, 0, FAR], np.float32), (regions.spans.shape[0], 1, 1))
    return price(regions, upload(beyond, wp.vec4, regions.order.device), most)


def _mean_depths(regions: Regions, voxel: float, tolerance: float | None) -> np.ndarray:
    """Of each region's surface in its hull; 0 where it needs no cut."""
    _, depths, supports = _uncut(regions, MAX_ROWS)
    means = depths.numpy()[:, :, 0].mean(axis=1)
    if tolerance is None:
        return means * (means > _CONVEX * voxel)
    deepest = deepest_points(regions, supports).numpy().max(axis=1)
    return np.maximum(means, deepest / SAMPLES) * (deepest > tolerance)


def _prune(root: Node, max_parts: int) -> tuple[float, int]:
    """Keeps the cheapest subtree of at most `max_parts` leaves, by dynamic programming. Gives its cost and leaves."""
    order, tables = [root], dict[Node, tuple[np.ndarray, np.ndarray]]()
    for node in order:
        order += node.children or ()
    for node in reversed(order):
        costs, below = np.array([node.cost]), np.zeros(1, int)  # entry k is for k + 1 leaves
        if node.children:
            low, high = (tables[child][0] for child in node.children)
            costs, below = (
                np.append(costs, np.full(len(low) + len(high) - 1, np.inf)),
                np.zeros(len(low) + len(high), int),
            )
            for k, cost in enumerate(low):
                better = k + 1 + np.flatnonzero(cost + high < costs[k + 1 : k + 1 + len(high)])
                costs[better], below[better] = cost + high[better - k - 1], k
        tables[node] = costs, below
    cuts = int(tables[root][0][:max_parts].argmin())
    waiting = [(root, cuts)]
    for node, extra in waiting:
        if extra and node.children:
            below_extra = int(tables[node][1][extra])
            waiting += [(node.children[0], below_extra), (node.children[1], extra - 1 - below_extra)]
        else:
            node.plane = node.children = None
    return float(tables[root][0][cuts]), cuts + 1
