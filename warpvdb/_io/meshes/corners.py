"""Parts from polygons whose corners index each kind of value on their own, as FBX, USD, COLLADA and 3MF have them."""

import io
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.data import Appearance, CornerValues, MeshData
from warpvdb._io.meshes.materials import Material, Texture
from warpvdb._io.meshes.polygons import cut_corners
from warpvdb._io.meshes.scene import require_rows


class Polygons:
    """Polygons cut into triangles. `places` are the triangles' corners, and `owners` the polygon of each."""

    def __init__(self, vertices: np.ndarray, sizes: np.ndarray, corners: np.ndarray) -> None:
        if (sizes < 0).any() or sizes.sum(dtype=np.int64) != len(corners):
            raise InputError(
                f"a part's polygons need {sizes.sum(dtype=np.int64):,} corners and it has {len(corners):,}"
            )
        require_rows(corners, len(vertices))
        self.vertices, self.corners = vertices, corners
        self.places, self.owners = cut_corners(vertices, sizes, corners)

    @property
    def faces(self) -> np.ndarray:
        return self.corners[self.places]


def table(values: np.ndarray, rows: np.ndarray, what: str, notes: list[str]) -> CornerValues | None:
    """Values with their (F, 3) rows, or None and a note if the rows are out of range: the shape is still good."""
    if rows.size and not 0 <= rows.min() <= rows.max() < len(values):
        notes.append(f"A part's {what} were left out: they do not fit its faces.")
        return None
    if rows.size < len(values):  # parts that share a table must not each keep all of it
        values, rows = values[rows.ravel()], np.arange(rows.size).reshape(rows.shape)
    return CornerValues(np.nan_to_num(values), rows.astype(np.int64))


def make_part(
    vertices: np.ndarray,
    faces: np.ndarray,
    uv_sets: Sequence[CornerValues | None] = (),
    normals: CornerValues | None = None,
    colors: CornerValues | None = None,
    materials: Sequence[Material | None] = (),
    slots: np.ndarray | None = None,
) -> MeshData:
    """`colors` are sRGB and alpha. `slots` are each face's entry of `materials`; by default the first."""
    attributes, face_colors = {}, None
    if colors:
        at_corners = colors.at_corners()
        at_vertices = np.ones((len(vertices), 4), np.float32)
        at_vertices[faces] = at_corners
        if (at_vertices[faces] == at_corners).all():
            attributes["color"] = at_vertices
        elif (at_corners == at_corners[:, :1]).all():
            face_colors = at_corners[:, 0]
        else:  # a vertex has one colour, so it is repeated for each of those at its corners
            shades = np.unique(colors.values, axis=0, return_inverse=True)[1].ravel()[colors.rows]
            keys = faces.astype(np.int64) * len(colors.values) + shades
            _, firsts, rows = np.unique(keys, return_index=True, return_inverse=True)
            vertices, faces = vertices[faces.ravel()[firsts]], rows.reshape(-1, 3)
            attributes["color"] = at_corners.reshape(-1, 4)[firsts]

    slots = np.zeros(len(faces), np.int64) if slots is None else slots.astype(np.int64)
    slots[(slots < 0) | (slots > len(materials))] = len(materials)
    choices = [*materials, None]
    used = {each: k for k, each in enumerate(dict.fromkeys(filter(None, (choices[k] for k in np.unique(slots)))))}
    numbers = np.array([used.get(each, -1) if each else -1 for each in choices])
    nowhere = CornerValues(np.zeros((1, 2), np.float32), np.zeros_like(faces))
    filled = tuple(each or nowhere for each in uv_sets) if any(uv_sets) else ()
    look = Appearance(filled, normals, tuple(used), numbers[slots] if used else None, face_colors)
    return MeshData(vertices, faces.astype(np.int64), [], attributes, look)


def as_opacity(texture: Texture) -> Texture:
    """For formats that do not say which channel is the opacity: alpha if the image has it, else its grey."""
    from PIL import Image

    assert isinstance(texture.source, bytes)
    image = Image.open(io.BytesIO(texture.source))
    return replace(texture, channel=3 if "A" in image.getbands() or "transparency" in image.info else 0)
