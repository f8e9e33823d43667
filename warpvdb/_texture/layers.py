"""What the eye sees along a ray: each face over those behind it, as far as its alpha lets them through."""

import warp as wp

from warpvdb._bvh.traversal import CLEARANCE
from warpvdb._runtime.optional import is_given
from warpvdb._texture.projection import Hierarchy, Hit, Sight, next_hit, no_hit, sight_onto, through_solid
from warpvdb._texture.shading import Shader, base_color_at, emission_at, material_of, metallic_at, roughness_at

_MOST_LAYERS = wp.constant(32)
_OPAQUE = wp.constant(0.999)


@wp.struct
class Look:
    color: wp.vec4  # linear, with alpha
    metallic: float
    roughness: float
    emission: wp.vec3


@wp.func
def look_at(shader: Shader, face: int, weights: wp.vec3) -> Look:
    look = Look()
    look.color = base_color_at(shader, face, weights)
    look.metallic = metallic_at(shader, face, weights)
    look.roughness = roughness_at(shader, face, weights)
    look.emission = emission_at(shader, face, weights)
    return look


@wp.func
def _mixed(one: Look, other: Look, share: float) -> Look:
    look = Look()
    look.color = wp.lerp(one.color, other.color, share)
    look.metallic = wp.lerp(one.metallic, other.metallic, share)
    look.roughness = wp.lerp(one.roughness, other.roughness, share)
    look.emission = wp.lerp(one.emission, other.emission, share)
    return look


@wp.func
def _layer_at(source: Hierarchy, shader: Shader, sight: Sight, hit: Hit) -> Look:
    """An opaque face lies under any decal in its plane, though rounding may have the ray meet the face first."""
    look = look_at(shader, hit.face, hit.weights)
    if look.color[3] >= _OPAQUE and is_given(shader.face_materials):
        flush = next_hit(source, sight, hit, hit.distance + 0.5 * CLEARANCE)
        if flush.face >= 0 and material_of(shader, flush.face) != material_of(shader, hit.face):
            decal = look_at(shader, flush.face, flush.weights)
            if decal.color[3] < _OPAQUE or flush.face > hit.face:
                look = _mixed(look, decal, decal.color[3])
                look.color = wp.vec4(look.color[0], look.color[1], look.color[2], 1.0)
    return look


@wp.func
def _shows(shader: Shader, sight: Sight, before: Hit, hit: Hit, alpha: float) -> bool:
    """The back of a see-through thing adds nothing to its front, and an edge is met once for each of its faces."""
    if hit.is_back and (alpha < _OPAQUE or hit.distance > sight.reach):
        return False
    is_same_layer = material_of(shader, hit.face) == material_of(shader, before.face)
    return alpha >= _OPAQUE or not is_same_layer or hit.distance - before.distance > 0.5 * CLEARANCE


@wp.func
def look_along(source: Hierarchy, shader: Shader, sight: Sight) -> tuple[Look, Hit]:
    """Also gives the hit that shows most within the sight's reach. Its face is -1 if there is none."""
    main = next_hit(source, sight, no_hit(), sight.reach)
    if main.face < 0:
        return Look(), main
    look = _layer_at(source, shader, sight, main)
    covered = look.color[3]
    most = covered
    hit = main
    layers = int(1)
    while covered < _OPAQUE and layers < _MOST_LAYERS:
        layers += 1
        before = hit
        hit = next_hit(source, sight, before, sight.depth)
        if hit.face < 0:
            break
        layer = _layer_at(source, shader, sight, hit)
        shown = (1.0 - covered) * layer.color[3]
        if shown > 0.0 and _shows(shader, sight, before, hit, layer.color[3]):
            covered += shown
            look = _mixed(look, layer, shown / covered)
            if shown > most and hit.distance <= sight.reach:  # a buried part lends its colour, not its relief
                main = hit
                most = shown
    color = look.color
    look.color = wp.vec4(color[0], color[1], color[2], covered)
    return look, main


@wp.func
def look_onto(
    source: Hierarchy, shader: Shader, surface: Hierarchy, point: wp.vec3d, normal: wp.vec3, reach: float
) -> tuple[Look, Hit]:
    """What shows at a point of a surface that lies within `reach` of the source."""
    sight = sight_onto(source, surface, point, normal, reach)
    look, hit = look_along(source, shader, sight)
    if hit.face >= 0 and look.color[3] < _OPAQUE:
        look, hit = look_along(source, shader, through_solid(sight, source, surface, point))
    return look, hit
