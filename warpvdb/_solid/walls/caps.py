"""Caps: triangles that close the walls' slits and holes. Each lies in the convex hull of the edges that it joins."""

from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32, exchange_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, extended, read, read_array, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.structs import make
from warpvdb._solid.topology.analysis import Topology
from warpvdb._solid.topology.boundary import Loops, mesh_of_edge, patch_of_edge
from warpvdb._solid.topology.patches import PatchView
from warpvdb._solid.triangles import Triangles
from warpvdb._solid.walls.least_area import Spans, span_loops, span_of
from warpvdb._solid.walls.sides import Sides
from warpvdb._solid.walls.stitching import stitch_slits

wp.set_module_options(FORWARD_ONLY)

_HAIRLINE = wp.constant(1.0e-3)  # voxels; a narrower cap closes its loop, but is no hole to report and has no area


@dataclass(frozen=True, eq=False)
class Capped:
    """The input's faces, and after them the caps. A cap belongs to the patch of its edge."""

    triangles: Triangles
    view: PatchView
    joined: np.ndarray  # for each patch: it shares a cap with another
    holes: list[int]  # for each mesh, how many were capped


@wp.struct
class _Plan:
    """Each edge has up to two caps: its half of a stitch, and its triangle of the span over what is left open."""

    loops: Loops
    partners: wp.array[int]
    spans: Spans
    weights: wp.array[int]  # for each patch


@wp.func
def _proper(face: wp.vec3i) -> wp.vec3i:
    return wp.where(face[0] == face[1] or face[1] == face[2] or face[2] == face[0], wp.vec3i(-1), face)


@wp.func
def _span(plan: _Plan, edge: int) -> wp.vec3i:
    """Its vertices, or -1 if there is none."""
    return _proper(span_of(plan.loops, plan.spans, edge))


@wp.func
def _stitch(plan: _Plan, edge: int) -> wp.vec3i:
    partner = plan.partners[edge]
    if partner < 0:
        return wp.vec3i(-1)
    tails = plan.loops.tails
    return _proper(wp.vec3i(tails[plan.loops.following[partner]], tails[edge], tails[partner]))


@wp.func
def _has_width(plan: _Plan, face: wp.vec3i) -> bool:
    points = plan.loops.patches.points
    ab = points[face[1]] - points[face[0]]
    ac = points[face[2]] - points[face[0]]
    return wp.length(wp.cross(ab, ac)) > _HAIRLINE * wp.max(wp.length(ab), wp.length(ac))


@wp.kernel
def _count_caps(
    first: int, plan: _Plan, own_roots: wp.array[int], starts: wp.array[int], seen: wp.array[int], holes: wp.array[int]
) -> None:
    """A thread counts one edge's caps. A hole is one of the input's own loops, however many stitches cut it up."""
    edge = first + wp.tid()
    span = _span(plan, edge)
    starts[edge] = int(span[0] >= 0) + int(_stitch(plan, edge)[0] >= 0)
    if span[0] >= 0:
        if _has_width(plan, span) and exchange_int32(seen, own_roots[plan.loops.roots[edge]], 1) == 0:
            add_int32(holes, mesh_of_edge(plan.loops, edge), 1)


@wp.kernel
def _write_caps(
    first: int,
    plan: _Plan,
    starts: wp.array[int],
    capped: PatchView,
    faces: wp.array[wp.vec3i],
    has_area: wp.array[wp.bool],
    cap_meshes: wp.array[int],
) -> None:
    """A thread writes one edge's caps."""
    edge = first + wp.tid()
    patch = patch_of_edge(plan.loops, edge)
    stitch = _stitch(plan, edge)
    for cap in range(starts[edge], starts[edge + 1]):
        f = plan.loops.patches.sides.shape[0] + cap
        face = wp.where(cap == starts[edge] and stitch[0] >= 0, stitch, _span(plan, edge))
        faces[f] = face
        for k in range(3):
            capped.corners[3 * f + k] = face[k]
        capped.sides[f] = 2 * patch + int(plan.weights[patch] < 0)  # caps face the air, whichever way the patch runs
        has_area[f] = _has_width(plan, face)
        cap_meshes[cap] = mesh_of_edge(plan.loops, edge)


def cap_holes(topology: Topology, sides: Sides) -> Capped:
    """With their caps, the walls have no boundary left."""
    triangles = topology.triangles
    patches = topology.patches
    device = triangles.device
    uncapped = Capped(triangles, patches.view, np.zeros(patches.count, bool), [0] * triangles.meshes)
    if topology.loops is None or not (sides.weights * patches.boundary_edges).any():
        return uncapped

    stitches = stitch_slits(topology, topology.loops, sides)
    spans = span_loops(stitches.loops, stitches.weights)
    plan = make(_Plan, loops=stitches.loops, partners=stitches.partners, spans=spans, weights=stitches.weights)
    edges = stitches.partners.shape[0]
    starts = empty(edges + 1, wp.int32, device)
    holes = zeros(triangles.meshes, wp.int32, device)
    seen = zeros(edges, wp.int32, device)
    launch(_count_caps, edges, device, plan, topology.loops.roots, starts, seen, holes, grain=2048)
    count = to_offsets(starts)
    joined = read_array(stitches.joined) != 0 if patches.share_a_mesh else uncapped.joined
    if not count:
        return replace(uncapped, joined=joined)

    view = make(
        PatchView,
        members=triangles.members,
        points=triangles.points,
        corners=extended(patches.view.corners, 3 * count),
        sides=extended(patches.view.sides, count),
    )
    faces = extended(triangles.faces, count)
    has_area = extended(triangles.has_area, count)
    cap_meshes = empty(count, wp.int32, device)
    launch(_write_caps, edges, device, plan, starts, view, faces, has_area, cap_meshes, grain=2048)
    return Capped(replace(triangles, faces=faces, has_area=has_area, cap_meshes=cap_meshes), view, joined, read(holes))
