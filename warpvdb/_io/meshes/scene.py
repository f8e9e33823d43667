"""Scenes as one mesh: parts placed by their transforms, and trimesh's objects."""

from typing import Any

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.data import MeshData, left_out, require_face_count
from warpvdb._runtime.memory import require_host_memory


def place_parts(parts: list[tuple[MeshData, np.ndarray]], notes: list[str]) -> MeshData:
    """One mesh of parts that each come with (N, 4, 4) transforms. A mirrored copy still faces outward."""
    face_count = sum(len(part.faces) * len(transforms) for part, transforms in parts)
    require_face_count(face_count)
    vertex_count = sum(len(part.vertices) * len(transforms) for part, transforms in parts)
    require_host_memory(72 * vertex_count + 48 * face_count, "placing the scene's parts")

    vertices, faces, first_vertex = [np.zeros((0, 3))], [np.zeros((0, 3), np.int64)], 0
    for part, transforms in parts:
        if part.faces.size and not 0 <= part.faces.min() <= part.faces.max() < len(part.vertices):
            wrong = part.faces.min() if part.faces.min() < 0 else part.faces.max()
            raise InputError(
                f"a part uses vertex {wrong}, which is out of range for its {len(part.vertices):,} vertices"
            )
        linear = transforms[:, :3, :3]
        with np.errstate(all="ignore"):  # vertices that are not finite are reported later, by row
            vertices.append((part.vertices @ linear.transpose(0, 2, 1) + transforms[:, None, :3, 3]).reshape(-1, 3))
            mirrored = np.linalg.slogdet(linear)[0] < 0
        copies = part.faces + (first_vertex + len(part.vertices) * np.arange(len(transforms)))[:, None, None]
        copies[mirrored] = copies[mirrored][..., [0, 2, 1]]
        faces.append(copies.reshape(-1, 3))
        first_vertex += len(vertices[-1])
    return MeshData(np.concatenate(vertices), np.concatenate(faces), notes)


def flatten_scene(geometry: Any) -> MeshData:
    """A `trimesh.Trimesh`, or all the triangles of a `trimesh.Scene`."""
    import trimesh

    def arrays(mesh: trimesh.Trimesh) -> MeshData:
        return MeshData(np.asarray(mesh.vertices).reshape(-1, 3), np.asarray(mesh.faces, np.int64).reshape(-1, 3))

    if isinstance(geometry, trimesh.Trimesh):
        return arrays(geometry)
    if not isinstance(geometry, trimesh.Scene):
        raise InputError(f"a trimesh {type(geometry).__name__} has no faces; pass a Trimesh or a Scene")
    nodes = [geometry.graph[node] for node in geometry.graph.nodes_geometry]
    placed = [(geometry.geometry.get(name), transform) for transform, name in nodes]
    parts = [(arrays(part), np.array([matrix])) for part, matrix in placed if isinstance(part, trimesh.Trimesh)]
    return place_parts(parts, left_out(len(placed) - len(parts), "path or point cloud"))
