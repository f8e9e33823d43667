"""glTF 2 scenes, as .gltf or .glb. trimesh skips triangle fans and sparse accessors without a word, so we read them."""

import base64
import json
import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from warpvdb._errors import Error, InputError, LimitError
from warpvdb._io.meshes.colors import plain_names, to_linear
from warpvdb._io.meshes.data import AppearanceNote, MeshData, left_out
from warpvdb._io.meshes.gltf.buffers import Document
from warpvdb._io.meshes.polygons import strip_triangles
from warpvdb._io.meshes.positions import as_float32
from warpvdb._io.meshes.scene import place_parts

_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
_COMPRESSIONS = ("KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression")
_MOST_GLB_BYTES = 2**32 - 1

Json = dict[str, Any]


def read(content: bytes, path: Path) -> MeshData:
    try:
        with np.errstate(all="ignore"):  # vertices that are not finite are reported later, by row
            return _read_scene(Document(content, path))
    except Error:
        raise
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"it is not valid glTF ({type(error).__name__}: {error})") from None


def _read_scene(document: Document) -> MeshData:
    tree = document.tree
    for name in _COMPRESSIONS:
        if name in tree.get("extensionsRequired", ()):
            raise InputError(f"its geometry is compressed with {name}; export it without compression")

    skipped = Counter[str]()
    parts = [(shape, transforms) for _, shape, transforms in placed_primitives(document, skipped)]
    skipped["other scene"] = max(len(tree.get("scenes", ())) - 1, 0)

    notes = [note for noun, count in skipped.items() for note in left_out(count, noun)]
    if tree.get("skins") or tree.get("animations"):
        notes.append("Skins and animations were left out; the mesh is in its stored pose.")
    attributes = (each.get("attributes", ()) for mesh in tree.get("meshes", ()) for each in mesh["primitives"])
    if tree.get("materials") or any("COLOR_0" in names for names in attributes):
        notes.append(AppearanceNote("Materials and colours were left out."))
    return place_parts(parts, notes)


def placed_primitives(document: Document, skipped: Counter[str]) -> list[tuple[Json, MeshData, np.ndarray]]:
    """Each primitive of the default scene that has triangles, those triangles, and its (N, 4, 4) places."""
    placed = []
    shapes: dict[tuple[Any, ...], list[tuple[Json, MeshData]]] = {}
    for node, transform in _placed_nodes(document):
        if "mesh" in node:
            mesh = document.item("meshes", node["mesh"])
            weights = node.get("weights", mesh.get("weights", ()))
            key = (node["mesh"], *weights)
            if key not in shapes:
                shapes[key] = list(_primitives(document, mesh, weights, skipped))
            transforms = transform @ _instances(document, node)
            placed += [(primitive, shape, transforms) for primitive, shape in shapes[key]]
    skipped["unplaced mesh definition"] = len(document.tree.get("meshes", ())) - len({key[0] for key in shapes})
    return placed


def _placed_nodes(document: Document) -> Iterator[tuple[Json, np.ndarray]]:
    """Each node of the default scene with its 4×4 transform to the world, depth first."""
    tree = document.tree
    if not tree.get("nodes"):
        yield from (({"mesh": number}, np.eye(4)) for number in range(len(tree.get("meshes", ()))))
        return
    if tree.get("scenes"):
        roots = document.item("scenes", tree.get("scene", 0)).get("nodes", [])
    else:
        children = {child for node in tree["nodes"] for child in node.get("children", ())}
        roots = [number for number in range(len(tree["nodes"])) if number not in children]
    waiting, seen = [(root, np.eye(4)) for root in reversed(roots)], set()
    while waiting:
        number, above = waiting.pop()
        node = document.item("nodes", number)
        if number in seen:
            raise InputError(f"node {number} is in a loop or has two parents, which glTF does not allow")
        seen.add(number)
        if "matrix" in node:
            transform = above @ np.array(node["matrix"], np.float64).reshape(4, 4).T
        else:
            transform = above @ _matrices(node.get("translation"), node.get("rotation"), node.get("scale"))[0]
        yield node, transform
        waiting += [(child, transform) for child in reversed(node.get("children", ()))]


