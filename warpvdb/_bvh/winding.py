"""Generalized winding numbers of open meshes: far nodes count by two terms of a series (Barill et al. 2018).

A node takes three rows: (centre, radius), (area vector, Qxx) and (Qyy, Qxy, Qxz, Qyz), where Q has no trace.
Seen from an offset -r, its solid angle is about (area·r + r·Qr / |r|²) / |r|³.
"""

import math
from typing import Any

import warp as wp

from warpvdb._bvh.layout import (
    Links,
    corners_of,
    fetch,
    in_round,
    leaf_begin,
    leaf_end,
    link_of,
    part_at,
    with_w,
    xyz,
)
from warpvdb._bvh.probes import Probes
from warpvdb._bvh.tree import Tree
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)

# A node is far from this many of its radii. Only a number near ½ needs a close look to get its side right.
QUICK, CAREFUL = 2.0, 4.0
_CLOSE_LOOK = wp.constant(8.0)
_DOUBT = wp.constant(0.3)  # over the square of the radii, a generous bound on the error
_SPHERE = wp.constant(4 * math.pi)


@wp.func
def _second_term(offset: wp.vec3, area: wp.vec3) -> wp.mat33:
    """What an area vector at `offset` from the centre adds to Q."""
    return wp.dot(offset, area) * wp.identity(3, float) - 1.5 * (wp.outer(offset, area) + wp.outer(area, offset))


@wp.func
def _unpack(one: wp.vec4, two: wp.vec4) -> wp.mat33:
    return wp.mat33(one[3], two[1], two[2], two[1], two[0], two[3], two[2], two[3], -one[3] - two[0])


@wp.kernel
def _fit_series(
    first: int,
    links: wp.array[int],
    ranges: wp.array[wp.vec2i],
    done: int,
    most: int,
    corners: wp.array[wp.vec4],
    boxes: wp.array[wp.vec4],
    series: wp.array[wp.vec4],
) -> None:
    node = first + wp.tid()
    span = ranges[node]
    if not in_round(span, done, most):
        return
    center = 0.5 * (xyz(boxes[2 * node]) + xyz(boxes[2 * node + 1]))
    radius, area, second = float(0.0), wp.vec3(), wp.mat33()
    triangle = span[0]
    while triangle < span[1]:
        offset, own_area = wp.vec3(), wp.vec3()
        if done == 0:
            a, b, c = corners_of(corners, triangle)
            offset = (a + b + c) / 3.0 - center
            own_area = 0.5 * wp.cross(b - a, c - a)
            radius = wp.max(
                radius, wp.max(wp.vec3(wp.length(a - center), wp.length(b - center), wp.length(c - center)))
            )
            triangle += 1
        else:
            part = part_at(links, ranges, node, triangle, done)
            offset = xyz(series[3 * part]) - center
            own_area = xyz(series[3 * part + 1])
            radius = wp.max(radius, wp.length(offset) + series[3 * part][3])
            second += _unpack(series[3 * part + 1], series[3 * part + 2])
            triangle = ranges[part][1]
        area += own_area
        second += _second_term(offset, own_area)
    series[3 * node] = with_w(center, wp.clamp(radius, 1e-6, wp.length(xyz(boxes[2 * node]) - center)))
    series[3 * node + 1] = with_w(area, second[0, 0])
    series[3 * node + 2] = wp.vec4(second[1, 1], second[0, 1], second[0, 2], second[1, 2])


def fit_series(tree: Tree, corners: wp.array, boxes: wp.array) -> wp.array:
    series = empty(3 * tree.links.shape[0], wp.vec4, corners.device)
    tree.fit(_fit_series, corners, boxes, series)
    return series


@wp.func
def _half_angle(a: Any, b: Any, c: Any) -> tuple[float, float, float]:
    """The sine and cosine of half a triangle's solid angle, times one factor, and the size of their terms."""
    la, lb, lc = wp.length(a), wp.length(b), wp.length(c)
    cosine = la * lb * lc + wp.dot(a, b) * lc + wp.dot(b, c) * la + wp.dot(c, a) * lb
    return float(wp.dot(a, wp.cross(b, c))), float(cosine), float(la * lb * lc)


@wp.func
def _solid_angle(corners: wp.array[wp.vec4], triangle: int, point: wp.vec3) -> float:
    a, b, c = corners_of(corners, triangle)
    sine, cosine, size = _half_angle(a - point, b - point, c - point)
    if wp.abs(sine) + wp.abs(cosine) < 1e-3 * size:  # close to an edge or a sliver, the terms cancel
        at = wp.vec3d(point)
        sine, cosine, size = _half_angle(wp.vec3d(a) - at, wp.vec3d(b) - at, wp.vec3d(c) - at)
    return 2.0 * wp.atan2(sine, cosine)


@wp.func_native("#ifdef __CUDA_ARCH__\nreturn rsqrtf(value);\n#else\nreturn 1.0f / __builtin_sqrtf(value);\n#endif\n")
def _inverse_root(value: float) -> float: ...


@wp.kernel
def _sum_angles(
    first: int,
    links: wp.array[int],
    series: wp.array[wp.vec4],
    corners: wp.array[wp.vec4],
    points: wp.array[wp.vec4],
    order: wp.array[int],
    first_look: float,
    turns: wp.array[float],
) -> None:
    query = order[first + wp.tid()]
    probe = fetch(points, query)
    point, radii, total = xyz(probe), first_look, float(0.0)
    waiting, node = Links(), wp.where(probe[3] == 0.0, -1, 0)
    depth = int(0)
    while node >= 0:
        ball = fetch(series, 3 * node)
        offset, link = xyz(ball) - point, int(0)
        if wp.length_sq(offset) > radii * radii * ball[3] * ball[3]:
            one, inverse = fetch(series, 3 * node + 1), _inverse_root(wp.length_sq(offset))
            way = offset * inverse
            second = wp.dot(way, _unpack(one, fetch(series, 3 * node + 2)) * way)
            total += (wp.dot(xyz(one), way) + second * inverse) * inverse * inverse
        else:
            link = link_of(links, node)
        if link < 0:
            for triangle in range(leaf_begin(link), leaf_end(link)):
                total += _solid_angle(corners, triangle, point)

        if link > 0:
            waiting[depth] = link + 1
            depth += 1
            node = link
        elif depth > 0:
            depth -= 1
            node = waiting[depth]
        elif radii < _CLOSE_LOOK and wp.abs(wp.abs(total) / _SPHERE - 0.5) < _DOUBT / (radii * radii):
            radii *= 2.0
            total = 0.0
            node = 0
        else:
            node = -1
    turns[query] = total / _SPHERE


def sum_turns(tree: Tree, series: wp.array, corners: wp.array, probes: Probes, radii: float) -> wp.array:
    turns = empty(probes.size, wp.float32, series.device)
    launch(_sum_angles, probes.size, series.device, tree.links, series, corners, *probes[:2], radii, turns, grain=128)
    return turns
