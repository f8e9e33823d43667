"""Previews of meshes."""

import math

import numpy as np
import warp as wp
from PIL import Image

from warpvdb._bvh.fit import Fit
from warpvdb._mesh.measures import in_unit_cube
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._preview.camera import Camera
from warpvdb._preview.pictures import SURFACE_COLOR, Canvas, rgb
from warpvdb._preview.shading import Film
from warpvdb._texture.shading import Shader
from warpvdb._texture.views import see


def preview_mesh(
    mesh: TriangleMesh, canvas: Canvas, camera: Camera, color: str | None, shader: "Shader | None", two_sided: bool
) -> Image.Image:
    """A `shader` gives the colours in place of `color`."""
    tint = rgb(SURFACE_COLOR if color is None else color, "color")

    def draw(_: int, size: int) -> Image.Image:
        if not mesh.num_faces or not np.ptp(mesh.bounds, axis=0).any():
            return Image.new("RGBA", (size, size))
        (center, width), (vertices, back) = camera.window(mesh), in_unit_cube(mesh.vertices, mesh.bounds)
        film = Film(camera.axes, (center - back[:3, 3]) / back[0, 0], width / back[0, 0], size, mesh.device)
        fit = Fit(TriangleMesh(vertices, mesh.faces))
        origins, direction = film.rays(nearest=1.0)
        if shader is None:
            hits = fit.raycast(origins, direction, math.inf)
            return film.develop(hits.distance, hits.normal, tint, two_sided=two_sided)
        view = see(fit, shader, origins, wp.vec3(camera.axes[2]))
        shaded = view.colors, view.normals
        return film.develop(view.depths, view.face_normals.view(wp.float32), tint, shaded=shaded, two_sided=two_sided)

    return canvas.finish(1, draw)
