"""Welding: vertices of one mesh that round to the same 1/512 voxel are one."""

import warp as wp

from warpvdb._mesh.adjacency import enter_rows, twin_edges
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._solid.triangles import Member, Triangles, mesh_of_vertex

wp.set_module_options(FORWARD_ONLY)

_STEPS = wp.constant(512.0)
_LAST_STEP = wp.constant(2.0**24 - 1)  # only vertices that no face uses lie farther


@wp.kernel
def _round_points(first: int, members: wp.array[Member], points: wp.array[wp.vec3], rounded: wp.array2d[int]) -> None:
    """A thread rounds one vertex. The seven bits that each coordinate leaves free hold the mesh's number."""
    v = first + wp.tid()
    mesh = mesh_of_vertex(members, v)
    for k in range(3):
        step = int(wp.rint(wp.clamp(points[v][k] * _STEPS, -_LAST_STEP, _LAST_STEP)))
        rounded[v, k] = step * 128 + ((mesh >> (7 * k)) & 127)


@wp.kernel
def _weld_faces(
    first: int,
    faces: wp.array[wp.vec3i],
    table: wp.array[int],
    slots: wp.array[int],
    corners: wp.array[int],
) -> None:
    """A thread renames one face's corners."""
    f = first + wp.tid()
    for k in range(3):
        corners[3 * f + k] = table[slots[faces[f][k]]]


def weld(triangles: Triangles) -> tuple[wp.array, wp.array]:
    """(3F,) vertex numbers, and the half-edges' twins."""
    device = triangles.device
    count = triangles.points.shape[0]
    rounded = empty((count, 3), wp.int32, device)
    launch(_round_points, count, device, triangles.members, triangles.points, rounded, grain=1 << 15)
    table, slots = enter_rows(rounded)
    del rounded
    corners = empty(3 * triangles.count, wp.int32, device)
    launch(_weld_faces, triangles.count, device, triangles.faces, table, slots, corners)
    del table, slots
    return corners, twin_edges(corners)
