"""The samples' winding number, which tells the inside, and the local fit that places the surface among them.

The tree is an octree over the samples' Morton order, listed depth first: a walk goes on to the next node, or skips the
subtree. From far away a node acts as one dipole.
"""

import math
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._runtime.lanes import WITH_LANES, Lanes, greater, quick_sqrt
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.ordering import to_offsets
from warpvdb._sensors.points.merging import cell_key
from warpvdb._sensors.points.samples import Samples

wp.set_module_options(WITH_LANES)

_FINEST = wp.constant(2)  # the lowest nodes are 2² of the samples' cells wide
_LEAST_REACH = wp.constant(1.75)  # voxels: to all corners of the sample's cell
_FAR = wp.constant(1.7)  # radii, from which a node is one dipole
_FAINT = wp.constant(0.004)  # the weight at which a fit counts as much as the guess that it replaces; a surface has 1


@wp.struct
class Node:
    """In voxels."""

    center: wp.vec3
    cover: float  # every sample's reach ends within this distance of the centre
    reach: float  # a sample's part in the fit ends there; above the samples, the largest
    after: int  # the node that follows the subtree
    level: int  # 0 for a sample
    radius: float
    dipole: wp.vec3  # the sum of area times normal
    area: float


@wp.kernel
def _count_nodes(first: int, samples: Samples, levels: int, starts: wp.array[int]) -> None:
    """A sample comes after the nodes whose first sample it is."""
    i = first + wp.tid()
    opened = int(levels)
    if i > 0:
        key, before = cell_key(samples.points[i], samples.cell), cell_key(samples.points[i - 1], samples.cell)
        changed = (key ^ before) >> wp.int64(3 * _FINEST)
        opened = int(0)
        while opened < levels and changed != wp.int64(0):
            changed = changed >> wp.int64(3)
            opened += 1
    starts[i] = opened + 1


@wp.kernel
def _place_samples(
    first: int, samples: Samples, scale: float, shift: wp.vec3, starts: wp.array[int], nodes: wp.array[Node]
) -> None:
    i = first + wp.tid()
    node, own = Node(), starts[i + 1] - 1
    node.center = samples.points[i] * scale + shift
    node.area = samples.areas[i] * scale * scale
    node.dipole = samples.normals[i] * node.area
    node.reach = wp.where(node.area > 0.0, wp.max(1.15 * samples.radii[i] * scale, _LEAST_REACH), 0.0)
    node.cover = node.reach
    node.after = own + 1
    for level in range(starts[i + 1] - starts[i]):
        node.level = level
        nodes[own - level] = node


@wp.kernel
def _gather(first: int, starts: wp.array[int], level: int, nodes: wp.array[Node]) -> None:
    i = first + wp.tid()
    index = starts[i + 1] - 1 - level
    if index < starts[i]:
        return
    area, center, dipole, end = float(0.0), wp.vec3(), wp.vec3(), index + 1
    while end < nodes.shape[0] and nodes[end].level < level:
        area += nodes[end].area
        center += nodes[end].area * nodes[end].center
        dipole += nodes[end].dipole
        end = nodes[end].after
    center = center / wp.max(area, 1.0e-30)
    radius, reach, cover, child = float(0.0), float(0.0), float(0.0), index + 1
    while child < end:
        if nodes[child].area > 0.0:
            away = wp.length(nodes[child].center - center)
            radius = wp.max(radius, away + nodes[child].radius)
            cover = wp.max(cover, away + nodes[child].cover)
            reach = wp.max(reach, nodes[child].reach)
        child = nodes[child].after
    nodes[index].center = center
    nodes[index].cover = cover
    nodes[index].reach = reach
    nodes[index].after = end
    nodes[index].radius = radius
    nodes[index].dipole = dipole
    nodes[index].area = area


class Tree(NamedTuple):
    nodes: wp.array
    starts: wp.array  # sample i is the node before starts[i + 1]


def build_tree(samples: Samples, side: float, scale: float, shift: np.ndarray) -> Tree:
    """A sample at p stands at `scale * p + shift` in voxels. `side` is the cloud's longest."""
    count, device = samples.points.size, samples.points.device
    levels, starts = max(int(math.log2(side / samples.cell)) - _FINEST, 1), empty(count + 1, wp.int32, device)
    launch(_count_nodes, count, device, samples, levels, starts)
    nodes = empty(to_offsets(starts), Node, device)
    launch(_place_samples, count, device, samples, scale, tuple(shift.tolist()), starts, nodes)
    for level in range(1, levels + 1):
        launch(_gather, count, device, starts, level, nodes)
    return Tree(nodes, starts)


@wp.func
def lane_step(lane: int) -> wp.vec3i:
    return wp.vec3i(lane >> 2, (lane >> 1) & 1, lane & 1)


@wp.func
def _corners(middle: wp.vec3, spacing: float) -> tuple[Lanes, Lanes, Lanes]:
    x, y, z = Lanes(), Lanes(), Lanes()
    for lane in range(8):
        x[lane] = middle[0] + (float(lane >> 2) - 0.5) * spacing
        y[lane] = middle[1] + (float((lane >> 1) & 1) - 0.5) * spacing
        z[lane] = middle[2] + (float(lane & 1) - 0.5) * spacing
    return x, y, z


