"""A mesh's parts, for the formats that hold each as an object of its own."""

from dataclasses import replace

import numpy as np

from warpvdb._io.meshes.data import CornerValues, MeshData


def faces_by_part(mesh: MeshData) -> list[tuple[str, np.ndarray]]:
    """Each part's name and its rows of the faces. Faces that are in no part make one without a name."""
    look = mesh.appearance
    if look.face_parts is None or not len(mesh.faces):
        return [("", np.arange(len(mesh.faces)))]
    order = np.argsort(look.face_parts, kind="stable")
    numbers, starts = np.unique(look.face_parts[order], return_index=True)
    names = (*look.part_names, "")
    return [(names[number], rows) for number, rows in zip(numbers, np.split(order, starts[1:]), strict=True)]


def separate_parts(mesh: MeshData) -> list[tuple[str, MeshData]]:
    """Each part's name and its mesh. All keep the whole list of materials, so their numbers stay the same."""
    parts = faces_by_part(mesh)
    if len(parts) == 1:
        return [(parts[0][0], mesh)]
    return [(name, with_faces(mesh, rows)) for name, rows in parts]


def with_faces(mesh: MeshData, chosen: np.ndarray) -> MeshData:
    """Some of the faces, given as rows or as a mask, with only the vertices and values that they use."""
    used, faces = np.unique(mesh.faces[chosen], return_inverse=True)
    look = mesh.appearance.of_faces(chosen)
    look = replace(
        look,
        uv_sets=tuple(map(_trimmed, look.uv_sets)),
        normals=look.normals and _trimmed(look.normals),
        tangents=look.tangents and _trimmed(look.tangents),
    )
    attributes = {name: values[used] for name, values in mesh.attributes.items()}
    return MeshData(mesh.vertices[used], faces.reshape(-1, 3), [], attributes, look, mesh.frame)


def _trimmed(table: CornerValues) -> CornerValues:
    used, rows = np.unique(table.rows, return_inverse=True)
    return CornerValues(table.values[used], rows.reshape(-1, 3))
