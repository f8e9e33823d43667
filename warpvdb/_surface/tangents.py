"""Moves each marching cubes vertex to the true crossing on its edge, and finds the tangent plane there.

They come from the input's triangles where those are at hand, and else from the flat cells near the vertex: on a
crease, a cell's own values blend two planes, but its neighbours hold each of them pure.
"""

import warp as wp

from warpvdb._bvh.joining import Joined, JoinedView, mesh_of_vertex, origin_of, unit_of
from warpvdb._grid.keys import leaf_of, neighbor_slot, voxel_at
from warpvdb._grid.leaves import LeafView, Leaves, find_leaf, first_row, neighbor_table, row_in_leaf
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.records import record
from warpvdb._surface.guide import Guide, first_hit, normal_of
from warpvdb._surface.marching import edge_margin, edge_start, edge_step
from warpvdb._surface.samples import Samples, edge_of, end_values

wp.set_module_options(FORWARD_ONLY)

_FLAT = wp.constant(0.02)  # voxels: the most that a flat cell's corner strays from its plane
# From a lattice edge's ends. With the first no face is a sliver, and with the second none of its parts is either.
_MARGIN = wp.constant(0.005)
_SAFE_MARGIN = wp.constant(0.1)


@record
class Tangent:
    safe: wp.vec3d  # a place for the vertex that is clear of its edge's ends
    normal: wp.vec3  # in voxel units; zero where there is no plane to trust
    triangle: int  # the guide's, or -1


@wp.func
def _share(ends: wp.vec2) -> float:
    share = ends[0] / (ends[0] - ends[1])
    return wp.where(share != share, 0.5, share)


@wp.func
def _point_on(edge: wp.vec4i, share: float, margin: float) -> wp.vec3d:
    return wp.vec3d(edge_start(edge)) + wp.vec3d(wp.vec3(edge_step(edge)) * wp.clamp(share, margin, 1.0 - margin))


@wp.func
def _place(joined: JoinedView, mesh: int, vertex: int, edge: wp.vec4i, share: float) -> wp.vec3d:
    """Moves a vertex along its edge, which makes no fault. Gives its safe place."""
    from_zero = wp.cw_div(origin_of(joined, mesh), unit_of(joined, mesh)) + wp.vec3d(edge_start(edge))
    margin = edge_margin(float(wp.max(wp.abs(from_zero))) + 1.0, joined.narrow)
    joined.points[vertex] = _point_on(edge, share, wp.max(margin, _MARGIN))
    return _point_on(edge, share, _SAFE_MARGIN)


@wp.kernel
def _cast_along_edges(
    first: int, joined: JoinedView, samples: Samples, guide: Guide, zone: wp.array[int], tangents: wp.array[Tangent]
) -> None:
    """A thread takes one vertex. Its ray runs from the edge's outer end, so that it meets no buried face."""
    vertex = first + wp.tid()
    mesh = mesh_of_vertex(joined, vertex)
    edge = edge_of(samples, mesh, vertex)
    start = wp.vec3(edge_start(edge))
    step = wp.vec3(edge_step(edge))
    if is_given(zone):
        if zone[vertex] == 0:
            marched = wp.dot(wp.vec3(joined.points[vertex] - wp.vec3d(start)), step)
            tangents[vertex] = Tangent(_point_on(edge, marched, _SAFE_MARGIN), wp.vec3(), -1)
            return
    ends = end_values(samples, mesh, edge) / float(unit_of(joined, mesh)[0])
    backward = ends[0] < 0.0
    inward = wp.where(backward, -step, step)
    hit = first_hit(guide, mesh, wp.where(backward, start + step, start) - inward * 0.01, inward, 1.02)
    share = _share(ends)
    normal = wp.vec3()
    # An inner end that is deeper than the hit allows lies in a skin, which must stay off its sheet.
    if hit.triangle >= 0 and -wp.min(ends) < 1.3 - hit.distance:
        share = wp.where(backward, 1.01 - hit.distance, hit.distance - 0.01)
        normal = normal_of(guide, hit.triangle)
        normal *= -wp.sign(wp.dot(normal, inward))
    tangents[vertex] = Tangent(_place(joined, mesh, vertex, edge, share), normal, hit.triangle)


def tangents_from_triangles(joined: Joined, samples: Samples, guide: Guide, zone: wp.array | None) -> wp.array:
    """The values are distances to the guide. Given a `zone`, vertices that are 0 there stay, and get no plane."""
    tangents = empty(joined.points.size, Tangent, joined.device)
    launch(_cast_along_edges, tangents.size, joined.device, joined.view, samples, guide, zone, tangents, grain=512)
    return tangents


