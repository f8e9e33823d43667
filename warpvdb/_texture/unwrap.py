"""Texture coordinates for a surface, from xatlas.

Its search for charts takes quadratic time or worse, so it gets patches of bounded size. It packs all into one atlas.
"""

from typing import NamedTuple

import numpy as np

from warpvdb._bvh.fit import Fit
from warpvdb._errors import LimitError
from warpvdb._io.meshes.data import CornerValues
from warpvdb._limits import MAX_TEXTURED_FACES
from warpvdb._mesh.measures import mass_properties

_LARGEST_PATCH, _SMALLEST_PATCH = 5000, 500  # faces
_PATCH_BUDGET = 100_000_000  # faces times faces in a patch: a few seconds
_LARGEST_LAYOUT = 1024  # texels a side. Packing finer takes longer and gains nothing


class Atlas(NamedTuple):
    uv: CornerValues
    charts: int
    padding: float  # texels around each chart


def unwrap(surface: Fit, size: int) -> Atlas:
    import xatlas

    mesh = surface.mesh
    if mesh.num_faces > MAX_TEXTURED_FACES:
        raise LimitError(
            f"the surface has {mesh.num_faces:,} faces and the limit for a texture is {MAX_TEXTURED_FACES:,}; "
            "give max_faces or tolerance"
        )
    # xatlas passes over faces below a fixed area, so the mean face is made large.
    area = mass_properties(mesh.vertices, mesh.faces, mesh.bounds).area
    vertices = (mesh.vertices.numpy() - mesh.bounds.mean(axis=0)) * (10 * np.sqrt(mesh.num_faces / area))
    faces, atlas = mesh.faces.numpy(), xatlas.Atlas()
    most = min(max(_PATCH_BUDGET // len(faces), _SMALLEST_PATCH), _LARGEST_PATCH)
    patches = _patches(surface, most)
    for patch in patches:
        used, renumbered = np.unique(faces[patch], return_inverse=True)
        atlas.add_mesh(vertices[used].astype(np.float32), renumbered.reshape(-1, 3).astype(np.uint32))
    packing = xatlas.PackOptions()
    packing.resolution, packing.padding, packing.blockAlign = min(size, _LARGEST_LAYOUT), 1, len(patches) > 8
    atlas.generate(xatlas.ChartOptions(), packing)

    tables, rows, start = [], np.empty_like(faces), 0
    for number, patch in enumerate(patches):
        _, corners, uv = atlas.get_mesh(number)
        rows[patch], start = corners + start, start + len(uv)
        tables.append(uv)
    padding = packing.padding * size / max(atlas.width, atlas.height)
    return Atlas(CornerValues(np.concatenate(tables), rows), atlas.chart_count, padding)


def _patches(surface: Fit, most: int) -> list[np.ndarray]:
    """The faces of the highest nodes of the surface's tree that have at most `most`. Each node is compact."""
    order, links, ranges = (each.numpy() for each in surface.tree)
    patches, waiting = [], [0]
    while waiting:
        begin, end = ranges[node := waiting.pop()]
        if end - begin <= most:
            patches.append(order[begin:end])
        else:
            waiting += [links[node] + 1, links[node]]
    return patches
