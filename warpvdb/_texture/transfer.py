"""Carrying colours and vertex attributes to another mesh's vertices."""

import math
from collections.abc import Mapping

import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._io.meshes.data import Appearance
from warpvdb._mesh.reals import Reals, load_face, load_row, reals, unit_normal
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.intake import as_array
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._texture.layers import look_onto
from warpvdb._texture.projection import Hierarchy, hierarchy_of
from warpvdb._texture.shading import COLOR_MAPS, Shader, base_color_at, make_shader, srgb_of

wp.set_module_options(FORWARD_ONLY)

_NORMAL_STEPS = wp.constant(4096.0)  # sums are whole numbers, so their order does not matter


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
    first: int, shader: Shader, nearest: wp.array[int], weights: wp.array2d[float], colors: wp.array[wp.vec4]
) -> None:
    """Gives one vertex the colour of its nearest point."""
    v = first + wp.tid()
    colors[v] = srgb_of(base_color_at(shader, nearest[v], wp.vec3(weights[v, 0], weights[v, 1], weights[v, 2])))


@wp.kernel
def _sum_normals(first: int, vertices: Reals, faces: wp.array2d[int], sums: wp.array[int]) -> None:
    """Adds one face's normal to its corners'."""
    face = first + wp.tid()
    a, b, c = load_face(vertices, faces, face)
    normal = wp.vec3(unit_normal(a, b, c)) * _NORMAL_STEPS
    for k in range(9):
        add_int32(sums, 3 * faces[face, k // 3] + k % 3, int(normal[k % 3]))


@wp.kernel
def _project(
    first: int,
    source: Hierarchy,
    shader: Shader,
    surface: Hierarchy,
    vertices: Reals,
    normals: wp.array[int],
    distances: wp.array2d[float],
    voxel: float,
    nearest: wp.array[int],
    weights: wp.array2d[float],
    colors: wp.array[wp.vec4],
) -> None:
    """Gives one vertex what shows along its normal, if anything does, in place of its nearest point."""
    v = first + wp.tid()
    normal = wp.normalize(wp.vec3(wp.vec3i(normals[3 * v], normals[3 * v + 1], normals[3 * v + 2])))
    if wp.length(normal) > 0.0:
        reach = 2.0 * distances[v, 0] + 1.5 * voxel
        look, hit = look_onto(source, shader, surface, load_row(vertices, v), normal, reach)
        if hit.face >= 0:
            colors[v] = srgb_of(look.color)
            nearest[v] = hit.face
            for k in range(3):
                weights[v, k] = hit.weights[k]


def transfer_attributes(
    source: TriangleMesh,
    attributes: Mapping[str, wp.array],
    look: Appearance,
    target: TriangleMesh,
    voxel: float | None = None,
) -> dict[str, wp.array]:
    """The source's attributes at the target's vertices. Materials and face colours go into "color".

    A target that was made from voxels of this size looks along its normals, so each side of a sheet keeps its own.
    """
    device = target.device
    count = target.num_vertices
    if not (attributes or look.tints) or not count:
        return {}
    fit = Fit(source)
    found = fit.closest(target.vertices, None, math.inf)
    weights = as_array(found.barycentric, "weights", wp.float32, device)
    shader = make_shader(source.faces, attributes.get("color"), look, COLOR_MAPS)
    colors = empty(count, wp.vec4, device)
    launch(_shade, count, device, shader, found.face, weights, colors)
    if voxel is not None:
        normals = zeros(3 * count, wp.int32, device)
        launch(_sum_normals, target.num_faces, device, reals(target.vertices), target.faces, normals)
        launch(
            _project,
            count,
            device,
            hierarchy_of(fit),
            shader,
            hierarchy_of(Fit(target)),
            reals(target.vertices),
            normals,
            as_array(found.distance, "distances", wp.float32, device),
            voxel,
            found.face,
            weights,
            colors,
            grain=256,
        )
    carried = {}
    for name in dict.fromkeys([*attributes, *["color"] * look.tints]):
        if name == "color":
            carried[name] = colors.view(wp.float32)
        else:
            carried[name] = empty((count, attributes[name].shape[1]), wp.float32, device)
            launch(_interpolate, count, device, source.faces, found.face, weights, attributes[name], carried[name])
    return carried
