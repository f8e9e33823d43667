"""Triangles and nodes in their own orthonormal frames, for distance queries.

In its own frame a sliver is as easy as any triangle. An oriented bounding box that lies flat on the surface
(Gottschalk, Lin and Manocha 1996) bounds distance far more tightly than an axis-aligned one,
so a query far from the mesh opens few nodes.

Each takes three rows: (u, u·origin), (v, v·origin) and (n·origin, three lengths), where n = u × v.
"""

import warp as wp

from warpvdb._bvh.layout import corners_of, fetch, in_round, part_at, with_w, xyz
from warpvdb._bvh.tree import Tree
from warpvdb._mesh.closest_point import longest_side_first, perpendicular, triangle_axes
from warpvdb._runtime.lanes import greater, lesser
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)

_MARGIN = wp.constant(1.5e-7)  # the rounding of one fit
_TINY = wp.constant(1e-30)


@wp.kernel
def _frame_triangles(first: int, corners: wp.array[wp.vec4], frames: wp.array[wp.vec4]) -> None:
    """The origin is a corner. The lengths are the base along u, and the apex along u and v."""
    triangle = first + wp.tid()
    p, q, r = corners_of(corners, triangle)
    a, b, c, _turn = longest_side_first(wp.vec3d(p), wp.vec3d(q), wp.vec3d(r))
    along, across = triangle_axes(b - a, c - a)
    u = wp.vec3(along)
    v = wp.vec3(across)
    # Offsets are measured along the rounded axes that the queries will use.
    origin = wp.vec3(wp.mat33d(wp.matrix_from_rows(u, v, wp.cross(u, v))) * a)
    apex_x = float(wp.dot(c - a, along))
    apex_y = wp.max(float(wp.dot(c - a, across)), 0.0)
    frames[3 * triangle] = with_w(u, origin[0])
    frames[3 * triangle + 1] = with_w(v, origin[1])
    frames[3 * triangle + 2] = wp.vec4(origin[2], float(wp.length(b - a)), apex_x, apex_y)


@wp.func
def _in_frame(frames: wp.array[wp.vec4], item: int, point: wp.vec3) -> tuple[wp.vec3, wp.vec3]:
    u = fetch(frames, 3 * item)
    v = fetch(frames, 3 * item + 1)
    rest = fetch(frames, 3 * item + 2)
    x = wp.dot(xyz(u), point)
    y = wp.dot(xyz(v), point)
    z = wp.dot(wp.cross(xyz(u), xyz(v)), point)
    return wp.vec3(x - u[3], y - v[3], z - rest[0]), wp.vec3(rest[1], rest[2], rest[3])


@wp.func
def _off_triangle(at: wp.vec3, lengths: wp.vec3) -> wp.vec3:
    """In a triangle's frame, the way to a point from the one that `closest_weights` finds. It has no branch."""
    above = at[1] > 0.0
    mirrored = above and at[0] > lengths[1]
    x = wp.where(mirrored, lengths[0] - at[0], at[0])
    y = at[1]
    side_x = wp.where(above, wp.where(mirrored, lengths[0] - lengths[1], lengths[1]), lengths[0])
    side_y = wp.where(above, lengths[2], 0.0)
    share = lesser(greater((x * side_x + y * side_y) / (side_x * side_x + side_y * side_y + _TINY), 0.0), 1.0)
    dx = wp.where(mirrored, share * side_x - x, x - share * side_x)
    inside = above and y <= side_y and y * side_x < x * side_y
    return wp.vec3(wp.where(inside, 0.0, dx), wp.where(inside, 0.0, y - share * side_y), at[2])


@wp.func
def triangle_distance_sq(frames: wp.array[wp.vec4], triangle: int, point: wp.vec3) -> float:
    at, lengths = _in_frame(frames, triangle, point)
    return wp.length_sq(_off_triangle(at, lengths))


@wp.func
def step_to_triangle(frames: wp.array[wp.vec4], triangle: int, point: wp.vec3) -> wp.vec3:
    """From a point to the nearest one of a triangle."""
    at, lengths = _in_frame(frames, triangle, point)
    off = _off_triangle(at, lengths)
    u = xyz(fetch(frames, 3 * triangle))
    v = xyz(fetch(frames, 3 * triangle + 1))
    return -(u * off[0] + v * off[1] + wp.cross(u, v) * off[2])


@wp.func
def crossing_share(frames: wp.array[wp.vec4], triangle: int, start: wp.vec3, step: wp.vec3, slack: float) -> float:
    """How far along a step it passes within `slack` of a triangle, from 0 to 1; else infinity, as when it grazes."""
    at, lengths = _in_frame(frames, triangle, start)
    u = xyz(fetch(frames, 3 * triangle))
    v = xyz(fetch(frames, 3 * triangle + 1))
    way = wp.vec3(wp.dot(u, step), wp.dot(v, step), wp.dot(wp.cross(u, v), step))
    if at[2] * (at[2] + way[2]) > 0.0 or wp.abs(way[2]) < 4.0 * slack or lengths[2] == 0.0:
        return wp.inf
    share = -at[2] / way[2]
    return wp.where(wp.length_sq(_off_triangle(at + way * share, lengths)) < slack * slack, share, wp.inf)


@wp.func
def box_distance_sq(boxes: wp.array[wp.vec4], node: int, point: wp.vec3) -> tuple[float, float]:
    """To a node's oriented box, and to its middle."""
    at, half = _in_frame(boxes, node, point)
    x = wp.abs(at[0]) - half[0]
    y = wp.abs(at[1]) - half[1]
    z = wp.abs(at[2]) - half[2]
    return wp.length_sq(wp.vec3(greater(x, 0.0), greater(y, 0.0), greater(z, 0.0))), wp.length_sq(at)


