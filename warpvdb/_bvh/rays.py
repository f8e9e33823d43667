"""The first triangle along each ray. Triangles are sheared so that the ray is the z axis (Woop, Benthin, Wald 2013)."""

from typing import NamedTuple

import warp as wp

from warpvdb._array_pickling import array_tuple
from warpvdb._bvh.layout import DONE, Links, corners_of, fetch, leaf_begin, leaf_end, morton_code, with_w, xyz
from warpvdb._bvh.nearest import Answers, answer, blank_answers
from warpvdb._bvh.piercing import pierce, turned
from warpvdb._bvh.probes import sort_queries
from warpvdb._bvh.tree import Space, Tree
from warpvdb._mesh.closest_point import mix
from warpvdb._mesh.reals import Reals, load_face, load_row, reals, store_row, unit_normal
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._names import public
from warpvdb._runtime.lanes import greater, lesser
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)

_SLACK = wp.constant(1e-5)  # the search reaches a little past `max_distance`, and float64 has the last word
_UNSORTED_ON_GPU = 2**21  # rays; fewer lie too far apart to gain by a sort, while the tree fits the cache
_ORIGIN_BITS = wp.constant(5)
_DIRECTION_BITS = wp.constant(3)  # an axis, in the code that rays are sorted by


@public
@array_tuple
class RayHits(NamedTuple):
    """For each ray, its first hit. A miss has face -1, infinite distance and NaN for the rest."""

    distance: wp.array
    """(...,) in world units, whatever the direction's length."""
    point: wp.array
    """(..., 3)"""
    face: wp.array
    """(...,) int32 rows of the mesh's faces."""
    barycentric: wp.array
    """(..., 3) weights of that face's three vertices."""
    normal: wp.array
    """(..., 3) that face's unit normal, by its winding."""


@wp.struct
class _Given:
    """The caller's rays. An array with one row serves them all: its step is 0."""

    origins: Reals
    directions: Reals
    origin_step: int
    direction_step: int
    max_distance: wp.float64


@wp.func
def _world_ray(given: _Given, ray: int) -> tuple[wp.vec3d, wp.vec3d]:
    """The direction has length 1, or is not finite."""
    direction = load_row(given.directions, ray * given.direction_step)
    direction = direction / wp.max(wp.abs(direction))
    return load_row(given.origins, ray * given.origin_step), direction * (wp.float64(1.0) / wp.length(direction))


@wp.func
def reciprocal(direction: wp.vec3) -> wp.vec3:
    inverse = wp.vec3()
    for axis in range(3):
        inverse[axis] = 1.0 / wp.where(wp.abs(direction[axis]) < 1e-20, 1e-20, direction[axis])
    return inverse


@wp.func
def box_entry(low: wp.vec4, high: wp.vec4, inverse: wp.vec3, shift: wp.vec3, reach: float) -> float:
    """Where a ray enters a box, or infinity."""
    enter = float(0.0)
    leave = reach
    for axis in range(3):
        one = low[axis] * inverse[axis] - shift[axis]
        other = high[axis] * inverse[axis] - shift[axis]
        enter = greater(enter, lesser(one, other))
        leave = lesser(leave, greater(one, other))
    return wp.where(enter <= leave, enter, wp.inf)


