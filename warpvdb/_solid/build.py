"""From meshes to their solids: the steps that each sign takes."""

from collections.abc import Sequence

from warpvdb._errors import InputError
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.memory import scratch
from warpvdb._solid.auto import auto_solid
from warpvdb._solid.binning.repair_marks import IN_CONTACT, Marks, blank_marks
from warpvdb._solid.findings import patch_tallies
from warpvdb._solid.first_run import compiling_for_surfaces
from warpvdb._solid.lattice import BYTES_PER_AREA, Lattice, require_room
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.sign.voids import fill_voids
from warpvdb._solid.solid import MeshSolid, Solid
from warpvdb._solid.topology.patches import find_patches, likely_leaves
from warpvdb._solid.triangles import Triangles, in_voxel_units


def build_solid(meshes: Sequence[TriangleMesh], lattices: Sequence[Lattice], options: SolidOptions) -> Solid:
    """Options that take no batches need a single mesh."""
    device, size = meshes[0].device, lattices[0].voxel_size
    with compiling_for_surfaces(device):
        if options.sign in ("flood", "shell"):  # the others measure the area on their way
            require_room(meshes[0], size, BYTES_PER_AREA)
        triangles = in_voxel_units(meshes, lattices)
        # On a GPU, a small job's many allocations would take longer than its kernels.
        slab = 16 * min(int(sum(span * span for span in triangles.spans)), 2**20) + 2**18
        with scratch(device, slab // 2 if device.is_cuda else 0, slab):
            solid = _moved_solid(triangles, options, size)
        if (
            options.sign in ("auto", "scene")
            and not options.offset
            and len(set(solid.cells.voxel_starts)) <= len(meshes)
        ):
            raise InputError("no triangle of the mesh has any area, so it has no surface")
        return solid


def _moved_solid(triangles: Triangles, options: SolidOptions, voxel_size: float) -> Solid:
    if options.sign != "shell" and not options.offset:
        return _SOLIDS[options.sign](triangles, options)
    from warpvdb._solid.offset import offset_solid

    solid: Solid
    if options.sign == "shell":
        solid = offset_solid(triangles, None, options.shell_radius(voxel_size) + options.offset / voxel_size, {})
    else:
        solid = base = _SOLIDS[options.sign](triangles, options)
        if base.cells.count:
            solid = offset_solid(base.boundary, base.occupancy, options.offset / voxel_size, base.tallies)
    if options.fill_cavities and not isinstance(solid, MeshSolid):
        _fill(solid, blank_marks(solid.occupancy.leaf_ids, 1))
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


def _fill(solid: Solid, marks: Marks) -> None:
    filled = fill_voids(solid.occupancy, marks)
    solid.occupancy = filled.occupancy
    solid.tallies |= filled.tallies_after(solid.tallies)