def _matrices(translation: Any, rotation: Any, scale: Any) -> np.ndarray:
    """(N, 4, 4) from rows of translations, xyzw quaternions and scales; None is no change."""
    shift, turn, stretch = (
        np.array(default if given is None else given, np.float64).reshape(-1, len(default))
        for given, default in ((translation, [0, 0, 0]), (rotation, [0, 0, 0, 1]), (scale, [1, 1, 1]))
    )
    lengths = np.linalg.norm(turn, axis=1, keepdims=True)
    turn = turn / np.where(lengths > 0, lengths, 1)
    axis, cosine = turn[:, None, :3], turn[:, None, 3:]
    swept = 2 * np.cross(axis, np.eye(3))
    turned_axes = np.eye(3) + cosine * swept + np.cross(axis, swept)
    linear = turned_axes.transpose(0, 2, 1) * stretch[:, None, :]
    matrices = np.tile(np.eye(4), (max(len(linear), len(shift)), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = linear, shift
    return matrices


def _instances(document: Document, node: Json) -> np.ndarray:
    arrays = node.get("extensions", {}).get("EXT_mesh_gpu_instancing", {}).get("attributes", {})
    widths = {"TRANSLATION": 3, "ROTATION": 4, "SCALE": 3}
    if not arrays:
        return np.eye(4)[None]
    return _matrices(*(document.array(arrays[name], size) if name in arrays else None for name, size in widths.items()))


def _primitives(
    document: Document, mesh: Json, weights: list[float], skipped: Counter[str]
) -> Iterator[tuple[Json, MeshData]]:
    for primitive in mesh["primitives"]:
        mode = primitive.get("mode", _TRIANGLES)
        if mode not in (_TRIANGLES, _STRIP, _FAN):
            skipped["group of points" if mode == _POINTS else "group of lines"] += 1
            continue
        if "POSITION" not in primitive["attributes"]:
            skipped["positionless primitive"] += 1
            continue
        vertices = document.array(primitive["attributes"]["POSITION"], 3).astype(np.float64)
        for weight, target in zip(weights, primitive.get("targets", ()), strict=False):
            if weight and "POSITION" in target:
                vertices += float(weight) * document.array(target["POSITION"], 3)
        corners = np.arange(len(vertices))
        if "indices" in primitive:
            corners = document.array(primitive["indices"], 1)[:, 0].astype(np.int64, casting="safe")
        yield primitive, MeshData(vertices, _triangles(corners, mode))


def _triangles(corners: np.ndarray, mode: int) -> np.ndarray:
    if mode == _STRIP:
        return strip_triangles(corners)
    if mode == _FAN:
        return np.stack(np.broadcast_arrays(corners[:1], corners[1:-1], corners[2:]), axis=1)
    if len(corners) % 3:
        raise InputError(f"a list of triangles has {len(corners):,} corners, which is not a multiple of three")
    return corners.reshape(-1, 3)


def write_binary(file: BinaryIO, mesh: MeshData) -> None:
    tree, arrays = _describe(mesh)
    text = json.dumps(tree).encode()
    text += b" " * (-len(text) % 4)
    size = sum(array.nbytes for array in arrays)
    total = 20 + len(text) + (8 + size if arrays else 0)
    if total > _MOST_GLB_BYTES:
        raise LimitError(f"the mesh takes {total / 2**30:.1f} GiB and a GLB file holds 4 GiB; save it as .ply")
    file.write(struct.pack("<4sIII4s", b"glTF", 2, total, len(text), b"JSON") + text)
    if arrays:
        file.write(struct.pack("<I4s", size, b"BIN\0"))
        file.writelines(array.data for array in arrays)


def write_text(file: BinaryIO, mesh: MeshData) -> None:
    tree, arrays = _describe(mesh)
    if arrays:
        encoded = base64.b64encode(b"".join(array.data for array in arrays)).decode()
        tree["buffers"][0]["uri"] = f"data:application/octet-stream;base64,{encoded}"
    file.write(json.dumps(tree).encode())


def _describe(mesh: MeshData) -> tuple[Json, list[np.ndarray]]:
    """The JSON tree of a scene with one mesh, and the arrays of its one buffer."""
    tree: Json = {"asset": {"version": "2.0", "generator": "warpvdb"}}
    if not len(mesh.faces):
        return tree, []
    node: Json = {"mesh": 0}
    vertices = mesh.vertices
    if vertices.dtype != np.float32:  # positions are float32, but a node's translation keeps all its digits
        centre = vertices.min(axis=0) / 2 + vertices.max(axis=0) / 2
        node["translation"], vertices = centre.tolist(), vertices - centre
    vertices = np.ascontiguousarray(as_float32(vertices, "glTF"))
    corners = np.ascontiguousarray(mesh.faces, "<i4").reshape(-1)
    extremes = {"min": [float(axis.min()) for axis in vertices.T], "max": [float(axis.max()) for axis in vertices.T]}
    tree |= {
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [node],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1}]}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": len(vertices), "type": "VEC3", **extremes},
            {"bufferView": 1, "componentType": 5125, "count": len(corners), "type": "SCALAR"},
        ],
        "bufferViews": [
            {"buffer": 0, "byteLength": vertices.nbytes, "target": 34962},
            {"buffer": 0, "byteOffset": vertices.nbytes, "byteLength": corners.nbytes, "target": 34963},
        ],
        "buffers": [{"byteLength": vertices.nbytes + corners.nbytes}],
    }
    arrays = [vertices.reshape(-1), corners]
    for name, values in _vertex_attributes(mesh).items():
        arrays.append(np.ascontiguousarray(values, "<f4").reshape(-1))
        kind = f"VEC{values.shape[1]}" if values.shape[1] > 1 else "SCALAR"
        number, start = len(tree["accessors"]), tree["buffers"][0]["byteLength"]
        tree["meshes"][0]["primitives"][0]["attributes"][name] = number
        tree["accessors"].append({"bufferView": number, "componentType": 5126, "count": len(values), "type": kind})
        tree["bufferViews"].append({"buffer": 0, "byteOffset": start, "byteLength": arrays[-1].nbytes, "target": 34962})
        tree["buffers"][0]["byteLength"] += arrays[-1].nbytes
    return tree, arrays


def _vertex_attributes(mesh: MeshData) -> dict[str, np.ndarray]:
    """glTF's colours are linear, a name of one's own starts with an underscore, and a value has at most 4 parts."""
    parts = [
        (name + f"_{start // 4}" * (values.shape[1] > 4), values[:, start : start + 4])
        for name, values in mesh.attributes.items()
        if name != "color"
        for start in range(0, values.shape[1], 4)
    ]
    colors = {"COLOR_0": to_linear(mesh.attributes["color"])} if "color" in mesh.attributes else {}
    return colors | {f"_{name}": values for name, values in plain_names(parts).items()}
