"""A mesh with its look, for the jobs below `Mesh` that change its faces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import warp as wp

from warpvdb._io.meshes.data import Appearance, MeshData
from warpvdb._io.meshes.scene import join
from warpvdb._mesh.intake import checked_mesh
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.memory import upload

Soundness = Literal["whole", "parts"]  # "parts": each by itself, so that they may overlap


@dataclass(frozen=True, eq=False)
class Model:
    arrays: TriangleMesh
    attributes: Mapping[str, wp.array] = field(default_factory=dict)
    look: Appearance = Appearance()
    sound: Soundness | None = None  # what a repair has checked

    def of_faces(self, chosen: np.ndarray) -> "Model":
        """Some of the faces, given as rows or as a mask, with only the vertices that they use."""
        device = self.arrays.device
        vertices = self.arrays.vertices
        used, faces = np.unique(self.arrays.faces.numpy()[chosen], return_inverse=True)
        arrays = TriangleMesh(
            upload(vertices.numpy()[used], vertices.dtype, device),
            upload(faces.reshape(-1, 3).astype(np.int32), wp.int32, device),
        )
        attributes = {name: upload(each.numpy()[used], wp.float32, device) for name, each in self.attributes.items()}
        return Model(arrays, attributes, self.look.of_faces(chosen))

    def trimmed(self) -> "Model":
        """Without the vertices that no face uses."""
        is_whole = np.bincount(self.arrays.faces.numpy().ravel(), minlength=self.arrays.num_vertices).all()
        return self if is_whole else self.of_faces(np.arange(self.arrays.num_faces))

    def parts(self) -> list["Model"]:
        """Each of its objects, with the faces that belong to none as one more."""
        numbers = self.look.face_parts
        if numbers is None:
            return [self]
        order = np.argsort(numbers, kind="stable")
        return [self.of_faces(rows) for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)]


def joined(models: Sequence[Model]) -> Model:
    """The models end to end."""
    if len(models) == 1:
        return models[0]
    device = models[0].arrays.device
    pieces = [
        MeshData(
            each.arrays.vertices.numpy(),
            each.arrays.faces.numpy(),
            attributes={name: values.numpy() for name, values in each.attributes.items()},
            appearance=each.look,
        )
        for each in models
    ]
    whole = join(pieces, [])
    attributes = {name: upload(each.astype(np.float32), wp.float32, device) for name, each in whole.attributes.items()}
    return Model(checked_mesh(whole.vertices, whole.faces, device), attributes, whole.appearance)


def rejoined(parts: Sequence[Model], whole: Model) -> Model:
    """What was made of `whole.parts()`, end to end, with the whole's own list of parts."""
    model = joined(parts)
    if whole.look.face_parts is None:
        return model
    numbers = np.concatenate([each.look.face_parts for each in parts if each.look.face_parts is not None])
    return replace(model, look=replace(model.look, part_names=whole.look.part_names, face_parts=numbers))
