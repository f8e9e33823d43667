"""The input's UVs, normals, materials, parts and attributes on the repaired faces."""

from dataclasses import replace

import numpy as np
import warp as wp

from warpvdb._io.meshes.data import CornerValues
from warpvdb._mesh.model import Model
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._repair.provenance import corner_weights
from warpvdb._repair.surface import BACK, GIVEN, KINDS
from warpvdb._runtime.memory import upload

_FLAT = 0.9  # the least cosine between a sheet and its back; the rims stand across both


def with_look(model: Model, mesh: TriangleMesh, origins: wp.array) -> Model:
    """A new face takes the look of the input face beside it. Looks stay on the host, as in `Mesh`."""
    source = model.arrays
    attributes = model.attributes
    sources, kinds = np.divmod(origins.numpy(), KINDS)
    look = model.look.of_faces(sources)
    if not (look.uv_sets or look.normals or attributes) or not mesh.num_faces:
        return Model(mesh, {}, look)
    weights, cosines = (each.numpy() for each in corner_weights(source, mesh, origins))

    def blended(values: CornerValues) -> np.ndarray:
        return weights @ values.at_corners()

    look = replace(look, uv_sets=tuple(CornerValues.of(blended(each)) for each in look.uv_sets))
    if look.tangents:
        look = replace(look, tangents=CornerValues.of(blended(look.tangents)))
    if look.normals:
        normals = blended(look.normals)
        # A face that was turned over may have had the wrong order, or the wrong normals too.
        a, b, c = mesh.vertices.numpy()[mesh.faces.numpy()].astype(np.float64).transpose(1, 0, 2)
        normals[(cosines < 0) & ((normals.sum(axis=1) * np.cross(b - a, c - a)).sum(axis=1) < 0)] *= -1
        normals[(kinds != GIVEN) & ((kinds != BACK) | (cosines > -_FLAT))] = 0  # which stands for the face's own
        look = replace(look, normals=CornerValues.of(normals))
    if not attributes:
        return Model(mesh, {}, look)

    # A vertex has one value, so it takes that of its first corner on the input's own faces.
    by_kind = np.argsort(np.repeat(kinds, 3), kind="stable")
    corners = by_kind[np.unique(mesh.faces.numpy().ravel()[by_kind], return_index=True)[1]]
    rows = source.faces.numpy()[sources[corners // 3]]
    shares = weights.reshape(-1, 3, 1)[corners]
    values = {
        name: (np.where(shares > 0, each.numpy()[rows], 0) * shares).sum(axis=1) for name, each in attributes.items()
    }
    return Model(mesh, {name: upload(each, wp.float32, mesh.device) for name, each in values.items()}, look)
