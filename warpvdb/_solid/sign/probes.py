"""Seeded points on chosen patches, and the faces for a tree to ask from them."""

import numpy as np
import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload, upload_int32
from warpvdb._runtime.ordering import run_of, to_offsets
from warpvdb._runtime.structs import make
from warpvdb._solid.topology.patches import FIXED_ONE, Patches, PatchView, facing, patch_normal
from warpvdb._solid.triangles import Triangles, mesh_of_face

wp.set_module_options(FORWARD_ONLY)


@wp.struct
class Probes:
    patches: PatchView
    starts: wp.array[wp.int64]  # each face's first probe
    seed: int


@wp.struct
class Probe:
    mesh: int
    patch: int
    lift: float  # a step off a face that float32 cannot lose
    point: wp.vec3
    normal: wp.vec3  # the patch's front
    direction: wp.vec3  # on the front side, cosine-weighted


@wp.func
def draw_probe(probes: Probes, number: int) -> Probe:
    patches = probes.patches
    f = run_of(probes.starts, wp.int64(number))
    mesh = mesh_of_face(patches.members, f)
    state = wp.rand_init(2 * probes.seed + 1, number - int(probes.starts[patches.members[mesh].first_face]))
    share = wp.sample_triangle(state)
    a = patches.points[patches.corners[3 * f]]
    probe = Probe()
    probe.mesh = mesh
    probe.lift = 1.0e-5 * patches.members[mesh].farthest
    probe.patch = patches.sides[f] >> 1
    probe.point = a + (patches.points[patches.corners[3 * f + 1]] - a) * share[0]
    probe.point = probe.point + (patches.points[patches.corners[3 * f + 2]] - a) * share[1]
    probe.normal = wp.normalize(patch_normal(patches, f))
    probe.direction = wp.normalize(probe.normal * 1.001 + wp.sample_unit_sphere_surface(state))
    return probe


@wp.kernel
def _count_probes(first: int, probes: Probes, density: wp.array[float]) -> None:
    f = first + wp.tid()
    count = int(0)
    if probes.patches.sides[f] >= 0:
        members = probes.patches.members
        state = wp.rand_init(2 * probes.seed, f - members[mesh_of_face(members, f)].first_face)
        wanted = density[probes.patches.sides[f] >> 1] * 0.5 * wp.length(patch_normal(probes.patches, f))
        count = int(wanted + 0.999 * wp.randf(state))
    probes.starts[f] = wp.int64(count)


def scatter_probes(triangles: Triangles, patches: Patches, wanted: np.ndarray, seed: int) -> tuple[Probes, int]:
    """About `wanted[p]` probes on each patch p, spread by area, and their total."""
    device = triangles.device
    # Two fixed-point steps for each face bound what rounding took off the area.
    density = wanted / ((patches.area + patches.faces * (2 / FIXED_ONE)) * np.square(triangles.spans)[patches.mesh])
    probes = make(Probes, patches=patches.view, starts=empty(triangles.count + 1, wp.int64, device), seed=seed)
    launch(_count_probes, triangles.count, device, probes, upload(density.astype(np.float32), wp.float32, device))
    return probes, to_offsets(probes.starts)


@wp.kernel
def _orient_faces(first: int, patches: PatchView, senses: wp.array[int], indices: wp.array[int]) -> None:
    f = first + wp.tid()
    sense = int(0)
    if patches.sides[f] >= 0:
        sense = senses[patches.sides[f] >> 1] * facing(patches.sides[f])
    for k in range(3):
        indices[3 * f + k] = patches.corners[3 * f + (k * sense + 3) % 3]


def oriented_faces(patches: Patches, senses: np.ndarray) -> wp.array:
    """(3F,) corners, with each patch facing its front (1) or its back (-1), or shrunk to points (0)."""
    view = patches.view
    device = view.points.device
    indices = empty(view.corners.shape[0], wp.int32, device)
    launch(_orient_faces, view.sides.shape[0], device, view, upload_int32(senses, device), indices)
    return indices
