"""A mesh's materials on the device, and kernel functions that evaluate them at a point of a face."""

from collections.abc import Collection

import numpy as np
import warp as wp

from warpvdb._io.meshes.colors import to_linear
from warpvdb._io.meshes.data import Appearance
from warpvdb._io.meshes.materials import Material
from warpvdb._mesh.reals import Reals, load_face, unit_normal
from warpvdb._runtime.launch import FORWARD_ONLY
from warpvdb._runtime.memory import upload
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.structs import make, numpy_dtype
from warpvdb._texture.frames import uv_axes
from warpvdb._texture.images import upload_images

wp.set_module_options(FORWARD_ONLY)

MAPS = ("base_color", "alpha", "metallic", "roughness", "emission", "normal")
COLOR_MAPS = MAPS[:2]
BASE_COLOR, ALPHA, METALLIC, ROUGHNESS, EMISSION, NORMAL = range(6)
_WRAPS = ("repeat", "clamp", "mirror")
_REPEAT, _CLAMP = 0, 1
_ALPHA_MODES = ("opaque", "mask", "blend")
_OPAQUE, _MASK = 0, 1


@wp.struct
class Map:
    """One texture of one material. Its width is 0 if there is none."""

    start: int  # among all texels
    width: int
    height: int
    channel: int
    uv_set: int
    wrap_u: int
    wrap_v: int
    nearest: int
    to_u: wp.vec3
    to_v: wp.vec3


@wp.struct
class Factors:
    base_color: wp.vec4
    emission: wp.vec3
    metallic: float
    roughness: float
    normal_scale: float
    alpha_cutoff: float
    alpha_mode: int


@wp.struct
class Shader:
    """Material 0 is that of faces without one. Arrays that the mesh lacks are empty."""

    faces: wp.array2d[int]
    vertex_colors: wp.array2d[float]
    face_colors: wp.array[wp.vec4]  # linear
    face_materials: wp.array[int]
    uv: wp.array3d[wp.vec2]  # by set, face and corner
    normals: wp.array2d[wp.vec3]  # by face and corner
    factors: wp.array[Factors]
    maps: wp.array2d[Map]  # by material and kind
    texels: wp.array[wp.vec4ub]
    linear_levels: wp.array[float]  # for each 8-bit sRGB level
    blends_in_linear_light: int


def make_shader(faces: wp.array, colors: wp.array | None, look: Appearance, wanted: Collection[str] = MAPS) -> Shader:
    """Only the images of the `wanted` maps are decoded."""
    device, materials = faces.device, (Material(alpha_mode="blend"), *look.materials)
    textures = {
        (number, kind): texture
        for number, material in enumerate(materials)
        for kind, name in enumerate(MAPS)
        if name in wanted and (texture := getattr(material, f"{name}_texture")) and texture.uv_set < len(look.uv_sets)
    }
    texels, layouts = upload_images(textures.values(), device)
    factors, maps = np.zeros(len(materials), numpy_dtype(Factors)), np.zeros((len(materials), 6), numpy_dtype(Map))
    for number, each in enumerate(materials):
        numbers = each.metallic, each.roughness, each.normal_scale, each.alpha_cutoff
        factors[number] = (each.base_color, each.emission, *numbers, _ALPHA_MODES.index(each.alpha_mode))
    for (place, texture), layout in zip(textures.items(), layouts, strict=True):
        mapping = texture.channel, texture.uv_set, *map(_WRAPS.index, texture.wrap), texture.nearest
        maps[place] = (*layout, *mapping, *texture.transform)

    def sent(values: np.ndarray | None, dtype: type) -> wp.array | None:
        return None if values is None else upload(values, dtype, device)

    return make(
        Shader,
        faces=faces,
        vertex_colors=colors,
        face_colors=sent(None if look.face_colors is None else to_linear(look.face_colors).astype(np.float32), wp.vec4),
        face_materials=sent(
            None if look.face_materials is None else (look.face_materials + 1).astype(np.int32), wp.int32
        ),
        uv=sent(np.stack([each.at_corners() for each in look.uv_sets]) if textures else None, wp.vec2),
        normals=sent(look.normals.at_corners() if look.normals and "normal" in wanted else None, wp.vec3),
        factors=wp.array(factors, Factors, device=device),
        maps=wp.array(maps, Map, device=device),
        texels=texels,
        linear_levels=sent(to_linear(np.arange(256, dtype=np.float32)[:, None] / 255)[:, 0], wp.float32),
        blends_in_linear_light=int(look.blends_in_linear_light),
    )


