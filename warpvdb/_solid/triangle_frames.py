"""Each triangle in an orthonormal frame of its own, where the distance to it takes few steps and no branch.

The longest edge is the base. From either end of it, the apex lies ahead and aside. A frame's four rows are:
the base's left end, and its length; the unit vector ahead, and the left edge's length; the unit vector aside, and the
right edge's length; the directions of those two edges, each as ahead and aside.
"""

import warp as wp

from warpvdb._bvh.layout import xyz
from warpvdb._mesh.closest_point import longest_side_first, triangle_axes
from warpvdb._runtime.lanes import greater, lesser, mul_add, quick_dot
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)


@wp.func_native("""
#ifdef __CUDA_ARCH__
struct alignas(16) Row { float x, y, z, w; };
const Row* rows = (const Row*)(frames.data + f);
Row a = rows[0], b = rows[1], c = rows[2], d = rows[3];
return wp::mat_t<4, 4, float>(a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w, c.x, c.y, c.z, c.w, d.x, d.y, d.z, d.w);
#else
return frames.data[f];
#endif
""")
def fetch_frame(frames: wp.array[wp.mat44], f: int) -> wp.mat44:
    """On a GPU this is four wide loads, where Warp's indexing makes sixteen."""
    ...


@wp.func
def _to_apex(ahead: wp.float64, aside: wp.float64) -> wp.vec3:
    length = wp.sqrt(ahead * ahead + aside * aside)
    if length == wp.float64(0.0):
        return wp.vec3(1.0, 0.0, 0.0)
    return wp.vec3(wp.vec3d(wp.abs(ahead) / length, aside / length, length))


@wp.func
def _row(vector: wp.vec3d, length: float) -> wp.vec4:
    return wp.vec4(float(vector[0]), float(vector[1]), float(vector[2]), length)


@wp.kernel
def _make_frames(first: int, points: wp.array[wp.vec3], faces: wp.array[wp.vec3i], frames: wp.array[wp.mat44]) -> None:
    """A thread takes one face. In float32 a long sliver's plane would tilt by whole voxels over its length."""
    f = first + wp.tid()
    face = faces[f]
    origin, end, top, _turn = longest_side_first(points[face[0]], points[face[1]], points[face[2]])
    base = wp.vec3d(end) - wp.vec3d(origin)
    apex = wp.vec3d(top) - wp.vec3d(origin)
    length = wp.length(base)
    ahead, aside = triangle_axes(base, apex)
    along = wp.dot(apex, ahead)
    across = wp.abs(wp.dot(apex, aside))
    left = _to_apex(along, across)
    right = _to_apex(length - along, across)
    directions = wp.vec4(left[0], left[1], right[0], right[1])
    frames[f] = wp.matrix_from_rows(
        _row(wp.vec3d(origin), float(length)), _row(ahead, left[2]), _row(aside, right[2]), directions
    )


def triangle_frames(points: wp.array, faces: wp.array) -> wp.array:
    frames = empty(faces.size, wp.mat44, faces.device)
    launch(_make_frames, faces.size, faces.device, points, faces, frames, grain=2048)
    return frames


@wp.func
def _to_edge(along: float, inward: float, length: float) -> float:
    past = along - lesser(greater(along, 0.0), length)
    return mul_add(inward, inward, past * past)


@wp.func
def square_to(frame: wp.mat44, point: wp.vec3) -> float:
    """The squared distance."""
    away = point - xyz(frame[0])
    forward = xyz(frame[1])
    sideways = xyz(frame[2])
    edges = frame[3]
    ahead = quick_dot(forward, away)
    aside = quick_dot(sideways, away)
    height = quick_dot(wp.cross(forward, sideways), away)
    back = frame[0, 3] - ahead
    in_left = mul_add(ahead, edges[1], -aside * edges[0])
    in_right = mul_add(back, edges[3], -aside * edges[2])
    to_left = _to_edge(mul_add(ahead, edges[0], aside * edges[1]), in_left, frame[1, 3])
    to_right = _to_edge(mul_add(back, edges[2], aside * edges[3]), in_right, frame[2, 3])
    to_rim = lesser(_to_edge(ahead, aside, frame[0, 3]), lesser(to_left, to_right))
    return mul_add(height, height, wp.where(lesser(aside, lesser(in_left, in_right)) > 0.0, 0.0, to_rim))
