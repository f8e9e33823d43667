"""From a surface to its atlas: grow charts, project them, cut those that overlap themselves, and pack them."""

import math
from typing import NamedTuple

import numpy as np

from warpvdb._errors import LimitError
from warpvdb._io.meshes.data import CornerValues
from warpvdb._limits import MAX_TEXTURED_FACES
from warpvdb._mesh.measures import mass_properties
from warpvdb._mesh.parts import first_at_position
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.memory import gathered, read_array, upload_int32
from warpvdb._texture.atlas.charts import grow_charts
from warpvdb._texture.atlas.flattening import into_boxes, project
from warpvdb._texture.atlas.overlaps import without_overlaps
from warpvdb._texture.atlas.packing import pack


class Atlas(NamedTuple):
    uv: CornerValues
    charts: int
    padding: float  # texels around each chart


def unwrap(mesh: TriangleMesh, size: int) -> Atlas:
    """The mesh must have some area."""
    if mesh.num_faces > MAX_TEXTURED_FACES:
        raise LimitError(
            f"the surface has {mesh.num_faces:,} faces and the limit for a texture is {MAX_TEXTURED_FACES:,}; "
            "give max_faces or tolerance"
        )
    scale = 1 / math.sqrt(mass_properties(mesh.vertices, mesh.faces, mesh.bounds).area)
    corners = gathered(first_at_position(mesh.vertices), mesh.faces.flatten())
    grown = grow_charts(mesh, corners, scale)
    projected = project(mesh, grown, scale)
    names, numbers = np.unique(read_array(without_overlaps(grown, projected)), return_inverse=True)
    charts = upload_int32(numbers, mesh.device)
    points, sizes = into_boxes(projected, charts, len(names))
    uv, padding = pack(points, charts, sizes, size)

    # The corners of one chart at one vertex share a row, which tells the tangents where the seams are.
    keys = numbers.repeat(3) * mesh.num_vertices + read_array(corners)
    _, firsts, rows = np.unique(keys, return_index=True, return_inverse=True)
    return Atlas(CornerValues(uv.numpy()[firsts], rows.reshape(-1, 3).astype(np.int32)), len(names), padding)