@wp.func
def _read_box(boxes: wp.array[wp.vec4], node: int) -> tuple[wp.mat33, wp.vec3, wp.vec3]:
    """Its axes as rows, its middle, and half its sides."""
    u = boxes[3 * node]
    v = boxes[3 * node + 1]
    rest = boxes[3 * node + 2]
    axes = wp.matrix_from_rows(xyz(u), xyz(v), wp.cross(xyz(u), xyz(v)))
    # Float32 axes are not quite orthonormal, and one step of refinement makes up for it.
    offsets = wp.vec3(u[3], v[3], rest[0])
    middle = offsets * axes
    return axes, middle + (offsets - axes * middle) * axes, wp.vec3(rest[1], rest[2], rest[3])


@wp.func
def _add_unsigned(total: wp.vec3, normal: wp.vec3) -> wp.vec3:
    return total + wp.where(wp.dot(total, normal) < 0.0, -normal, normal)


@wp.func
def _choose_axes(normal: wp.vec3, spread: wp.mat33) -> wp.mat33:
    """Rows u, v and n: u is the direction of the widest spread at right angles to the normal."""
    n = wp.vec3(0.0, 0.0, 1.0)
    largest = wp.max(wp.abs(normal))
    if largest > _TINY:
        n = wp.normalize(normal / largest)
    s = perpendicular(n)
    t = wp.cross(n, s)
    angle = 0.5 * wp.atan2(2.0 * wp.dot(s, spread * t), wp.dot(s, spread * s) - wp.dot(t, spread * t))
    u = wp.normalize(wp.cos(angle) * s + wp.sin(angle) * t)
    v = wp.normalize(wp.cross(n, u))
    return wp.matrix_from_rows(u, v, wp.cross(u, v))


@wp.func
def _around_triangles(corners: wp.array[wp.vec4], span: wp.vec2i) -> tuple[wp.mat33, wp.vec3, wp.vec3]:
    anchor = xyz(corners[3 * span[0]])
    normal = wp.vec3()
    total = wp.vec3()
    spread = wp.mat33()
    for triangle in range(span[0], span[1]):
        a, b, c = corners_of(corners, triangle)
        normal = _add_unsigned(normal, wp.cross(b - a, c - a))
        p = a - anchor
        q = b - anchor
        r = c - anchor
        total += p + q + r
        spread += wp.outer(p, p) + wp.outer(q, q) + wp.outer(r, r)
    axes = _choose_axes(normal, spread - wp.outer(total, total) / float(3 * (span[1] - span[0])))
    low = wp.vec3(wp.inf)
    high = wp.vec3(-wp.inf)
    for corner in range(3 * span[0], 3 * span[1]):
        at = axes * xyz(fetch(corners, corner))
        low = wp.min(low, at)
        high = wp.max(high, at)
    return axes, low, high


@wp.func
def _around_parts(
    links: wp.array[int], ranges: wp.array[wp.vec2i], boxes: wp.array[wp.vec4], node: int, done: int
) -> tuple[wp.mat33, wp.vec3, wp.vec3]:
    span = ranges[node]
    normal = wp.vec3()
    mean = wp.vec3()
    spread = wp.mat33()
    count = float(0.0)
    triangle = span[0]
    while triangle < span[1]:
        part = part_at(links, ranges, node, triangle, done)
        own, middle, half = _read_box(boxes, part)
        normal = _add_unsigned(normal, own[2] * (half[0] * half[1]))
        count += 1.0
        step = middle - mean
        mean += step / count
        spread += wp.outer(step, middle - mean) + wp.outer(own[0], own[0]) * (half[0] * half[0] / 3.0)
        triangle = ranges[part][1]
    axes = _choose_axes(normal, spread)
    low = wp.vec3(wp.inf)
    high = wp.vec3(-wp.inf)
    triangle = span[0]
    while triangle < span[1]:
        part = part_at(links, ranges, node, triangle, done)
        own, middle, half = _read_box(boxes, part)
        reach = wp.abs(axes * own[0]) * half[0] + wp.abs(axes * own[1]) * half[1] + wp.abs(axes * own[2]) * half[2]
        low = wp.min(low, axes * middle - reach)
        high = wp.max(high, axes * middle + reach)
        triangle = ranges[part][1]
    return axes, low, high


@wp.kernel
def _fit_oriented_boxes(
    first: int,
    links: wp.array[int],
    ranges: wp.array[wp.vec2i],
    done: int,
    most: int,
    corners: wp.array[wp.vec4],
    boxes: wp.array[wp.vec4],
) -> None:
    """The origin is the box's middle, and the lengths are half its sides."""
    node = first + wp.tid()
    if not in_round(ranges[node], done, most):
        return
    axes = wp.mat33()
    low = wp.vec3()
    high = wp.vec3()
    if done == 0:
        axes, low, high = _around_triangles(corners, ranges[node])
    else:
        axes, low, high = _around_parts(links, ranges, boxes, node, done)
    middle = 0.5 * (low + high)
    half = 0.5 * (high - low) + wp.vec3(_MARGIN)
    boxes[3 * node] = with_w(axes[0], middle[0])
    boxes[3 * node + 1] = with_w(axes[1], middle[1])
    boxes[3 * node + 2] = wp.vec4(middle[2], half[0], half[1], half[2])


def frame_triangles(corners: wp.array) -> wp.array:
    frames = empty(corners.shape[0], wp.vec4, corners.device)
    launch(_frame_triangles, corners.shape[0] // 3, corners.device, corners, frames, grain=2048)
    return frames


def fit_oriented_boxes(tree: Tree, corners: wp.array) -> wp.array:
    boxes = empty(3 * tree.links.shape[0], wp.vec4, corners.device)
    tree.fit(_fit_oriented_boxes, corners, boxes)
    return boxes