@wp.kernel
def _localize(
    first: int,
    given: _Given,
    center: wp.vec3d,
    scale: wp.float64,
    boxes: wp.array[wp.vec4],
    rays: wp.array[wp.vec4],
    codes: wp.array[int],
    order: wp.array[int],
) -> None:
    """A thread takes one ray.

    A ray is (origin, reach) and (direction, 0). One that cannot hit has a negative reach, and sorts first.
    """
    ray = first + wp.tid()
    start, heading = _world_ray(given, ray)
    start = (start - center) * scale
    # A far origin moves up to the mesh in float64, so that float32 is enough for the rest.
    skipped = wp.max(-wp.dot(start, heading) - wp.float64(1.75), wp.float64(0.0))
    origin = wp.vec3(start + skipped * heading)
    direction = wp.vec3(heading)
    reach = float(-1.0)
    code = int(0)
    if wp.isfinite(direction) and wp.isfinite(origin) and wp.max(wp.abs(origin)) < 4.0:
        limit = float(wp.min(given.max_distance * scale - skipped, wp.float64(16.0))) + _SLACK
        inverse = reciprocal(direction)
        enter = box_entry(boxes[0], boxes[1], inverse, wp.cw_mul(origin, inverse), limit)
        if enter <= limit:
            reach = limit
            place = int(morton_code(origin + enter * direction, _ORIGIN_BITS))
            code = (place << (3 * _DIRECTION_BITS)) | int(morton_code(direction, _DIRECTION_BITS))
    rays[2 * ray] = with_w(origin, reach)
    rays[2 * ray + 1] = with_w(direction, 0.0)
    codes[ray] = code
    order[ray] = ray


@wp.func_native("#ifdef __CUDA_ARCH__\nreturn __fmaf_rn(a, b, c);\n#else\nreturn (double)a * b + c;\n#endif\n")
def _multiply_add(a: float, b: float, c: float) -> float:
    """Rounds alike wherever it is inlined, which `a * b + c` need not: a vertex must land in one place."""
    ...


@wp.func
def shear_for(direction: wp.vec3) -> tuple[int, wp.vec3]:
    axis = int(wp.argmax(wp.abs(direction)))
    along = turned(direction, axis)
    return axis, wp.vec3(-along[0], -along[1], 1.0) / along[2]


@wp.func
def _sheared(offset: wp.vec3, axis: int, shear: wp.vec3) -> wp.vec3:
    at = turned(offset, axis)
    return wp.vec3(_multiply_add(shear[0], at[2], at[0]), _multiply_add(shear[1], at[2], at[1]), shear[2] * at[2])


@wp.func
def meet(
    corners: wp.array[wp.vec4], triangle: int, origin: wp.vec3, axis: int, shear: wp.vec3
) -> tuple[float, wp.vec3]:
    """How far along the ray a triangle is, negative if it is not on it, and the weights of the place."""
    p, q, r = corners_of(corners, triangle)
    a = _sheared(p - origin, axis, shear)
    b = _sheared(q - origin, axis, shear)
    c = _sheared(r - origin, axis, shear)
    pierced, weights = pierce(a, b, c)
    return wp.where(pierced, wp.dot(weights, wp.vec3(a[2], b[2], c[2])), -1.0), weights


@wp.func
def first_triangle(
    boxes: wp.array[wp.vec4], corners: wp.array[wp.vec4], root: int, origin: wp.vec3, direction: wp.vec3, reach: float
) -> tuple[int, float]:
    """Below the link `root`: the first stored triangle along a ray, or -1, and its distance. Ties go to the lowest."""
    best = float(reach)
    nearest = int(-1)
    inverse = reciprocal(direction)
    shift = wp.cw_mul(origin, inverse)
    axis, shear = shear_for(direction)
    waiting = Links()
    depth = int(1)  # the bottom of the stack is DONE
    link = int(root)
    while link != DONE:
        while link > 0:
            left = fetch(boxes, 2 * link)
            right = fetch(boxes, 2 * link + 2)
            near = box_entry(left, fetch(boxes, 2 * link + 1), inverse, shift, best)
            far = box_entry(right, fetch(boxes, 2 * link + 3), inverse, shift, best)
            link = wp.cast(wp.where(near <= far, left[3], right[3]), wp.int32)
            if greater(near, far) <= best:
                waiting[depth] = wp.cast(wp.where(near <= far, right[3], left[3]), wp.int32)
                depth += 1
            elif lesser(near, far) > best:
                depth -= 1
                link = waiting[depth]
        if link < 0:
            for triangle in range(leaf_begin(link), leaf_end(link)):
                distance, _weights = meet(corners, triangle, origin, axis, shear)
                if distance >= 0.0 and (distance < best or (distance == best and triangle < nearest)):
                    best = distance
                    nearest = triangle
            depth -= 1
            link = waiting[depth]
    return nearest, best


