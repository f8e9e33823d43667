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
from warpvdb._texture.views import shade_hits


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
        hits = Fit(TriangleMesh(vertices, mesh.faces)).raycast(*film.rays(nearest=1.0), math.inf)
        shaded = None if shader is None else shade_hits(shader, vertices, hits, wp.vec3(camera.axes[2]))
        return film.develop(hits.distance, hits.normal, tint, shaded=shaded, two_sided=two_sided)

    return canvas.finish(1, draw)
