"""One glTF primitive as triangles, with its morph targets and its skin applied."""

from dataclasses import replace

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.colors import to_srgb, with_alpha
from warpvdb._io.meshes.data import Appearance, CornerValues, MeshData
from warpvdb._io.meshes.gltf.buffers import Document, Json
from warpvdb._io.meshes.materials import Material
from warpvdb._io.meshes.polygons import strip_triangles
from warpvdb._io.meshes.scene import require_rows

POINTS, TRIANGLES, STRIP, FAN = 0, 4, 5, 6


def declared_size(document: Document, primitive: Json) -> tuple[int, int]:
    """How many vertices it uses at most, and how many faces it has, from the JSON alone."""
    vertices = document.count(primitive["attributes"]["POSITION"])
    corners = document.count(primitive["indices"]) if "indices" in primitive else vertices
    return min(vertices, corners), corners // 3 if primitive.get("mode", TRIANGLES) == TRIANGLES else max(
        corners - 2, 0
    )


def read_primitive(
    document: Document,
    primitive: Json,
    material: Material | None,
    weights: list[float],
    joints: np.ndarray | None,
    shares_vertices: bool,
) -> MeshData:
    """One that shares its vertex arrays with other primitives takes only the rows that it uses."""
    names, unpacked = primitive["attributes"], document.unpack_draco(primitive)
    count = len(document.array(names["POSITION"], 3))
    corners = np.arange(count)
    if unpacked is not None:
        faces = unpacked
    else:
        if "indices" in primitive:
            corners = document.array(primitive["indices"], 1)[:, 0].astype(np.int64, casting="safe")
        faces = _triangles(corners, primitive.get("mode", TRIANGLES))
    require_rows(faces, count)
    used: np.ndarray | slice = slice(None)
    if shares_vertices:
        used, renumbered = np.unique(faces, return_inverse=True)
        faces = renumbered.reshape(-1, 3)

    def rows(accessor: int, width: int | None = None) -> np.ndarray:
        values = document.array(accessor, width, count)
        if len(values) < count:
            raise InputError(f"accessor {accessor} has {len(values):,} rows, for a primitive of {count:,} vertices")
        return values[:count][used]

    def morphed(name: str) -> np.ndarray:
        values = rows(names[name], 3).astype(np.float64)
        for weight, target in zip(weights, primitive.get("targets", ()), strict=False):
            if weight and name in target:
                values += float(weight) * rows(target[name], 3)
        return values

    vertices, normals = morphed("POSITION"), morphed("NORMAL") if "NORMAL" in names else None
    if joints is not None:
        sets = [name.removeprefix("JOINTS_") for name in names if name.startswith("JOINTS_")]
        bones, shares = (np.hstack([rows(names[f"{kind}_{k}"], 4) for k in sets]) for kind in ("JOINTS", "WEIGHTS"))
        vertices, normals, mirrored = _skinned(vertices, normals, joints, bones, shares)
        faces = faces[:, [0, 2, 1]] if mirrored else faces

    mesh = MeshData(vertices, faces)
    for name, accessor in names.items():
        if name == "COLOR_0":
            mesh.attributes["color"] = to_srgb(with_alpha(rows(accessor)))
        elif name.startswith("_") and name.lstrip("_") not in ("", "color"):
            mesh.attributes[name.lstrip("_")] = rows(accessor)
    uv_sets: list[CornerValues] = []
    wanted = 1 + max((texture.uv_set for _, texture in material._textures()), default=0) if material else 1
    while len(uv_sets) < wanted and (name := f"TEXCOORD_{len(uv_sets)}") in names:
        uv_sets.append(CornerValues((rows(names[name], 2) * [1.0, -1.0] + [0, 1]).astype(np.float32), faces))
    if material and len(uv_sets) < wanted:
        unmapped = {name: None for name, texture in material._textures() if texture.uv_set >= len(uv_sets)}
        material = replace(material, **unmapped) if unmapped else material  # type: ignore[arg-type]
    mesh.appearance = Appearance(
        tuple(uv_sets),
        None if normals is None else CornerValues(normals, faces),
        (material,) if material else (),
        np.zeros(len(faces), np.int32) if material else None,
        blends_in_linear_light=True,
    )
    return mesh


def _skinned(
    vertices: np.ndarray, normals: np.ndarray | None, joints: np.ndarray, bones: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None, bool]:
    """Linear blend skinning. A vertex without weights follows the first joint, as in viewers."""
    shares = shares.astype(np.float64)
    shares[shares.sum(axis=1) == 0, 0] = 1
    bones = np.where(shares > 0, bones, 0).astype(np.int64)
    require_rows(bones, len(joints), "joint")
    blend = np.zeros((len(vertices), 3, 4))
    for bone, share in zip(bones.T, shares.T / shares.sum(axis=1), strict=True):
        blend += share[:, None, None] * joints[bone, :3]
    linear = blend[:, :, :3]
    mirrored = bool(np.sign(np.linalg.det(np.nan_to_num(linear))).sum() < 0)
    moved = np.einsum("vij,vj->vi", linear, vertices) + blend[:, :, 3]
    return moved, None if normals is None else np.einsum("vij,vj->vi", linear, normals), mirrored


def _triangles(corners: np.ndarray, mode: int) -> np.ndarray:
    if mode == STRIP:
        return strip_triangles(corners)
    if mode == FAN:
        return np.stack(np.broadcast_arrays(corners[:1], corners[1:-1], corners[2:]), axis=1)
    if len(corners) % 3:
        raise InputError(f"a list of triangles has {len(corners):,} corners, which is not a multiple of three")
    return corners.reshape(-1, 3)