@wp.kernel
def _trace(
    first: int,
    boxes: wp.array[wp.vec4],
    corners: wp.array[wp.vec4],
    rays: wp.array[wp.vec4],
    order: wp.array[int],
    found: wp.array[int],
) -> None:
    """A thread follows one ray."""
    ray = order[first + wp.tid()]
    start = fetch(rays, 2 * ray)
    root = wp.where(start[3] >= 0.0, wp.cast(fetch(boxes, 0)[3], wp.int32), DONE)
    nearest, _distance = first_triangle(boxes, corners, root, xyz(start), xyz(fetch(rays, 2 * ray + 1)), start[3])
    found[ray] = nearest


@wp.kernel
def _describe(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    order: wp.array[int],
    corners: wp.array[wp.vec4],
    given: _Given,
    rays: wp.array[wp.vec4],
    found: wp.array[int],
    answers: Answers,
    normals: Reals,
) -> None:
    """A thread writes one ray's answer."""
    ray = first + wp.tid()
    face = int(-1)
    distance = wp.float64(wp.inf)
    point = wp.vec3d()
    weights = wp.vec3d()
    normal = wp.vec3d(wp.float64(wp.nan))
    if found[ray] >= 0:
        axis, shear = shear_for(xyz(fetch(rays, 2 * ray + 1)))
        _along, rough = meet(corners, found[ray], xyz(fetch(rays, 2 * ray)), axis, shear)
        weights = wp.vec3d(rough)
        weights *= wp.float64(1.0) / (weights[0] + weights[1] + weights[2])
        a, b, c = load_face(vertices, faces, order[found[ray]])
        origin, direction = _world_ray(given, ray)
        point = mix(a, b, c, weights)
        travelled = wp.max(wp.dot(point - origin, direction), wp.float64(0.0))
        if travelled <= given.max_distance:
            face = order[found[ray]]
            distance = travelled
            normal = unit_normal(a, b, c)
    answer(answers, ray, face, distance, point, weights)
    store_row(normals, ray, normal)


def cast_rays(
    mesh: TriangleMesh,
    space: Space,
    tree: Tree,
    corners: wp.array,
    boxes: wp.array,
    origins: wp.array,
    directions: wp.array,
    max_distance: float,
) -> RayHits:
    """`origins` and `directions` are (N, 3), or one of them is (1, 3)."""
    device = mesh.device
    count = directions.shape[0] if origins.shape[0] == 1 else origins.shape[0]
    given = _Given()
    given.origins = reals(origins)
    given.directions = reals(directions)
    given.max_distance = max_distance
    given.origin_step = int(origins.shape[0] > 1)
    given.direction_step = int(directions.shape[0] > 1)
    rays = empty(2 * count, wp.vec4, device)
    found = empty(count, wp.int32, device)
    codes = empty(2 * count, wp.int32, device)
    order = empty(2 * count, wp.int32, device)
    launch(_localize, count, device, given, space.center, space.scale, boxes, rays, codes, order, grain=2048)
    if device.is_cpu or max(count, 4 * mesh.num_faces) > _UNSORTED_ON_GPU:
        sort_queries(codes, order, 3 * (_ORIGIN_BITS + _DIRECTION_BITS))
    launch(_trace, count, device, boxes, corners, rays, order, found, grain=512)

    answers, result = blank_answers(count, mesh)
    normals = empty((count, 3), mesh.vertices.dtype, device)
    launch(
        _describe,
        count,
        device,
        reals(mesh.vertices),
        mesh.faces,
        tree.order,
        corners,
        given,
        rays,
        found,
        answers,
        reals(normals),
        grain=2048,
    )
    return RayHits(*result, normals)
