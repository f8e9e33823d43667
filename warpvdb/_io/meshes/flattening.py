"""An appearance for formats that hold less than glTF: one set of UVs, and a colour or a map but not both."""

from dataclasses import replace

import numpy as np

from warpvdb._io.meshes.colors import to_linear, to_srgb
from warpvdb._io.meshes.data import Appearance, CornerValues
from warpvdb._io.meshes.materials import UNMOVED, Material, Texture


def in_one_uv_set(look: Appearance) -> Appearance:
    """Each face gets the coordinates of its first texture, transform applied. Textures mapped otherwise are dropped."""
    leads = [next((texture for _, texture in each._textures()), None) for each in look.materials]
    if not look.uv_sets or all(_mapping(each) == (0, UNMOVED) for m in look.materials for _, each in m._textures()):
        return look
    uv, materials = look.uv_sets[0].at_corners(), list(look.materials)
    for number, lead in enumerate(leads):
        if lead is not None and lead.uv_set < len(look.uv_sets):
            own, transform = np.asarray(look.face_materials) == number, np.array(lead.transform)
            uv[own] = look.uv_sets[lead.uv_set].of_faces(own).at_corners() @ transform[:, :2].T + transform[:, 2]
            maps = {
                name: replace(texture, uv_set=0, transform=UNMOVED) if _mapping(texture) == _mapping(lead) else None
                for name, texture in materials[number]._textures()
            }
            materials[number] = replace(materials[number], **maps)  # type: ignore[arg-type]
    return replace(look, uv_sets=(CornerValues.of(uv),), materials=tuple(materials))


def textures_beyond_one_uv_set(look: Appearance) -> list[str]:
    """Those that `in_one_uv_set` drops, such as "the normal texture"."""
    names = set()
    for material in look.materials:
        mappings = {name: _mapping(texture) for name, texture in material._textures()}
        names |= {name for name, mapping in mappings.items() if mapping != next(iter(mappings.values()))}
    return [f"the {name.replace('_', ' ')}" for name in sorted(names)]


def _mapping(texture: Texture) -> tuple[int, object]:
    return texture.uv_set, texture.transform


def tinted_color_map(material: Material) -> Texture | None:
    """The base colour's texture times its factor. Its alpha is gone if the material is opaque."""
    texture = material.base_color_texture
    if texture is None or (material.base_color[:3] == (1, 1, 1) and material.alpha_mode != "opaque"):
        return texture
    pixels = texture.pixels()
    levels = to_srgb(to_linear(np.arange(256)[:, None] / [255, 255, 255]) * np.clip(material.base_color[:3], 0, 1))
    levels = np.c_[np.rint(255 * levels), np.full(256, 255) if material.alpha_mode == "opaque" else np.arange(256)]
    tinted = levels.astype(np.uint8)[pixels, np.arange(4)]
    return texture if np.array_equal(tinted, pixels) else replace(texture, source=tinted)


def with_face_colors_as_materials(look: Appearance) -> Appearance:
    """A material for each pair of a material and an 8-bit face colour."""
    if look.face_colors is None:
        return look
    numbers = np.full(len(look.face_colors), -1) if look.face_materials is None else look.face_materials
    kinds, chosen = np.unique(np.c_[numbers, np.rint(255 * look.face_colors)].astype(int), axis=0, return_inverse=True)
    materials = []
    for number, *color in kinds:
        material = (*look.materials, Material(alpha_mode="blend" if color[3] < 255 else "opaque"))[number]
        tint = to_linear(np.array(color) / 255) * material.base_color
        materials.append(replace(material, base_color=tuple(tint.tolist())))
    return replace(look, materials=tuple(materials), face_materials=chosen.ravel(), face_colors=None)


def flat_colors(look: Appearance, face_count: int) -> np.ndarray:
    """(F, 4) sRGB: each face's colour times its material's, which counts as white if it has a colour map."""
    colors = np.ones((face_count, 4)) if look.face_colors is None else to_linear(look.face_colors)
    if look.face_materials is not None:
        factors = np.ones((len(look.materials) + 1, 4))
        for factor, each in zip(factors, look.materials, strict=False):
            factor[:3] = 1 if each.base_color_texture else each.base_color[:3]
            factor[3] = 1 if each.alpha_mode == "opaque" else each.base_color[3]
        colors = colors * factors[look.face_materials]
    return to_srgb(colors.clip(0, 1))
