"""Colours and materials on a grid's voxels."""

from collections.abc import Sequence
from typing import cast

from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.mesh import as_mesh, is_mesh_list
from warpvdb._api.types import MeshLike
from warpvdb._errors import InputError
from warpvdb._grid.arguments import described


def paint(grid: Grid, mesh: MeshLike | Sequence[MeshLike]) -> dict[str, Field]:
    """`Field`s of `base_color` (sRGB, three channels), `metallic`, `roughness` and `alpha`, all in [0, 1].

    Each voxel takes the mean around the nearest point of the mesh. A batch takes one mesh, or one for each grid.
    Faces without a material are white, rough and not metal.
    """
    return painted(grid, mesh, as_stored=False)


def painted(grid: Grid, mesh: MeshLike | Sequence[MeshLike], *, as_stored: bool) -> dict[str, Field]:
    from warpvdb._bvh.fit import Fit
    from warpvdb._texture.paint import PAINTED_MAPS, blank_paint, paint_voxels
    from warpvdb._texture.shading import make_shader

    if not isinstance(grid, Grid):
        raise InputError(f"grid must be a Grid, not {described(grid)}")
    given = cast(Sequence[MeshLike], mesh if is_mesh_list(mesh) else [mesh])
    if is_mesh_list(mesh) and len(given) != len(grid):
        raise InputError(f"there are {len(given):,} meshes for {len(grid):,} grids; give one, or one for each")
    values = blank_paint(grid.num_voxels, grid.device)
    for number in range(len(grid)):
        if number < len(given):
            source = as_mesh(given[number], grid.device, textures=True).to(grid.device)
            if not source.num_faces:
                raise InputError("the mesh is empty: it has no faces")
            fit, shader = (
                Fit(source._arrays),
                make_shader(source.faces, source._attributes.get("color"), source._look, PAINTED_MAPS),
            )
        paint_voxels(fit, shader, grid._arrays, number, as_stored, values)
    return {name: Field._wrap(grid, each, 0.0, "values") for name, each in values.items()}
