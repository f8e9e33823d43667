"""Caps: triangles that close the walls' slits and holes. Each lies in the convex hull of the edges that it joins."""

from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32, exchange_int32
from warpvdb._runtime.blocks import divided
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, upload_int32, zeros
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._runtime.structs import make
from warpvdb._solid.topology.analysis import Topology
from warpvdb._solid.topology.boundary import Loops, mesh_of_edge, patch_of_edge
from warpvdb._solid.topology.patches import PatchView
from warpvdb._solid.triangles import Triangles
from warpvdb._solid.walls.least_area import span_loops, span_of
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
    spans: wp.array[wp.vec2i]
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
    input_faces: wp.array[wp.vec3i],
    input_has_area: wp.array[wp.bool],
    capped: PatchView,
    faces: wp.array[wp.vec3i],
    has_area: wp.array[wp.bool],
    cap_meshes: wp.array[int],
) -> None:
    """A thread copies one of the input's faces, and writes one edge's caps."""
    i = first + wp.tid()
    patches = plan.loops.patches
    if i < input_faces.shape[0]:
        faces[i] = input_faces[i]
        has_area[i] = input_has_area[i]
        capped.sides[i] = patches.sides[i]
        for k in range(3):
            capped.corners[3 * i + k] = patches.corners[3 * i + k]
    if i >= plan.partners.shape[0]:
        return
    patch = patch_of_edge(plan.loops, i)
    stitch = _stitch(plan, i)
    for cap in range(starts[i], starts[i + 1]):
        f = input_faces.shape[0] + cap
        face = wp.where(cap == starts[i] and stitch[0] >= 0, stitch, _span(plan, i))
        faces[f] = face
        for k in range(3):
            capped.corners[3 * f + k] = face[k]
        capped.sides[f] = 2 * patch + int(plan.weights[patch] < 0)  # caps face the air, whichever way the patch runs
        has_area[f] = _has_width(plan, face)
        cap_meshes[cap] = mesh_of_edge(plan.loops, i)


def _with_caps(triangles: Triangles, plan: _Plan, starts: wp.array, caps: int) -> tuple[Triangles, PatchView]:
    device = triangles.device
    count = triangles.count + caps
    view = make(
        PatchView,
        members=triangles.members,
        points=triangles.points,
        corners=empty(3 * count, wp.int32, device),
        sides=empty(count, wp.int32, device),
    )
    faces = empty(count, wp.vec3i, device)
    has_area = empty(count, wp.bool, device)
    cap_meshes = empty(caps, wp.int32, device)
    threads = max(starts.size, triangles.count)
    launch(
        _write_caps,
        threads,
        device,
        plan,
        starts,
        triangles.faces,
        triangles.has_area,
        view,
        faces,
        has_area,
        cap_meshes,
    )
    return replace(triangles, faces=faces, has_area=has_area, cap_meshes=cap_meshes), view


def cap_holes(topology: Topology, sides: Sides) -> Capped:
    """With their caps, the walls have no boundary left."""
    triangles = topology.triangles
    patches = topology.patches
    device = triangles.device
    if topology.loops is None or not (sides.weights * patches.boundary_edges).any():
        return Capped(triangles, patches.view, np.zeros(patches.count, bool), [0] * triangles.meshes)

    edges = topology.loops.tails.size
    block = zeros(edges + 1 + triangles.meshes + patches.count, wp.int32, device)
    starts, holes, joined = divided(block, edges + 1, triangles.meshes, patches.count)
    weights = upload_int32(sides.weights, device)
    left_open, partners = stitch_slits(topology, topology.loops, weights, upload_int32(sides.apart, device), joined)
    plan = make(_Plan, loops=left_open, partners=partners, spans=span_loops(left_open, weights), weights=weights)
    seen = zeros(edges, wp.int32, device)
    launch(_count_caps, edges, device, plan, topology.loops.roots, starts, seen, holes, grain=2048)
    prefix_sums(starts, edges + 1)
    found = read_array(block, edges)
    view = patches.view
    if caps := int(found[0]):
        triangles, view = _with_caps(triangles, plan, starts, caps)
    return Capped(triangles, view, found[1 + triangles.meshes :] != 0, found[1 : 1 + triangles.meshes].tolist())
