"""What the eye sees along a ray: each face over those behind it, as far as its alpha lets them through.

The compiler inlines every call, so these functions loop where a second call would read better. Baking then compiles
for a GPU in a fifth of the time.
"""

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
    look = Look()
    shown = hit
    is_decal = bool(False)
    while shown.face >= 0:
        own = look_at(shader, shown.face, shown.weights)
        if is_decal:
            if own.color[3] < _OPAQUE or shown.face > hit.face:
                look = _mixed(look, own, own.color[3])
                look.color = wp.vec4(look.color[0], look.color[1], look.color[2], 1.0)
            break
        look = own
        if not (look.color[3] >= _OPAQUE and is_given(shader.face_materials)):
            break
        shown = next_hit(source, sight, hit, hit.distance + 0.5 * CLEARANCE)
        is_decal = True
        if shown.face >= 0 and material_of(shader, shown.face) == material_of(shader, hit.face):
            break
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
    look = Look()
    main = no_hit()
    hit = no_hit()
    covered = float(0.0)
    most = float(0.0)
    layers = int(0)
    while covered < _OPAQUE and layers < _MOST_LAYERS:
        layers += 1
        before = hit
        hit = next_hit(source, sight, before, wp.where(layers == 1, sight.reach, sight.depth))
        if hit.face < 0:
            break
        layer = _layer_at(source, shader, sight, hit)
        shown = (1.0 - covered) * layer.color[3]
        if layers == 1:
            look = layer
            main = hit
            covered = shown
            most = shown
        elif shown > 0.0 and _shows(shader, sight, before, hit, layer.color[3]):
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
    look = Look()
    hit = no_hit()
    is_through = bool(False)
    while True:
        found, main = look_along(source, shader, sight)
        look = found
        hit = main
        if is_through or hit.face < 0 or not look.color[3] < _OPAQUE:
            break
        sight = through_solid(sight, source, surface, point)
        is_through = True
    return look, hit