@wp.struct
class _Plane:
    normal: wp.vec3
    height: float  # of the cell's centre above it
    error: float


@wp.func
def _row_near(leaves: LeafView, neighbors: wp.array2d[int], leaf: int, home: wp.vec3i, ijk: wp.vec3i) -> int:
    step = leaf_of(ijk) - leaf_of(home)
    return int(row_in_leaf(leaves, neighbors[leaf, neighbor_slot(step[0], step[1], step[2])], ijk))


@wp.kernel
def _fit_planes(
    first: int,
    leaves: LeafView,
    neighbors: wp.array2d[int],
    values: wp.array[float],
    iso: float,
    planes: wp.array[_Plane],
) -> None:
    """A thread fits a plane to each cell of one word."""
    i = first + wp.tid()
    row = int(first_row(leaves, i >> 3, i & 7))
    left = leaves.masks[i]
    while left != NO_BITS:
        cell = voxel_at(leaves.keys[i >> 3], i & 7, lowest_bit(left))
        mean = float(0.0)
        slope = wp.vec3()
        twist = wp.vec4()
        corner = int(0)
        while corner < 8:
            offset = wp.vec3i(corner >> 2, (corner >> 1) & 1, corner & 1)
            at = _row_near(leaves, neighbors, i >> 3, cell, cell + offset)
            if at < 0:
                break
            value = (values[at] - iso) * 0.125
            way = wp.vec3(offset) * 2.0 - wp.vec3(1.0)
            mean += value
            slope += way * (2.0 * value)
            twist += wp.vec4(way[0] * way[1], way[1] * way[2], way[2] * way[0], way[0] * way[1] * way[2]) * value
            corner += 1
        steepness = wp.length(slope)
        plane = _Plane()
        plane.error = 1.0e9
        if corner == 8 and steepness > 0.0:
            plane.normal = slope / steepness
            plane.height = mean / steepness
            plane.error = wp.dot(wp.abs(twist), wp.vec4(1.0)) / steepness
        planes[row] = plane
        row += 1
        left &= left - ONE_BIT


@wp.kernel
def _choose_planes(
    first: int,
    joined: JoinedView,
    samples: Samples,
    neighbors: wp.array2d[int],
    planes: wp.array[_Plane],
    tangents: wp.array[Tangent],
) -> None:
    """A thread takes one vertex. Of the flat cells nearby whose planes cross its edge, it takes the likeliest."""
    vertex = first + wp.tid()
    mesh = mesh_of_vertex(joined, vertex)
    edge = edge_of(samples, mesh, vertex)
    start = edge_start(edge)
    step = wp.vec3(edge_step(edge))
    leaf = find_leaf(samples.leaves, samples.sources[mesh, 0], leaf_of(start))
    guess = _share(end_values(samples, mesh, edge))
    chosen = float(guess)
    normal = wp.vec3()
    best = float(1.0e9)
    reach = int(1)
    while reach <= 3 and best > 0.02:
        side = 2 * reach + 1
        for k in range(side * side * side):
            offset = wp.vec3i(k // (side * side), (k // side) % side, k % side) - wp.vec3i(reach)
            at = _row_near(samples.leaves, neighbors, leaf, start, start + offset)
            if at >= 0:
                plane = planes[at]
                center = wp.vec3(offset) + wp.vec3(0.5)
                share = (wp.dot(plane.normal, center) - plane.height) / wp.dot(plane.normal, step)
                doubt = wp.abs(share - guess) * wp.abs(wp.dot(plane.normal, step))
                doubt += 4.0 * plane.error * (1.0 + wp.length_sq(center)) + 0.002 * wp.length_sq(center)
                if plane.error < _FLAT and share > -0.05 and share < 1.05 and doubt < best:
                    best = doubt
                    chosen = wp.where(wp.abs(share - guess) < 0.01, guess, share)
                    normal = plane.normal
        reach += 2
    tangents[vertex] = Tangent(_place(joined, mesh, vertex, edge, chosen), normal, -1)


def tangents_from_values(joined: Joined, samples: Samples, leaves: Leaves) -> wp.array:
    device = joined.device
    neighbors = neighbor_table(leaves.keys, leaves.starts)
    planes = empty(leaves.num_voxels, _Plane, device)
    tangents = empty(joined.points.size, Tangent, device)
    launch(
        _fit_planes, 8 * leaves.count, device, leaves.view, neighbors, samples.values, samples.iso, planes, grain=128
    )
    launch(_choose_planes, tangents.size, device, joined.view, samples, neighbors, planes, tangents, grain=256)
    return tangents
