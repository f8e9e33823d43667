"""From meshes to their solids: the steps that each sign takes."""

from collections.abc import Sequence
from typing import cast

from warpvdb._errors import InputError
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.memory import scratch
from warpvdb._solid.auto import auto_solid
from warpvdb._solid.binning.repair_marks import IN_CONTACT, Marks, blank_marks
from warpvdb._solid.findings import Tallies, patch_tallies
from warpvdb._solid.first_run import compiling_for_surfaces
from warpvdb._solid.lattice import BYTES_PER_AREA, Lattice, Spacing, require_room
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.sign.air import fill_pockets
from warpvdb._solid.solid import MendedSolid, MeshSolid, Solid
from warpvdb._solid.topology.patches import find_patches, likely_leaves
from warpvdb._solid.triangles import Triangles, in_voxel_units

_WIDEST_NEAR_OFFSET = 4096  # voxels across; a larger mesh has too many samples around it to hold them all


def build_solid(meshes: Sequence[TriangleMesh], lattices: Sequence[Lattice], options: SolidOptions) -> Solid:
    """Options that take no batches need a single mesh, and so does a surface that does not stay near its mesh."""
    device = meshes[0].device
    sizes = [size for size, _ in lattices]
    with compiling_for_surfaces(device):
        if options.sign in ("flood", "shell"):  # the others measure the area on their way
            require_room(meshes[0], sizes[0], BYTES_PER_AREA)
        triangles = in_voxel_units(meshes, lattices)
        # On a GPU, a small job's many allocations would take longer than its kernels.
        slab = 16 * min(int(sum(span * span for span in triangles.spans)), 2**20) + 2**18
        with scratch(device, slab // 2 if device.is_cuda else 0, slab):
            if options.moves_surface:
                return _moved_solid(triangles, options, sizes)
            solid = _SOLIDS[options.sign](triangles, options)
        if options.sign in ("auto", "scene") and len(set(solid.cells.voxel_starts)) <= len(meshes):
            raise InputError("no triangle of the mesh has any area, so it has no surface")
        return solid


def default_solid(mesh: TriangleMesh) -> MendedSolid:
    """The one that `remesh` finds with no options."""
    return cast(MendedSolid, build_solid([mesh], [Spacing.checked(None, None).lattice(mesh)], SolidOptions()))


def _moved_solid(triangles: Triangles, options: SolidOptions, sizes: Sequence[float]) -> Solid:
    from warpvdb._solid.far_offset import far_offset_solid
    from warpvdb._solid.near_offset import near_offset_solid

    inside = None
    shifts = [options.shift_in_voxels(size) for size in sizes]
    tallies: Tallies = {}
    if options.sign != "shell":
        base = _SOLIDS[options.sign](triangles, options)
        if not base.cells.count:
            return base
        triangles = base.boundary
        inside = base.occupancy
        tallies = base.tallies
    solid: Solid
    if options.stays_near(sizes[0]) and (triangles.meshes > 1 or triangles.spans[0] <= _WIDEST_NEAR_OFFSET):
        solid = near_offset_solid(triangles, inside, shifts, tallies)
    else:
        solid = far_offset_solid(triangles, inside, shifts[0], tallies)
    if options.fill_cavities:
        _fill(solid, None)
    return solid


def _flood_solid(triangles: Triangles, options: SolidOptions) -> MeshSolid:
    from warpvdb._solid.sign.flood import flood_inside

    occupancy, pairs = flood_inside(triangles, options.close_gaps or 0.0)
    anywhere = blank_marks(occupancy.leaf_ids, occupancy.meshes)
    anywhere.reasons.fill_(IN_CONTACT)
    anywhere.by_mesh.fill_(IN_CONTACT)
    return MeshSolid(occupancy, {}, triangles, pairs, anywhere)


def _winding_solid(triangles: Triangles, options: SolidOptions) -> MeshSolid:
    from warpvdb._solid.sign.winding.count import winding_inside

    patches = find_patches(triangles, as_written=True)
    count = winding_inside(triangles, patches, likely_leaves(triangles, patches))
    tallies = patch_tallies(patches) | {"holes_capped": count.loops}
    solid = MeshSolid(count.occupancy, tallies, triangles, count.pairs, count.marks, count.caps)
    if options.fill_cavities:
        _fill(solid, solid.marks)
    return solid


_SOLIDS = {"auto": auto_solid, "scene": auto_solid, "flood": _flood_solid, "winding": _winding_solid}


def _fill(solid: Solid, marks: "Marks | None") -> None:
    solid.occupancy, verdict = fill_pockets(solid.occupancy, marks)
    solid.tallies |= verdict.tallies_after(solid.tallies)
