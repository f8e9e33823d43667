"""Carrying colours and vertex attributes to another mesh's vertices, from the nearest point."""

import math
from collections.abc import Mapping

import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._io.meshes.data import Appearance
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.intake import as_array
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._texture.shading import COLOR_MAPS, Shader, base_color_at, make_shader, srgb_of

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _interpolate(
    first: int,
    faces: wp.array2d[int],
    nearest: wp.array[int],
    weights: wp.array2d[float],
    values: wp.array2d[float],
    result: wp.array2d[float],
) -> None:
    v = first + wp.tid()
    for column in range(values.shape[1]):
        total = float(0.0)
        for k in range(3):
            total += weights[v, k] * values[faces[nearest[v], k], column]
        result[v, column] = total


@wp.kernel
def _shade(
    first: int, shader: Shader, nearest: wp.array[int], weights: wp.array2d[float], colors: wp.array2d[float]
) -> None:
    v = first + wp.tid()
    color = srgb_of(base_color_at(shader, nearest[v], wp.vec3(weights[v, 0], weights[v, 1], weights[v, 2])))
    for k in range(4):
        colors[v, k] = color[k]


def transfer_attributes(
    source: TriangleMesh, attributes: Mapping[str, wp.array], look: Appearance, target: TriangleMesh
) -> dict[str, wp.array]:
    """The source's attributes at the target's vertices. Materials and face colours go into "color"."""
    device, count, carried = target.device, target.num_vertices, {}
    if not (attributes or look.tints) or not count:
        return {}
    found = Fit(source).closest(target.vertices, None, math.inf)
    weights = as_array(found.barycentric, "weights", wp.float32, device)
    for name in dict.fromkeys([*attributes, *["color"] * look.tints]):
        if name == "color":
            shader = make_shader(source.faces, attributes.get("color"), look, COLOR_MAPS)
            carried[name] = empty((count, 4), wp.float32, device)
            launch(_shade, count, device, shader, found.face, weights, carried[name])
        else:
            carried[name] = empty((count, attributes[name].shape[1]), wp.float32, device)
            launch(_interpolate, count, device, source.faces, found.face, weights, attributes[name], carried[name])
    return carried
