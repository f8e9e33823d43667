"""For each marching cubes vertex, the true crossing on its edge and the tangent plane there.

They come from the input's triangles where those are at hand, and else from the flat cells near the vertex: on a
crease, a cell's own values blend two planes, but its neighbours hold each of them pure.
"""

import warp as wp

from warpvdb._grid.keys import leaf_of, neighbor_slot, voxel_at
from warpvdb._grid.leaves import LeafView, Leaves, find_leaf, find_row, first_row, neighbor_table, row_in_leaf
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.records import record
from warpvdb._surface.marching import edge_start, edge_step

wp.set_module_options(FORWARD_ONLY)

_FLAT = wp.constant(0.02)  # voxels: the most that a flat cell's corner strays from its plane


@record
class Tangent:
    share: float  # along the edge
    normal: wp.vec3  # in voxel units; zero where there is no plane to trust


@wp.func
def _ends(leaves: LeafView, values: wp.array[float], iso: float, edge: wp.vec4i) -> wp.vec2:
    near, far = find_row(leaves, 0, edge_start(edge)), find_row(leaves, 0, edge_start(edge) + edge_step(edge))
    return wp.vec2(values[int(near)] - iso, values[int(far)] - iso)


@wp.func
def _share(ends: wp.vec2) -> float:
    share = ends[0] / (ends[0] - ends[1])
    return wp.where(wp.isnan(share), 0.5, share)


@wp.kernel
def _cast_along_edges(
    first: int,
    leaves: LeafView,
    values: wp.array[float],
    voxel_size: float,
    edges: wp.array[wp.vec4i],
    guide: wp.uint64,
    tangents: wp.array[Tangent],
) -> None:
    v = first + wp.tid()
    ends = _ends(leaves, values, 0.0, edges[v]) / voxel_size
    start, step = wp.vec3(edge_start(edges[v])), wp.vec3(edge_step(edges[v]))
    backward = ends[0] < 0.0  # rays run from the outer end, so that they meet no buried face
    inward = wp.where(backward, -step, step)
    hit = wp.mesh_query_ray(guide, wp.where(backward, start + step, start) - inward * 0.01, inward, 1.02)
    tangent = Tangent(_share(ends), wp.vec3())
    if hit.result:
        slope = wp.dot(hit.normal, inward)
        # An inner end that is deeper than the hit allows lies in a skin, which must stay off its sheet.
        if -wp.min(ends) < 1.3 - hit.t:
            tangent = Tangent(wp.where(backward, 1.01 - hit.t, hit.t - 0.01), hit.normal * -wp.sign(slope))
    tangents[v] = tangent


def tangents_from_triangles(
    leaves: Leaves, values: wp.array, voxel_size: float, edges: wp.array, guide: wp.Mesh
) -> wp.array:
    """`guide` is in the grid's voxel units, and `values` are distances to it."""
    tangents = empty(edges.size, Tangent, edges.device)
    inputs = leaves.view, values, voxel_size, edges, guide.id
    launch(_cast_along_edges, edges.size, edges.device, *inputs, tangents, grain=256)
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
    i = first + wp.tid()
    row = int(first_row(leaves, i >> 3, i & 7))
    left = leaves.masks[i]
    while left != NO_BITS:
        cell = voxel_at(leaves.keys[i >> 3], i & 7, lowest_bit(left))
        mean, slope, twist = float(0.0), wp.vec3(), wp.vec4()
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
    leaves: LeafView,
    neighbors: wp.array2d[int],
    values: wp.array[float],
    iso: float,
    planes: wp.array[_Plane],
    edges: wp.array[wp.vec4i],
    tangents: wp.array[Tangent],
) -> None:
    """Of the flat cells nearby whose planes cross the edge, the one that agrees best with its two values."""
    v = first + wp.tid()
    start, step = edge_start(edges[v]), wp.vec3(edge_step(edges[v]))
    leaf = find_leaf(leaves, 0, leaf_of(start))
    guess = _share(_ends(leaves, values, iso, edges[v]))
    tangent = Tangent(guess, wp.vec3())
    best = float(1.0e9)
    reach = int(1)
    while reach <= 3 and best > 0.02:
        side = 2 * reach + 1
        for k in range(side * side * side):
            offset = wp.vec3i(k // (side * side), (k // side) % side, k % side) - wp.vec3i(reach)
            at = _row_near(leaves, neighbors, leaf, start, start + offset)
            if at >= 0:
                plane = planes[at]
                center = wp.vec3(offset) + wp.vec3(0.5)
                share = (wp.dot(plane.normal, center) - plane.height) / wp.dot(plane.normal, step)
                doubt = wp.abs(share - guess) * wp.abs(wp.dot(plane.normal, step))
                doubt += 4.0 * plane.error * (1.0 + wp.length_sq(center)) + 0.002 * wp.length_sq(center)
                if plane.error < _FLAT and share > -0.05 and share < 1.05 and doubt < best:
                    best = doubt
                    tangent = Tangent(wp.where(wp.abs(share - guess) < 0.01, guess, share), plane.normal)
        reach += 2
    tangents[v] = tangent


def tangents_from_values(leaves: Leaves, values: wp.array, iso: float, edges: wp.array) -> wp.array:
    device, neighbors = edges.device, neighbor_table(leaves.keys, leaves.starts)
    planes, tangents = empty(leaves.num_voxels, _Plane, device), empty(edges.size, Tangent, device)
    launch(_fit_planes, 8 * leaves.count, device, leaves.view, neighbors, values, iso, planes, grain=128)
    launch(_choose_planes, edges.size, device, leaves.view, neighbors, values, iso, planes, edges, tangents, grain=256)
    return tangents
