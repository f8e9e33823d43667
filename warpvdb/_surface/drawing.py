"""Drawing a surface onto the triangles that it was made from.

A skin lies outside the input, so the nearest point from it is on its own side, and is never buried.
"""

import warp as wp

from warpvdb._bvh.joining import JoinedView, mesh_of_vertex, unit_of
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._surface.draft import Draft
from warpvdb._surface.guide import REACH, Guide, nearest, rounding_at, step_to
from warpvdb._surface.samples import Samples
from warpvdb._surface.sharp import Vertices
from warpvdb._surface.thin_zone import is_sheet

wp.set_module_options(FORWARD_ONLY)

_SHEET_RADIUS = wp.constant(0.04)  # voxels


@wp.kernel
def _draw(first: int, joined: JoinedView, vertices: Vertices, guide: Guide, samples: Samples) -> None:
    """A thread moves one vertex to its nearest point. One that comes to lie on a sheet is fixed there."""
    vertex = first + wp.tid()
    if vertices.fixed[vertex] != 0:
        return
    mesh = mesh_of_vertex(joined, vertex)
    point = wp.vec3(joined.points[vertex])
    found = nearest(guide, mesh, point, REACH, rounding_at(point), vertices.triangles[vertex])
    vertices.triangles[vertex] = found.triangle
    if found.triangle < 0 or found.distance < rounding_at(point):
        return
    step = step_to(guide, found.triangle, point)
    if found.distance > _SHEET_RADIUS:
        if is_sheet(guide, samples, mesh, float(unit_of(joined, mesh)[0]), found.triangle, point + step, step):
            step *= 1.0 - _SHEET_RADIUS / found.distance
            vertices.fixed[vertex] = 1
    joined.points[vertex] = wp.vec3d(point) + wp.vec3d(step)
    vertices.moved[vertex] = 1


def draw(draft: Draft, vertices: Vertices, guide: Guide, samples: Samples) -> None:
    """The draft may have faults until it has retreated."""
    launch(_draw, draft.size, draft.device, draft.joined.view, vertices, guide, samples, grain=256)
