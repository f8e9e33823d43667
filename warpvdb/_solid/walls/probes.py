"""Seeded points and directions on chosen patches.

Each is drawn in its face's own frame, from corners in ascending order. So the same rays are cast however the mesh is
turned, scaled or flipped, and what they decide does not depend on the lattice.
"""

import numpy as np
import warp as wp

from warpvdb._mesh.adjacency import sorted_corners
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.records import record
from warpvdb._runtime.search import run_of
from warpvdb._runtime.structs import make
from warpvdb._solid.topology.patches import Patches, PatchView, patch_normal
from warpvdb._solid.triangles import Member, Triangles, mesh_of_face

wp.set_module_options(FORWARD_ONLY)


@wp.struct
class Probes:
    patches: PatchView
    starts: wp.array[wp.int64]  # each face's first probe
    seed: int


@record
class Probe:
    mesh: int
    patch: int
    state: wp.uint32  # seeds its directions
    point: wp.vec3
    lift: float  # a step off a face that float32 cannot lose
    normal: wp.vec3  # the patch's front
    along: wp.vec3  # these two span the face's plane
    across: wp.vec3


@wp.func
def probe_on(
    member: Member, mesh: int, patch: int, a: wp.vec3, b: wp.vec3, c: wp.vec3, front: wp.vec3, seed: wp.uint32
) -> Probe:
    state = seed
    share = wp.sample_triangle(state)
    along = wp.normalize(b - a)
    normal = wp.normalize(wp.cross(b - a, c - a))
    point = a + (b - a) * share[0] + (c - a) * share[1]
    facing = wp.where(wp.dot(normal, front) < 0.0, -normal, normal)
    return Probe(mesh, patch, state, point, 1.0e-5 * member.farthest, facing, along, wp.cross(normal, along))


@wp.func
def draw_probe(probes: Probes, number: int) -> Probe:
    patches = probes.patches
    f = run_of(probes.starts, wp.int64(number))
    mesh = mesh_of_face(patches.members, f)
    face = sorted_corners(patches.corners, f)
    member = patches.members[mesh]
    state = wp.rand_init(wp.randi(wp.rand_init(probes.seed, f - member.first_face)), number - int(probes.starts[f]))
    a = patches.points[face[0]]
    b = patches.points[face[1]]
    c = patches.points[face[2]]
    return probe_on(member, mesh, patches.sides[f] >> 1, a, b, c, patch_normal(patches, f), state)


@wp.func
def origin_of(probe: Probe, way: int) -> wp.vec3:
    """Just off the patch's front (`way` 1) or back (-1)."""
    return probe.point + probe.normal * (float(way) * probe.lift)


@wp.func
def direction_of(probe: Probe, way: int, number: int) -> wp.vec3:
    """One of a probe's cosine-weighted directions, on that side."""
    state = probe.state + wp.uint32(number)
    level = wp.sample_unit_disk(state) * 0.999
    rise = float(way) * wp.sqrt(1.0 - wp.length_sq(level))
    return probe.along * level[0] + probe.across * level[1] + probe.normal * rise


@wp.kernel
def _count_probes(first: int, probes: Probes, density: wp.array[float]) -> None:
    """A thread draws the number of probes on one face."""
    f = first + wp.tid()
    count = int(0)
    if probes.patches.sides[f] >= 0:
        members = probes.patches.members
        member = members[mesh_of_face(members, f)]
        state = wp.rand_init(~probes.seed, f - member.first_face)
        area = 0.5 * wp.length(patch_normal(probes.patches, f) * member.inverse_span * member.inverse_span)
        wanted = density[probes.patches.sides[f] >> 1] * area
        count = int(wanted + 0.999 * wp.randf(state))
    probes.starts[f] = wp.int64(count)


def scatter_probes(triangles: Triangles, patches: Patches, wanted: np.ndarray, seed: int) -> tuple[Probes, int]:
    """About `wanted[p]` probes on each patch p, spread by area, and their total."""
    device = triangles.device
    density = wanted / patches.area_bound
    probes = make(Probes, patches=patches.view, starts=empty(triangles.count + 1, wp.int64, device), seed=seed)
    launch(_count_probes, triangles.count, device, probes, upload(density.astype(np.float32), wp.float32, device))
    return probes, to_offsets(probes.starts)


def share_probes(patches: Patches, chosen: np.ndarray, budget: int, most_each: int) -> np.ndarray:
    """How many each patch gets of its mesh's budget: a share by area, or an equal share if that is more.

    The budget does not grow with the patches. Among very many, some get no probe, and stay undecided.
    """
    equal = np.minimum(3 * budget / np.maximum(patches.in_own_mesh(chosen), 1), most_each)
    by_area = patches.area * (budget / np.maximum(patches.in_own_mesh(patches.area * chosen), 1e-30))
    return np.maximum(equal, by_area) * chosen
