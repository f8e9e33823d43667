"""Baking a source's materials and normals into the textures of a surface that lies near it."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._io.meshes.data import Appearance, CornerValues
from warpvdb._io.meshes.materials import NEARLY_OPAQUE, Material, Texture
from warpvdb._mesh.closest_point import mix
from warpvdb._mesh.reals import Reals, load_face, load_row, reals, store_row
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, upload, upload_int32, zeros
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.structs import make
from warpvdb._texture.frames import corner_frames
from warpvdb._texture.layers import Look, look_at, look_onto
from warpvdb._texture.projection import Hierarchy, hierarchy_of
from warpvdb._texture.shading import (
    Shader,
    make_shader,
    normal_at,
    srgb_of,
)
from warpvdb._texture.volumes import Volume, look_in

wp.set_module_options(FORWARD_ONLY)

_TEXELS_AT_ONCE = 2**22
_OPAQUE_LEVEL = wp.constant(wp.uint8(round(255 * NEARLY_OPAQUE)))
_LEAST_RISE = wp.constant(0.05)  # of a baked normal above the surface


@wp.struct
class _Surface:
    tree: Hierarchy
    vertices: Reals
    faces: wp.array2d[int]
    normals: wp.array[wp.vec3]
    tangents: wp.array[wp.vec4]


@wp.struct
class _Places:
    """A point on some mesh for each texel."""

    face: wp.array[int]
    weights: Reals


@wp.struct
class _Images:
    """One that would be the same all over is empty."""

    color: wp.array[wp.vec4ub]
    normal: wp.array[wp.vec4ub]
    metal: wp.array[wp.vec4ub]
    emission: wp.array[wp.vec4ub]
    emission_scale: float
    has_alpha: wp.array[int]


@wp.kernel
def _texel_centers(first: int, start: int, size: int, centers: wp.array2d[float]) -> None:
    texel = first + wp.tid()
    centers[texel, 0] = (float((start + texel) % size) + 0.5) / float(size)
    centers[texel, 1] = 1.0 - (float((start + texel) // size) + 0.5) / float(size)
    centers[texel, 2] = 0.0


@wp.kernel
def _surface_points(first: int, surface: _Surface, places: _Places, points: Reals) -> None:
    texel = first + wp.tid()
    a, b, c = load_face(surface.vertices, surface.faces, places.face[texel])
    store_row(points, texel, mix(a, b, c, load_row(places.weights, texel)))


@wp.func
def _levels(value: wp.vec4) -> wp.vec4ub:
    levels = wp.vec4ub()
    for k in range(4):
        levels[k] = wp.uint8(255.0 * wp.clamp(value[k], 0.0, 1.0) + 0.5)
    return levels


@wp.func
def _frame_at(surface: _Surface, face: int, weights: wp.vec3) -> tuple[wp.vec3, wp.vec3, wp.vec3]:
    """Tangent, bitangent and normal, interpolated as a glTF viewer does."""
    normal = wp.vec3()
    along = wp.vec4()
    for k in range(3):
        normal += weights[k] * surface.normals[3 * face + k]
        along += weights[k] * surface.tangents[3 * face + k]
    normal = wp.normalize(normal)
    tangent = wp.normalize(wp.vec3(along[0], along[1], along[2]))
    return tangent, wp.sign(along[3]) * wp.cross(normal, tangent), normal


@wp.kernel
def _bake(
    first: int,
    start: int,
    surface: _Surface,
    places: _Places,
    points: Reals,
    source: Hierarchy,
    source_vertices: Reals,
    shader: Shader,
    volume: Volume,
    nearest: _Places,
    voxel: float,
    images: _Images,
) -> None:
    """Fills one texel of each image. A `volume` takes the place of the source's materials."""
    texel = first + wp.tid()
    tangent, bitangent, normal = _frame_at(surface, places.face[texel], wp.vec3(load_row(places.weights, texel)))
    point = load_row(points, texel)
    a, b, c = load_face(source_vertices, shader.faces, nearest.face[texel])
    face = nearest.face[texel]
    weights = wp.vec3(load_row(nearest.weights, texel))
    closest = mix(a, b, c, load_row(nearest.weights, texel))
    distance = float(wp.length(closest - point))
    is_cap = distance > 2.0 * voxel
    look = Look()
    if volume.base_color.shape[0] > 0:
        is_point = a == b and b == c
        look = look_in(volume, wp.where(is_point, point, closest), shader.faces[face, int(wp.argmax(weights))])
        is_cap = is_cap or is_point
    else:
        look, hit = look_onto(source, shader, surface.tree, point, normal, 2.0 * distance + 1.5 * voxel)
        if hit.face >= 0:
            face = hit.face
            weights = hit.weights
            is_cap = False
        else:
            look = look_at(shader, face, weights)

    color = _levels(srgb_of(look.color))
    images.color[start + texel] = color
    if color[3] < _OPAQUE_LEVEL:
        images.has_alpha[0] = 1
    if is_given(images.metal):
        images.metal[start + texel] = _levels(wp.vec4(1.0, look.roughness, look.metallic, 1.0))
    if is_given(images.emission):
        glow = look.emission / images.emission_scale
        images.emission[start + texel] = _levels(srgb_of(wp.vec4(glow[0], glow[1], glow[2], 1.0)))

    # The frame is not quite orthogonal between corners, so the normal is solved for and not projected.
    seen = wp.where(is_cap, normal, normal_at(shader, source_vertices, face, weights, normal))
    local = wp.inverse(wp.matrix_from_cols(tangent, bitangent, normal)) * seen
    local = wp.normalize(wp.vec3(local[0], local[1], wp.max(local[2], _LEAST_RISE)))
    images.normal[start + texel] = _levels(0.5 * wp.vec4(local[0], local[1], local[2], 1.0) + wp.vec4(0.5))