@wp.func
def linear_of(color: wp.vec4) -> wp.vec4:
    """From sRGB. Alpha stays."""
    result = color
    for k in range(3):
        result[k] = wp.where(color[k] < 0.04045, color[k] / 12.92, wp.pow((wp.abs(color[k]) + 0.055) / 1.055, 2.4))
    return result


@wp.func
def srgb_of(color: wp.vec4) -> wp.vec4:
    """From linear light, clipped to [0, 1]."""
    result = wp.vec4(0.0, 0.0, 0.0, wp.clamp(color[3], 0.0, 1.0))
    for k in range(3):
        level = wp.clamp(color[k], 0.0, 1.0)
        result[k] = wp.where(level < 0.0031308, 12.92 * level, 1.055 * wp.pow(level, 1.0 / 2.4) - 0.055)
    return result


@wp.func
def material_of(shader: Shader, face: int) -> int:
    if is_given(shader.face_materials):
        return shader.face_materials[face]
    return 0


@wp.func
def uv_at(shader: Shader, texture: Map, face: int, weights: wp.vec3) -> wp.vec2:
    uv = wp.vec2()
    for k in range(3):
        uv += weights[k] * shader.uv[texture.uv_set, face, k]
    point = wp.vec3(uv[0], uv[1], 1.0)
    return wp.vec2(wp.dot(texture.to_u, point), wp.dot(texture.to_v, point))


@wp.func
def _wrapped(coordinate: float, wrap: int) -> float:
    """In [0, 1]. A texture's own border belongs to it, not to its next copy."""
    if not wp.isfinite(coordinate):
        return 0.0
    if wrap == _CLAMP or wp.abs(coordinate - 0.5) < 0.5001:
        return wp.clamp(coordinate, 0.0, 1.0)
    if wrap == _REPEAT:
        return coordinate - wp.floor(coordinate)
    return 1.0 - wp.abs(coordinate - 2.0 * wp.floor(0.5 * coordinate) - 1.0)


@wp.func
def texel_at(shader: Shader, texture: Map, face: int, weights: wp.vec3, is_srgb: bool) -> wp.vec4:
    """Filtered in linear light; all ones where there is no texture."""
    if texture.width == 0:
        return wp.vec4(1.0)
    uv = uv_at(shader, texture, face, weights)
    x = _wrapped(uv[0], texture.wrap_u) * float(texture.width) - 0.5
    y = (1.0 - _wrapped(uv[1], texture.wrap_v)) * float(texture.height) - 0.5
    if texture.nearest != 0:
        x, y = wp.floor(x + 0.5), wp.floor(y + 0.5)
    total = wp.vec4()
    for corner in range(4):
        i, j = wp.floor(x) + float(corner & 1), wp.floor(y) + float(corner >> 1)
        row, column = wp.clamp(int(j), 0, texture.height - 1), wp.clamp(int(i), 0, texture.width - 1)
        levels = shader.texels[texture.start + row * texture.width + column]
        value = wp.vec4(levels) / 255.0
        if is_srgb:
            for k in range(3):
                value[k] = shader.linear_levels[int(levels[k])]
        total += value * ((1.0 - wp.abs(x - i)) * (1.0 - wp.abs(y - j)))
    return total


@wp.func
def _channel_at(shader: Shader, kind: int, face: int, weights: wp.vec3) -> float:
    texture = shader.maps[material_of(shader, face), kind]
    return texel_at(shader, texture, face, weights, False)[texture.channel]


@wp.func
def _vertex_color_at(shader: Shader, face: int, weights: wp.vec3) -> wp.vec4:
    total = wp.vec4()
    for corner in range(3):
        color = wp.vec4()
        for k in range(4):
            color[k] = shader.vertex_colors[shader.faces[face, corner], k]
        if shader.blends_in_linear_light != 0:
            color = linear_of(color)
        total += weights[corner] * color
    if shader.blends_in_linear_light != 0:
        return total
    return linear_of(total)


