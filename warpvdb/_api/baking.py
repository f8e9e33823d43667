"""`bake`: textures for any mesh, from a mesh or from materials on voxels."""

from collections.abc import Mapping

import numpy as np
import warp as wp

from warpvdb._api.appearance import checked_texture_size, with_textures
from warpvdb._api.dual_grid import FlexibleDualGrid
from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh, as_mesh
from warpvdb._api.types import DeviceLike, MeshLike
from warpvdb._errors import InputError
from warpvdb._io.meshes.data import Appearance
from warpvdb._io.meshes.materials import Material
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.memory import upload
from warpvdb._texture.paint import PAINTED_MAPS
from warpvdb._texture.volumes import Volume, make_volume

_REACH = 1 / 256  # of the longest side: layers this near to the surface lie on it, as at the default resolution


def bake(
    surface: MeshLike,
    source: "MeshLike | FlexibleDualGrid | Mapping[str, Field]",
    texture_size: int,
    *,
    device: DeviceLike = None,
) -> Mesh:
    """The surface, unwrapped, with one material that has the source's look.

    A surface that is open, or whose faces disagree on the outside, gets a double-sided material.

    Args:
        source: a mesh near the surface, a `FlexibleDualGrid` with materials, or the fields that `paint` gives. Of
            those, `base_color` must be there, and `metallic`, `roughness` and `alpha` may.
        texture_size: texels a side.
    """
    if (size := checked_texture_size(texture_size)) is None:
        raise InputError("texture_size must be a whole number, not None")
    mesh = as_mesh(surface, device)
    volume = None
    if isinstance(source, FlexibleDualGrid | Mapping):
        given, volume = _on_voxels(source, mesh.device)
    else:
        given = as_mesh(source, mesh.device, textures=True)
    if not given.num_faces:
        raise InputError("the source is empty: it has no faces")

    # The source's voxels cannot be turned, so it is the surface that goes there and back.
    moved = mesh.converted(unit=mesh.unit and given.unit, up=mesh.up and given.up)
    found = moved.inspect()
    if moved.num_faces and not found.area:
        raise InputError("the surface has no area to put a texture on")
    reach = _REACH * float(np.ptp(given.bounds, axis=0).max())
    baked, notes = with_textures(moved, given, size, reach, volume, two_sided=not (found.closed and found.oriented))
    baked = baked._derived(baked._arrays, baked._attributes, baked._look, notes)
    return baked.converted(unit=mesh.unit, up=mesh.up)._in(mesh._frame.otherwise(given._frame))


def _on_voxels(source: "FlexibleDualGrid | Mapping[str, Field]", device: wp.Device) -> tuple[Mesh, Volume]:
    """The mesh has a vertex for each voxel, in their order."""
    if isinstance(source, FlexibleDualGrid):
        _require_one(source.grid)
        dual = source[0].to(device)
        grid = dual.grid
        channels = dual.attributes
        shape = dual._decoded(None)[0]
    else:
        grid, channels = _painted(source, device)
        shape = None
    if shape is None or not shape.num_faces:
        points = grid.ijk().numpy() * grid.voxel_size + grid.origin
        faces = np.repeat(np.arange(grid.num_voxels, dtype=np.int32), 3).reshape(-1, 3)  # each is one point
        shape = TriangleMesh(upload(points, wp.float64, device), upload(faces, wp.int32, device))
    look = Appearance(materials=(Material(alpha_mode="blend"),), face_materials=np.zeros(shape.num_faces, np.int32))
    mesh = Mesh._of(shape)._in(grid._frame)
    return mesh._derived(shape, look=look), make_volume(grid._arrays, _checked_channels(channels, grid.num_voxels))


def _require_one(grid: Grid) -> None:
    if len(grid) != 1:
        raise InputError(f"the source is a batch of {len(grid):,}; bake from each of them")


def _painted(fields: Mapping[str, Field], device: wp.Device) -> tuple[Grid, dict[str, wp.array]]:
    if not all(isinstance(each, Field) for each in fields.values()) or "base_color" not in fields:
        raise InputError("the source must map 'base_color' and any other names to Fields, as `paint` does")
    _require_one(grid := fields["base_color"].grid.to(device))
    channels = {name: each.to(device).onto(grid).values for name, each in fields.items() if name in PAINTED_MAPS}
    return grid[0], channels


def _checked_channels(channels: Mapping[str, wp.array], count: int) -> dict[str, wp.array]:
    if "base_color" not in channels:
        raise InputError("the source has no 'base_color'; encode it with materials=True")
    checked = {}
    for name in (name for name in PAINTED_MAPS if name in channels):
        shapes = [(count, 3)] if name == "base_color" else [(count,), (count, 1)]
        if tuple(channels[name].shape) not in shapes:
            raise InputError(f"{name} must have shape {shapes[0]}, not {tuple(channels[name].shape)}")
        checked[name] = channels[name] if name == "base_color" else channels[name].flatten()
    return checked
