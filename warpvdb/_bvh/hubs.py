"""Large fans whose faces cannot cross each other, such as a cylinder's cap.

All the boxes of a fan overlap at its hub, so testing its pairs would take the square of their number.
"""

import warp as wp

from warpvdb._bvh.face_boxes import FaceBoxes
from warpvdb._mesh.reals import Reals, load_row, reals
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import add_int32, add_int64
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, zeros
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._runtime.search import entry, first_above, run_of
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

_FEWEST_FACES = wp.constant(4096)  # in a smaller mesh, no fan costs as much as looking for it
_LARGE_FAN = wp.constant(128)
_ONE = wp.constant(wp.float64(2.0**30))  # sums are whole numbers, so their order does not matter
_LEAST_COSINE = wp.constant(wp.float64(1.0e-3))
# A vertex's sums, after the three of its faces' normals.
_ANGLE = wp.constant(3)
_BALANCE = wp.constant(4)
_SUMS = wp.constant(5)


@wp.struct
class Hubs:
    """For the triangles in the tree's order. Empty if there is no such fan."""

    vertices: wp.array[int]  # the hub of its fan, or -1
    runs: wp.array[int]  # the same number for neighbours with one hub


@wp.func
def in_one_fan(hubs: Hubs, triangle: int, other: int) -> bool:
    """Whether two triangles are in the same such fan."""
    if hubs.vertices.shape[0] == 0:
        return False
    return hubs.vertices[triangle] >= 0 and hubs.vertices[other] == hubs.vertices[triangle]


@wp.func
def end_of_run(hubs: Hubs, triangle: int) -> int:
    """The next triangle that is not in the same fan."""
    return first_above(hubs.runs, entry, triangle + 1, hubs.runs.shape[0], hubs.runs[triangle])


@wp.kernel
def _count_faces(first: int, faces: wp.array2d[int], counts: wp.array[int], found: wp.array[int]) -> None:
    """Counts one corner at its vertex."""
    corner = first + wp.tid()
    if add_int32(counts, faces[corner // 3, corner % 3], 1) == _LARGE_FAN:
        found[0] = 1


@wp.kernel
def _sum_fans(
    first: int, vertices: Reals, faces: wp.array2d[int], counts: wp.array[int], sweep: int, sums: wp.array[wp.int64]
) -> None:
    """Adds one corner to its large fan: its normal in the first sweep, and its angle about their sum in the second."""
    face = (first + wp.tid()) // 3
    k = (first + wp.tid()) % 3
    hub = faces[face, k]
    if counts[hub] <= _LARGE_FAN:
        return
    second = faces[face, (k + 1) % 3]
    third = faces[face, (k + 2) % 3]
    b = wp.normalize(load_row(vertices, second) - load_row(vertices, hub))
    c = wp.normalize(load_row(vertices, third) - load_row(vertices, hub))
    normal = wp.cross(b, c)
    row = _SUMS * hub
    if sweep == 0:
        for axis in range(3):
            add_int64(sums, row + axis, wp.int64(normal[axis] * _ONE))
        return
    up = wp.normalize(wp.vec3d(wp.vec3l(sums[row], sums[row + 1], sums[row + 2])))
    angle = wp.atan2(wp.dot(normal, up), wp.dot(b, c) - wp.dot(b, up) * wp.dot(c, up))
    faces_up = wp.dot(normal, up) > _LEAST_COSINE * wp.length(normal)
    add_int64(sums, row + _ANGLE, wp.int64(wp.where(faces_up, angle, wp.float64(4.0 * wp.pi)) * _ONE))
    add_int64(sums, row + _BALANCE, wp.int64(scramble(wp.uint64(second + 1)) - scramble(wp.uint64(third + 1))))


@wp.func
def _hub_of(faces: wp.array2d[int], sums: wp.array[wp.int64], face: int) -> int:
    """Faces that close around a vertex, all face up and go round once cannot cross."""
    for k in range(3):
        row = _SUMS * faces[face, k]
        turns = wp.float64(sums[row + _ANGLE]) / (_ONE * wp.float64(2.0 * wp.pi))
        if sums[row + _BALANCE] == wp.int64(0) and wp.rint(turns) == wp.float64(1.0):
            return faces[face, k]
    return -1


@wp.kernel
def _name_hubs(first: int, faces: wp.array2d[int], boxes: FaceBoxes, sums: wp.array[wp.int64], hubs: Hubs) -> None:
    """Writes one triangle's hub, and flags it if the next has another. A small mesh has none, as when it is alone."""
    triangle = first + wp.tid()
    mesh = run_of(boxes.starts, triangle)
    hub = _hub_of(faces, sums, boxes.order[triangle])
    hubs.vertices[triangle] = wp.where(boxes.starts[mesh + 1] - boxes.starts[mesh] < _FEWEST_FACES, -1, hub)
    hubs.runs[triangle] = int(hub != _hub_of(faces, sums, boxes.order[wp.min(triangle + 1, faces.shape[0] - 1)]))


def find_hubs(mesh: TriangleMesh, boxes: FaceBoxes) -> Hubs:
    device = mesh.device
    if mesh.num_faces < _FEWEST_FACES:
        return make(Hubs)
    counts = zeros(mesh.num_vertices, wp.int32, device)
    found = zeros(1, wp.int32, device)
    launch(_count_faces, 3 * mesh.num_faces, device, mesh.faces, counts, found, grain=1 << 16)
    if not read(found)[0]:
        return make(Hubs)
    sums = zeros(_SUMS * mesh.num_vertices, wp.int64, device)
    for sweep in range(2):
        launch(_sum_fans, 3 * mesh.num_faces, device, reals(mesh.vertices), mesh.faces, counts, sweep, sums)
    hubs = make(Hubs, vertices=empty(mesh.num_faces, wp.int32, device), runs=empty(mesh.num_faces, wp.int32, device))
    launch(_name_hubs, mesh.num_faces, device, mesh.faces, boxes, sums, hubs)
    prefix_sums(hubs.runs, mesh.num_faces)
    return hubs