def bake(
    source: TriangleMesh,
    attributes: Mapping[str, wp.array],
    look: Appearance,
    surface: Fit,
    uv: CornerValues,
    size: int,
    voxel: float,
    volume: "Volume | None" = None,
    *,
    two_sided: bool = False,
) -> Appearance:
    """The surface's appearance: its UVs, normals and tangents, and one material with `size` × `size` textures.

    Each texel takes the nearest point of the atlas, so the space between charts is all padding. With a `volume`,
    the source has a vertex for each of its voxels.
    """
    mesh = surface.mesh
    device = surface.mesh.device
    rows = upload_int32(uv.rows, device)
    atlas = Fit(TriangleMesh(upload(np.pad(uv.values, ((0, 0), (0, 1))), wp.float32, device), rows))
    normals, tangents = corner_frames(mesh, upload(uv.values, wp.vec2, device), rows.flatten())
    arrays = {"vertices": reals(mesh.vertices), "faces": mesh.faces, "normals": normals, "tangents": tangents}
    target = make(_Surface, tree=hierarchy_of(surface), **arrays)
    source_fit = Fit(source)
    shader = make_shader(source.faces, attributes.get("color"), look)
    inputs = hierarchy_of(source_fit), reals(source.vertices), shader, make(Volume) if volume is None else volume

    plain, varying = _common_material(look)
    plain = replace(plain, double_sided=two_sided)
    if volume is not None:
        plain = replace(plain, metallic=1.0, roughness=1.0)
        varying = ["metal"]
    pixels = {name: empty(size * size, wp.vec4ub, device) for name in ("color", "normal", *varying)}
    has_alpha = zeros(1, wp.int32, device)
    images = make(_Images, **pixels, emission_scale=max(plain.emission), has_alpha=has_alpha)
    for start in range(0, size * size, _TEXELS_AT_ONCE):
        count = min(_TEXELS_AT_ONCE, size * size - start)
        centers = empty((count, 3), wp.float32, device)
        points = empty((count, 3), mesh.vertices.dtype, device)
        launch(_texel_centers, count, device, start, size, centers)
        places = _nearest(atlas, centers)
        launch(_surface_points, count, device, target, places, reals(points))
        nearest = _nearest(source_fit, points)
        launch(_bake, count, device, start, target, places, reals(points), *inputs, nearest, voxel, images, grain=64)

    material = _with_textures(plain, pixels, size, bool(read(has_alpha)[0]))
    at_corners = (CornerValues.of(each.numpy().reshape(mesh.num_faces, 3, -1)) for each in (normals, tangents))
    return Appearance(
        (uv,), next(at_corners), (material,), np.zeros(mesh.num_faces, np.int32), tangents=next(at_corners)
    )


def _nearest(fit: Fit, points: wp.array) -> _Places:
    found = fit.closest(points, None, math.inf)
    return make(_Places, face=found.face, weights=reals(found.barycentric))


def _common_material(look: Appearance) -> tuple[Material, list[str]]:
    """The factors of the baked material, and which of "metal" and "emission" need an image."""
    has_bare_faces = look.face_materials is None or bool((look.face_materials < 0).any())
    used = [*look.materials, *[Material(alpha_mode="blend")] * has_bare_faces]
    plain = Material("baked", metallic=used[0].metallic, roughness=used[0].roughness, emission=used[0].emission)
    varying = []
    if any(
        m.metallic_texture or m.roughness_texture or (m.metallic, m.roughness) != (plain.metallic, plain.roughness)
        for m in used
    ):
        plain = replace(plain, metallic=1.0, roughness=1.0)
        varying = ["metal"]
    brightest = max(max(each.emission) for each in used)
    if brightest > 0 and any(each.emission_texture or each.emission != plain.emission for each in used):
        plain = replace(plain, emission=(brightest,) * 3)
        varying = [*varying, "emission"]
    return replace(plain, alpha_mode="blend" if any(each.alpha_mode == "blend" for each in used) else "mask"), varying


def _with_textures(plain: Material, pixels: Mapping[str, wp.array], size: int, has_alpha: bool) -> Material:
    """The images stay on the device until they are asked for."""

    def texture(name: str) -> Texture | None:
        if name not in pixels:
            return None
        image = pixels[name]
        return Texture(lambda: image.numpy().reshape(size, size, 4), name, wrap=("clamp", "clamp"))

    color = texture("color")
    metal = texture("metal")
    return replace(
        plain,
        base_color_texture=color,
        alpha_texture=color and replace(color, channel=3),
        alpha_mode=plain.alpha_mode if has_alpha else "opaque",
        metallic_texture=metal and replace(metal, channel=2),
        roughness_texture=metal and replace(metal, channel=1),
        emission_texture=texture("emission"),
        normal_texture=texture("normal"),
    )
