"""What parallel rays see of a mesh's materials."""

import warp as wp

from warpvdb._bvh.rays import RayHits
from warpvdb._mesh.reals import Reals, load_row, reals
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._texture.shading import Shader, base_color_at, normal_at

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _shade(
    first: int,
    shader: Shader,
    vertices: Reals,
    faces: wp.array[int],
    barycentric: Reals,
    toward: wp.vec3,
    colors: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
) -> None:
    ray = first + wp.tid()
    color, normal = wp.vec4(), wp.vec3()
    if faces[ray] >= 0:
        weights = wp.vec3(load_row(barycentric, ray))
        color = base_color_at(shader, faces[ray], weights)
        normal = normal_at(shader, vertices, faces[ray], weights, toward)
    colors[ray] = wp.vec3(color[0], color[1], color[2])
    normals[ray] = normal


def shade_hits(shader: Shader, vertices: wp.array, hits: RayHits, toward: wp.vec3) -> tuple[wp.array, wp.array]:
    """Each ray's linear base colour, and its shading normal on the side of the eye; zero for a miss."""
    count, device = hits.face.size, vertices.device
    colors, normals = empty(count, wp.vec3, device), empty(count, wp.vec3, device)
    inputs = shader, reals(vertices), hits.face, reals(hits.barycentric), toward
    launch(_shade, count, device, *inputs, colors, normals, grain=512)
    return colors, normals