@wp.func
def base_color_at(shader: Shader, face: int, weights: wp.vec3) -> wp.vec4:
    """Linear colour and alpha: the product of the vertices', the face's and the material's."""
    material = material_of(shader, face)
    factors = shader.factors[material]
    texel = texel_at(shader, shader.maps[material, BASE_COLOR], face, weights, True)
    color = wp.cw_mul(factors.base_color, wp.vec4(texel[0], texel[1], texel[2], 1.0))
    if shader.vertex_colors.shape[0] > 0:
        color = wp.cw_mul(color, _vertex_color_at(shader, face, weights))
    if is_given(shader.face_colors):
        color = wp.cw_mul(color, shader.face_colors[face])
    alpha = float(1.0)
    if factors.alpha_mode != _OPAQUE:
        alpha = color[3] * _channel_at(shader, ALPHA, face, weights)
    if factors.alpha_mode == _MASK:
        alpha = wp.where(alpha < factors.alpha_cutoff, 0.0, 1.0)
    return wp.vec4(color[0], color[1], color[2], alpha)


@wp.func
def stored_color_at(shader: Shader, face: int, weights: wp.vec3) -> wp.vec4:
    """As TRELLIS.2 has it: the texture's stored value times the linear factor, with no gamma. Alpha is as above."""
    material = material_of(shader, face)
    texel = texel_at(shader, shader.maps[material, BASE_COLOR], face, weights, False)
    color = wp.cw_mul(shader.factors[material].base_color, texel)
    if shader.vertex_colors.shape[0] > 0:
        color = wp.cw_mul(color, srgb_of(_vertex_color_at(shader, face, weights)))
    if is_given(shader.face_colors):
        color = wp.cw_mul(color, srgb_of(shader.face_colors[face]))
    return wp.vec4(color[0], color[1], color[2], base_color_at(shader, face, weights)[3])


@wp.func
def metallic_at(shader: Shader, face: int, weights: wp.vec3) -> float:
    return shader.factors[material_of(shader, face)].metallic * _channel_at(shader, METALLIC, face, weights)


@wp.func
def roughness_at(shader: Shader, face: int, weights: wp.vec3) -> float:
    return shader.factors[material_of(shader, face)].roughness * _channel_at(shader, ROUGHNESS, face, weights)


@wp.func
def emission_at(shader: Shader, face: int, weights: wp.vec3) -> wp.vec3:
    material = material_of(shader, face)
    texel = texel_at(shader, shader.maps[material, EMISSION], face, weights, True)
    return wp.cw_mul(shader.factors[material].emission, wp.vec3(texel[0], texel[1], texel[2]))


@wp.func
def normal_at(shader: Shader, vertices: Reals, face: int, weights: wp.vec3, toward: wp.vec3) -> wp.vec3:
    """The unit shading normal, normal map included, on the side of the face that looks `toward`."""
    a, b, c = load_face(vertices, shader.faces, face)
    flat, normal = wp.vec3(unit_normal(a, b, c)), wp.vec3()
    if shader.normals.shape[0] > 0:
        for k in range(3):
            normal += weights[k] * wp.normalize(shader.normals[face, k])
    normal = wp.where(wp.length(normal) > 1e-3, wp.normalize(normal) * wp.sign(wp.dot(normal, flat)), flat)
    material = material_of(shader, face)
    texture = shader.maps[material, NORMAL]
    if texture.width > 0:
        start = uv_at(shader, texture, face, wp.vec3(1.0, 0.0, 0.0))
        step = uv_at(shader, texture, face, wp.vec3(0.0, 1.0, 0.0)) - start
        other_step = uv_at(shader, texture, face, wp.vec3(0.0, 0.0, 1.0)) - start
        along_u, along_v = uv_axes(b - a, c - a, wp.vec2d(step), wp.vec2d(other_step))
        tangent = wp.normalize(wp.vec3(along_u) - wp.dot(wp.vec3(along_u), normal) * normal)
        bitangent = wp.cross(normal, tangent) * wp.sign(wp.dot(wp.cross(normal, tangent), wp.vec3(along_v)))
        local = 2.0 * texel_at(shader, texture, face, weights, False) - wp.vec4(1.0)
        tilt = shader.factors[material].normal_scale * (local[0] * tangent + local[1] * bitangent)
        normal = wp.normalize(tilt + wp.max(local[2], 1e-3) * normal)
    return normal * wp.sign(wp.dot(flat, toward))
