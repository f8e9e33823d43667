"""What parallel rays see of a mesh's materials."""

from typing import NamedTuple

import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._mesh.reals import Reals, load_face, load_row, reals, unit_normal
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._texture.layers import look_along
from warpvdb._texture.projection import Hierarchy, hierarchy_of, sight_from
from warpvdb._texture.shading import Shader, normal_at

wp.set_module_options(FORWARD_ONLY)


class View(NamedTuple):
    """For each ray, of the face that shows most. The depth is infinite where nothing shows."""

    depths: wp.array
    face_normals: wp.array
    colors: wp.array  # linear, with alpha, of all layers together
    normals: wp.array  # for shading, on the side of the eye


@wp.kernel
def _see(
    first: int,
    source: Hierarchy,
    shader: Shader,
    vertices: Reals,
    origins: Reals,
    toward: wp.vec3,
    depths: wp.array[float],
    face_normals: wp.array[wp.vec3],
    colors: wp.array[wp.vec4],
    normals: wp.array[wp.vec3],
) -> None:
    """Follows one ray."""
    ray = first + wp.tid()
    look, hit = look_along(source, shader, sight_from(source, load_row(origins, ray), -toward))
    colors[ray] = look.color
    depths[ray] = wp.inf
    face_normals[ray] = wp.vec3()
    normals[ray] = wp.vec3()
    if look.color[3] > 0.0:
        a, b, c = load_face(vertices, shader.faces, hit.face)
        depths[ray] = hit.distance / source.scale
        face_normals[ray] = wp.vec3(unit_normal(a, b, c))
        normals[ray] = normal_at(shader, vertices, hit.face, hit.weights, toward)


def see(fit: Fit, shader: Shader, origins: wp.array, toward: wp.vec3) -> View:
    """`toward` is the unit direction to the eye."""
    count = origins.shape[0]
    device = fit.mesh.device
    view = View(*(empty(count, dtype, device) for dtype in (wp.float32, wp.vec3, wp.vec4, wp.vec3)))
    vertices = reals(fit.mesh.vertices)
    launch(_see, count, device, hierarchy_of(fit), shader, vertices, reals(origins), toward, *view, grain=256)
    return view