@wp.func
def winding_numbers(nodes: wp.array[Node], middle: wp.vec3, spacing: float) -> Lanes:
    """At the corners of a cube. Each dipole is blurred over its own area, so that it has no pole."""
    x, y, z = _corners(middle, spacing)
    winding, index = Lanes(), int(0)
    while index < nodes.shape[0]:
        node = nodes[index]
        square, near = wp.length_sq(node.center - middle), _FAR * node.radius + 0.87 * spacing
        if node.radius > 0.8 * spacing and square < near * near:
            index += 1
        else:
            dipole, center = node.dipole * (0.25 / math.pi), node.center
            blur = wp.where(node.radius == 0.0 or square < near * near, 0.1 * node.area, 0.0) + 0.02 * spacing * spacing
            for lane in range(8):
                a, b, c = center[0] - x[lane], center[1] - y[lane], center[2] - z[lane]
                soft = a * a + b * b + c * c + blur
                along = a * dipole[0] + b * dipole[1] + c * dipole[2]
                winding[lane] = winding[lane] + along / (soft * quick_sqrt(soft))
            index = node.after
    return winding


@wp.func
def _reaches_cube(node: Node, middle: wp.vec3, half: float, least_reach: float) -> bool:
    """For a sample, only the cube's corners count."""
    gap = wp.abs(node.center - middle) - wp.vec3(half)
    if node.level > 0:
        gap = wp.vec3(greater(gap[0], 0.0), greater(gap[1], 0.0), greater(gap[2], 0.0))
    return node.reach > least_reach and wp.length_sq(gap) < node.cover * node.cover


@wp.func
def list_stretches(
    nodes: wp.array[Node], middle: wp.vec3, half: float, least_reach: float, stretches: wp.array[wp.vec2i]
) -> None:
    """The stretches of the tree that reach a cube, so that fits within it need not start at the root.

    An empty one ends the list. If there is too little room, the last takes all the rest.
    """
    count, index = int(0), int(0)
    while index < nodes.shape[0]:
        node = nodes[index]
        if node.level > 0 and not _reaches_cube(node, middle, half, least_reach):
            index = node.after
        elif node.level > 1 and node.radius > 1.2 * half:
            index += 1
        else:
            place = wp.min(count, stretches.shape[0] - 1)
            stretches[place] = wp.vec2i(wp.where(count == place, index, stretches[place][0]), node.after)
            count += 1
            index = node.after
    if count < stretches.shape[0]:
        stretches[count] = wp.vec2i(0)


@wp.func
def fitted(
    nodes: wp.array[Node],
    stretches: wp.array[wp.vec2i],
    middle: wp.vec3,
    spacing: float,
    least_reach: float,
    guesses: Lanes,
) -> Lanes:
    """At the corners of a cube: the signed distance by the samples that reach there, and `guesses` where none does.

    This is an implicit moving least squares fit. The mean height over the samples' planes would swell a convex shape,
    and the height over their mean plane would shrink it by as much, so the two are averaged. In a thin wall the normals
    cancel and only the first counts, which keeps the wall about a voxel thick.
    """
    x, y, z = _corners(middle, spacing)
    weight, heights, nx, ny, nz, dx, dy, dz = Lanes(), Lanes(), Lanes(), Lanes(), Lanes(), Lanes(), Lanes(), Lanes()
    found, index, end, taken = bool(False), stretches[0][0], stretches[0][1], int(1)
    while index < end:
        node = nodes[index]
        reaches = _reaches_cube(node, middle, 0.5 * spacing, least_reach)
        if reaches and node.level > 0:
            index += 1
        else:
            if reaches:
                found = True
                normal, center, inverse = node.dipole / node.area, node.center, 1.0 / (node.reach * node.reach)
                peak = (5.0 / math.pi) * node.area * inverse  # the weights of a flat surface sum to 1 on it
                for lane in range(8):
                    a, b, c = x[lane] - center[0], y[lane] - center[1], z[lane] - center[2]
                    fade = greater(1.0 - (a * a + b * b + c * c) * inverse, 0.0)
                    w = peak * (fade * fade) * (fade * fade)
                    weight[lane] = weight[lane] + w
                    heights[lane] = heights[lane] + w * (a * normal[0] + b * normal[1] + c * normal[2])
                    nx[lane] = nx[lane] + w * normal[0]
                    ny[lane] = ny[lane] + w * normal[1]
                    nz[lane] = nz[lane] + w * normal[2]
                    dx[lane] = dx[lane] + w * a
                    dy[lane] = dy[lane] + w * b
                    dz[lane] = dz[lane] + w * c
            index = node.after
        if index >= end and taken < stretches.shape[0]:
            index, end = stretches[taken][0], stretches[taken][1]
            taken += 1
    if not found:
        return guesses
    values = Lanes()
    for lane in range(8):
        share = 1.0 / greater(weight[lane], 1.0e-12)
        a, b, c = nx[lane] * share, ny[lane] * share, nz[lane] * share
        agreement = a * a + b * b + c * c
        over_mean = quick_sqrt(agreement) * (a * dx[lane] + b * dy[lane] + c * dz[lane])
        height = (heights[lane] + over_mean) / (1.0 + agreement)
        values[lane] = (height + _FAINT * guesses[lane]) / (weight[lane] + _FAINT)
    return values
