"""For each sample near a marching surface, its nearest vertex, by a distance transform on the lattice.

A squared distance is a sum over the axes, so its minimum can be taken one axis at a time (Saito and Toriwaki 1994). A
vertex lies on a lattice edge: it is off the lattice along that edge's axis alone, and that axis goes first.

A sample's candidate is one int32, so that the least one is the nearest. From the top it holds the squared distance,
the edge's axis, and the steps from the sample to the edge's lower end along x, y and z.
"""

import math

import numpy as np
import warp as wp

from warpvdb._grid.keys import leaf_of
from warpvdb._grid.leaves import LeafView, Leaves, find_leaf, neighbor_table
from warpvdb._runtime.atomics import min_int32
from warpvdb._runtime.indexing import at, set_at
from warpvdb._runtime.lanes import WITH_LANES, IntLanes
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty, full, reinterpreted, upload_int32
from warpvdb._surface.marching import Contour, edge_start

wp.set_module_options(WITH_LANES)

LONGEST_REACH = 15.0  # voxels: a step has five bits
NO_VERTEX = wp.constant(1 << 30)

_NO_STEP = wp.constant(16)
_SQUARE_SHIFT = wp.constant(17)
_SQUARE_UNITS = wp.constant(32)  # to a square voxel


@wp.func
def square_of(candidate: int) -> float:
    """Rounded down, by less than 1/32."""
    return float(candidate >> _SQUARE_SHIFT) / float(_SQUARE_UNITS)


@wp.func
def edge_of(candidate: int, sample: wp.vec3i) -> wp.vec4i:
    steps = wp.vec3i((candidate >> 10) & 31, (candidate >> 5) & 31, candidate & 31)
    start = sample + steps - wp.vec3i(_NO_STEP)
    return wp.vec4i(start[0], start[1], start[2], (candidate >> 15) & 3)


@wp.func
def _leaf_along(neighbors: wp.array2d[int], leaf: int, axis: int, leaves: int) -> int:
    """Up to two leaves along an axis, or -1."""
    slot, found = 13 + wp.where(axis == 0, 9, 5 - 2 * axis) * wp.where(leaves < 0, -1, 1), int(leaf)
    for _hop in range(wp.abs(leaves)):
        if found >= 0:
            found = neighbors[found, slot]
    return found


@wp.kernel
def _offer_vertices(
    first: int,
    edges: wp.array[wp.vec4i],
    vertices: wp.array2d[float],
    axis: int,
    reach: int,
    leaves: LeafView,
    neighbors: wp.array2d[int],
    candidates: wp.array[int],
) -> None:
    """Each vertex on an edge along `axis` goes to the samples of its lattice line."""
    v = first + wp.tid()
    if edges[v][3] != axis:
        return
    start, stride = edge_start(edges[v]), 64 >> (3 * axis)
    home, along, share = find_leaf(leaves, 0, leaf_of(start)), start[axis] & 7, vertices[v, axis] - float(start[axis])
    line = 64 * (start[0] & 7) + 8 * (start[1] & 7) + (start[2] & 7) - along * stride
    for hop in range((along - reach) >> 3, ((along + reach + 1) >> 3) + 1):
        leaf = _leaf_along(neighbors, home, axis, hop)
        if leaf >= 0:
            for step in range(wp.max(8 * hop - along, -reach), wp.min(8 * hop + 8 - along, reach + 2)):
                square = int((float(step) - share) * (float(step) - share) * float(_SQUARE_UNITS))
                offer = (square << _SQUARE_SHIFT) | (axis << 15) | ((_NO_STEP - step) << (10 - 5 * axis))
                min_int32(candidates, 512 * leaf + line + ((along + step) & 7) * stride, offer)


@wp.kernel
def _spread_along(
    first: int,
    axis: int,
    costs: wp.array[IntLanes],
    neighbors: wp.array2d[int],
    candidates: wp.array[int],
    merge: bool,
    spread: wp.array[int],
) -> None:
    """A thread takes a leaf's eight samples on one line. With `merge`, what `spread` holds takes part.

    For each place on the line that is within reach, `costs` has what the way from there adds for each of the eight.
    """
    i, stride, reach = first + wp.tid(), 64 >> (3 * axis), costs.shape[0] // 2 - 4
    line = (((i & 63) & -stride) << 3) | (i & (stride - 1))
    own, best = 512 * (i >> 6) + line, IntLanes(NO_VERTEX)
    if merge:
        for lane in range(8):
            best[lane] = at(spread, own + lane * stride)
    for hop in range(-reach >> 3, ((reach + 7) >> 3) + 1):
        leaf = _leaf_along(neighbors, i >> 6, axis, hop)
        if leaf >= 0:
            for place in range(wp.max(8 * hop, -reach), wp.min(8 * hop + 8, reach + 8)):
                candidate = at(candidates, 512 * leaf + line + (place & 7) * stride)
                if candidate < NO_VERTEX:
                    added = costs[reach + place]
                    for lane in range(8):
                        best[lane] = wp.min(best[lane], candidate + added[lane])
    for lane in range(8):
        set_at(spread, own + lane * stride, best[lane])


def _costs(axis: int, reach: int, device: wp.Device) -> wp.array:
    steps = np.arange(-reach, reach + 8)[:, None] - np.arange(8)
    costs = (steps**2 * _SQUARE_UNITS << _SQUARE_SHIFT) + ((steps + _NO_STEP) << 10 - 5 * axis)
    return reinterpreted(upload_int32(np.where(abs(steps) <= reach, costs, NO_VERTEX), device), IntLanes)


def nearest_vertices(contour: Contour, leaves: Leaves, reach: float) -> wp.array:
    """(512 L,) candidates for every sample of these leaves, right where a vertex is within `reach`.

    The contour is in voxel units and has its edges. The leaves must hold all samples within `reach` of it.
    """
    device, neighbors, steps = leaves.device, neighbor_table(leaves.keys, leaves.starts), math.floor(reach)
    samples = 512 * leaves.count

    def offered(axis: int) -> wp.array:
        candidates = full(samples, NO_VERTEX, wp.int32, device)
        inputs = contour.edges, contour.vertices, axis, steps, leaves.view, neighbors
        launch(_offer_vertices, contour.vertices.shape[0], device, *inputs, candidates, grain=1024)
        return candidates

    def spread(candidates: wp.array, axis: int, into: wp.array | None = None) -> wp.array:
        out = empty(samples, wp.int32, device) if into is None else into
        inputs = axis, _costs(axis, steps, device), neighbors, candidates, into is not None
        launch(_spread_along, samples // 8, device, *inputs, out, grain=2048)
        return out

    # The vertices on edges along x and along z share their last pass.
    nearest = spread(spread(offered(0), 2, spread(offered(2), 0)), 1)
    return spread(spread(offered(1), 0), 2, nearest)
