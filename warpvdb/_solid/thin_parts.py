"""Which meshes have closed parts too thin for marching cubes to keep their volume."""

import numpy as np
import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, upload_int32, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._solid.solid import MendedSolid, Solid
from warpvdb._solid.thresholds import MOST_SKIN_SHARE, THIN_PART
from warpvdb._solid.topology.patches import PatchView, facing
from warpvdb._solid.triangles import Member, mesh_of_face

wp.set_module_options(FORWARD_ONLY)

_FLAT = 1e-3  # voxels; a closed patch that is thinner is a double-sided sheet
_ZONE_PER_VOXEL = 4  # about so many samples lie around a skin for each voxel that it adds
_SHEET_SKIN = 2  # voxels that a sheet adds for each unit of its area, at most
_ROUND = 13  # area to the power of 1.5, over volume: a ball has 10.6 and a cube 14.7
_PROBE_STEP = wp.constant(0.02)  # voxels


@wp.kernel
def _flag_faces(first: int, view: PatchView, weights: wp.array[int], places: wp.array[int]) -> None:
    """Flags one face if its patch has a weight."""
    face = first + wp.tid()
    if view.sides[face] >= 0:
        places[face] = int(weights[view.sides[face] >> 1] != 0)


@wp.kernel
def _place_probes(
    first: int,
    view: PatchView,
    members: wp.array[Member],
    weights: wp.array[int],
    places: wp.array[int],
    probes: wp.array[wp.vec3d],
    meshes: wp.array[int],
    patches: wp.array[int],
) -> None:
    """Writes a point in world units just outside one flagged face."""
    face = first + wp.tid()
    probe = places[face]
    if places[face + 1] == probe:
        return
    side = view.sides[face]
    a = view.points[view.corners[3 * face]]
    b = view.points[view.corners[3 * face + 1]]
    c = view.points[view.corners[3 * face + 2]]
    outward = wp.normalize(wp.cross(b - a, c - a)) * float(wp.sign(weights[side >> 1]) * facing(side))
    mesh = mesh_of_face(members, face)
    point = wp.vec3d((a + b + c) / 3.0 + outward * _PROBE_STEP)
    probes[probe] = members[mesh].origin + point * members[mesh].voxel_size
    meshes[probe] = mesh
    patches[probe] = side >> 1


def _stand_apart(solid: MendedSolid, asked: np.ndarray) -> np.ndarray:
    """For each patch: it was asked about, and none of its faces lies in or on another part."""
    walls = solid.walls
    device = walls.triangles.device
    faces = walls.triangles.input_faces
    weights = upload_int32(walls.weights * asked, device)
    places = zeros(faces + 1, wp.int32, device)
    launch(_flag_faces, faces, device, walls.view, weights, places, grain=1 << 16)
    count = to_offsets(places)
    probes = empty(count, wp.vec3d, device)
    meshes = empty(count, wp.int32, device)
    patches = empty(count, wp.int32, device)
    launch(_place_probes, faces, device, walls.view, walls.triangles.members, weights, places, probes, meshes, patches)
    is_buried = solid.contains(probes.view(wp.float64), meshes).numpy()
    return asked & (np.bincount(read_array(patches)[is_buried], minlength=len(asked)) == 0)


def has_thin_closed_parts(solid: Solid, meshes: int) -> list[bool]:
    """For each mesh: a thin part stands apart, or thickening those that do not would show in the whole's volume."""
    if not isinstance(solid, MendedSolid):
        return [False] * meshes
    topology = solid.walls.topology
    patches = topology.patches
    closed = topology.closure.closed & (solid.walls.weights != 0)
    spans = np.take(topology.triangles.spans, patches.mesh)
    volumes = np.abs(topology.closure.volume) * spans**3
    areas = patches.area * spans**2
    thickness = 2 * volumes / np.maximum(areas, 1e-30)
    thickness[areas**1.5 < _ROUND * volumes] *= 3  # that is a plate's thickness, and a third of a ball's
    is_thin = closed & (thickness > _FLAT) & (thickness < THIN_PART)

    # A thin part grows by about a voxel on each side. The skin that sheets do not explain is on flanges and thin walls.
    added = patches.by_mesh(areas * is_thin)
    if solid.skin is not None:
        is_sheet = (solid.walls.weights == 0) | (closed & (thickness <= _FLAT))
        skin = np.diff(solid.skin.zone.voxel_starts) / _ZONE_PER_VOXEL
        added = np.maximum(added, skin - _SHEET_SKIN * patches.by_mesh(areas * is_sheet))
    found = added > MOST_SKIN_SHARE * np.abs(patches.by_mesh(solid.walls.weights * topology.closure.volume * spans**3))
    if (asked := is_thin & ~found[patches.mesh]).any():
        found |= patches.by_mesh(_stand_apart(solid, asked)) > 0
    return found.tolist()
