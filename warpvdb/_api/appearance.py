"""The pipeline's last stages, which give a surface the look of its source. Each also gives notes on what it did."""

from dataclasses import replace
from typing import TYPE_CHECKING

from warpvdb._api.mesh import Mesh
from warpvdb._errors import LimitError
from warpvdb._io.meshes.data import lost_channels_note
from warpvdb._limits import MAX_TEXTURE_SIZE
from warpvdb._runtime.intake import whole_number

if TYPE_CHECKING:
    from warpvdb._texture.volumes import Volume

_LEAST_PADDING = 0.5  # texels; with less, filtering mixes the colours of charts that lie side by side


def checked_texture_size(given: object) -> int | None:
    if given is None:
        return None
    if (size := whole_number(given, "texture_size", 16)) > MAX_TEXTURE_SIZE:
        raise LimitError(f"texture_size is {size:,} and the limit is {MAX_TEXTURE_SIZE:,}")
    return size


def with_attributes(surface: Mesh, source: Mesh, voxel: float) -> tuple[Mesh, list[str]]:
    from warpvdb._texture.transfer import transfer_attributes

    source = source.to(surface.device)
    attributes = transfer_attributes(source._arrays, source._attributes, source._look, surface._arrays, voxel)
    if not attributes:
        return surface, ["The input has no colours or vertex attributes to keep."]
    lost = {channel for each in source.materials for channel in each._channels()} - {"base colour map", "opacity"}
    notes = [f"Carried over: {', '.join(attributes)}.", *lost_channels_note(lost)]
    return surface._derived(surface._arrays, attributes), notes


def with_textures(
    surface: Mesh, source: Mesh, size: int, voxel: float, volume: "Volume | None" = None, *, two_sided: bool = False
) -> tuple[Mesh, list[str]]:
    from warpvdb._bvh.fit import Fit
    from warpvdb._texture.atlas.unwrap import unwrap
    from warpvdb._texture.bake import bake

    if not surface.num_faces:
        return surface, []
    source = source.to(surface.device)
    atlas = unwrap(surface._arrays, size)
    fit = Fit(surface._arrays)
    # Colours on the vertices would multiply those of the texture.
    textured = surface._derived(
        surface._arrays, {name: each for name, each in surface._attributes.items() if name != "color"}
    )
    look = bake(
        source._arrays, source._attributes, source._look, fit, atlas.uv, size, voxel, volume, two_sided=two_sided
    )
    textured._look = replace(look, part_names=surface._look.part_names, face_parts=surface._look.face_parts)
    notes = [f"Baked into {size} × {size} textures, in {atlas.charts:,} charts."]
    if atlas.padding < _LEAST_PADDING:
        notes.append("The charts are so close that their colours may mix; give a larger texture_size or fewer faces.")
    return textured, notes
