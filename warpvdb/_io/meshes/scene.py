"""Scenes as one mesh: parts placed by their transforms and joined, each with its appearance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.data import Appearance, CornerValues, MeshData, require_face_count
from warpvdb._io.meshes.frames import Frame
from warpvdb._runtime.host_memory import require_host_memory


def require_room_for_scene(vertex_count: int, face_count: int) -> None:
    """Call this with a scene's totals, instances included, before anything is expanded."""
    require_face_count(face_count)
    require_host_memory(120 * vertex_count + 120 * face_count, "placing the scene's parts")


def place_parts(parts: Sequence[tuple[MeshData, np.ndarray]], notes: list[str]) -> MeshData:
    """One mesh of parts that each come with (N, 4, 4) transforms of column vectors. A mirrored copy faces outward."""
    require_room_for_scene(
        sum(len(part.vertices) * len(transforms) for part, transforms in parts),
        sum(len(part.faces) * len(transforms) for part, transforms in parts),
    )
    return join([copies(part, transforms) for part, transforms in parts], notes)


def require_rows(rows: np.ndarray, count: int, what: str = "vertex") -> None:
    if rows.size and not 0 <= rows.min() <= rows.max() < count:
        wrong = rows.min() if rows.min() < 0 else rows.max()
        raise InputError(f"a part uses {what} {wrong}, which is out of range: it has {count:,}")


def transformed(mesh: MeshData, matrix: np.ndarray) -> MeshData:
    """The mesh after an affine (4, 4) transform of column vectors. A mirrored mesh still faces outward."""
    moved = copies(mesh, matrix[None])
    negatives = tuple(each._replace(shape=transformed(each.shape, matrix)) for each in mesh.negative_parts)
    return replace(
        mesh, vertices=moved.vertices, faces=moved.faces, appearance=moved.appearance, negative_parts=negatives
    )


def converted(mesh: MeshData, target: Frame) -> MeshData:
    """The mesh in the target's unit and axis, as far as both frames know theirs."""
    moved = transformed(mesh, mesh.frame.matrix_to(target))
    is_scaled = mesh.frame.scale_to(target) != 1
    notes = [note for note in mesh.notes if not (is_scaled and note.startswith("Coordinates "))]  # of the old unit
    return replace(moved, notes=notes, frame=target.otherwise(mesh.frame))


def copies(part: MeshData, transforms: np.ndarray) -> MeshData:
    """A copy for each of (N, 4, 4) transforms, end to end."""
    require_rows(part.faces, len(part.vertices))
    if len(transforms) == 1 and (transforms[0] == np.eye(4)).all():
        return part
    linear = transforms[:, :3, :3]
    look = part.appearance
    # The cofactors move normals as the inverse transpose does, and exist for a flattened copy too.
    cofactors = np.cross(linear[:, [1, 2, 0]], linear[:, [2, 0, 1]])
    mirrored = (cofactors[:, 0] * linear[:, 0]).sum(axis=1) < 0
    signs = np.where(mirrored, -1, 1)

    def corners(rows: np.ndarray, step: int) -> np.ndarray:
        repeated = rows + step * np.arange(len(transforms))[:, None, None]
        repeated[mirrored] = repeated[mirrored][..., [0, 2, 1]]
        return repeated.reshape(-1, 3)

    def moved_normals(normals: CornerValues) -> CornerValues:
        scales = np.abs(cofactors).max(axis=(1, 2)).clip(1e-300) * signs
        turned = normals.values @ (cofactors / scales[:, None, None]).transpose(0, 2, 1)
        return CornerValues(turned.reshape(-1, 3), corners(normals.rows, len(normals.values)))

    def moved_tangents(tangents: CornerValues) -> CornerValues:
        turned = tangents.values[:, :3] @ linear.transpose(0, 2, 1)
        turned /= np.linalg.norm(turned, axis=2, keepdims=True).clip(1e-300)
        values = np.dstack([turned, signs[:, None] * tangents.values[:, 3]]).reshape(-1, 4)
        return CornerValues(values, corners(tangents.rows, len(tangents.values)))

    def for_each_copy(of_faces: np.ndarray | None) -> np.ndarray | None:
        return None if of_faces is None else np.tile(of_faces.T, len(transforms)).T

    look = replace(
        look,
        uv_sets=tuple(CornerValues(each.values, corners(each.rows, 0)) for each in look.uv_sets),
        normals=look.normals and moved_normals(look.normals),
        tangents=look.tangents and moved_tangents(look.tangents),
        face_materials=for_each_copy(look.face_materials),
        face_colors=for_each_copy(look.face_colors),
        face_parts=for_each_copy(look.face_parts),
    )
    vertices = (part.vertices @ linear.transpose(0, 2, 1) + transforms[:, None, :3, 3]).reshape(-1, 3)
    attributes = {name: np.tile(values, (len(transforms), 1)) for name, values in part.attributes.items()}
    return MeshData(vertices, corners(part.faces, len(part.vertices)), [], attributes, look)


def as_written(mesh: MeshData, target: Frame) -> MeshData:
    """The mesh as a format that lays down the target frame holds it. Float32 vertices stay float32."""
    moved = converted(mesh, target)
    with np.errstate(over="ignore"):
        vertices = moved.vertices.astype(mesh.vertices.dtype, copy=False)
    return replace(moved, vertices=vertices) if np.isfinite(vertices).all() else moved


def join(parts: Sequence[MeshData], notes: list[str]) -> MeshData:
    """The parts end to end. What only some have is white or zero on the others. Shared materials stay shared."""
    for part in parts:
        require_rows(part.faces, len(part.vertices))
    if len(parts) == 1:
        return replace(parts[0], notes=notes)
    sizes, face_counts = [len(part.vertices) for part in parts], [len(part.faces) for part in parts]
    shape = _joined_corners([CornerValues(part.vertices, part.faces) for part in parts], face_counts, 3, np.float64)
    names = dict.fromkeys(name for part in parts for name in part.attributes)
    attributes = {
        name: _stacked([part.attributes.get(name) for part in parts], sizes, name == "color") for name in names
    }
    return MeshData(*shape, notes, attributes, _joined_appearance([part.appearance for part in parts], face_counts))


def _joined_appearance(looks: list[Appearance], face_counts: list[int]) -> Appearance:
    uv_sets = tuple(
        _joined_corners([look.uv_sets[k] if k < len(look.uv_sets) else None for look in looks], face_counts, 2)
        for k in range(max((len(look.uv_sets) for look in looks), default=0))
    )
    normals = [look.normals for look in looks]
    tangents = [look.tangents for look in looks]
    colors = [look.face_colors for look in looks]
    numbers = {material: k for k, material in enumerate(dict.fromkeys(m for look in looks for m in look.materials))}
    renumbered = (
        np.full(count, -1)
        if look.face_materials is None
        else np.array([*(numbers[material] for material in look.materials), -1])[look.face_materials]
        for look, count in zip(looks, face_counts, strict=True)
    )
    return Appearance(
        uv_sets,
        _joined_corners(normals, face_counts, 3) if any(normals) else None,
        tuple(numbers),
        np.concatenate(list(renumbered)) if numbers else None,
        _stacked(colors, face_counts, 1) if any(each is not None for each in colors) else None,
        any(look.blends_in_linear_light for look in looks),
        _joined_corners(tangents, face_counts, 4) if tangents and all(tangents) else None,
        tuple(name for look in looks for name in look.part_names),
        _joined_parts(looks, face_counts),
    )


def _joined_parts(looks: list[Appearance], face_counts: list[int]) -> np.ndarray | None:
    if not any(look.part_names for look in looks):
        return None
    starts = np.cumsum([0, *(len(look.part_names) for look in looks)])
    numbers = [
        np.full(count, -1) if look.face_parts is None else np.where(look.face_parts < 0, -1, look.face_parts + start)
        for look, count, start in zip(looks, face_counts, starts, strict=False)
    ]
    return np.concatenate(numbers, dtype=np.int32)


def _joined_corners(
    parts: list[CornerValues | None], face_counts: list[int], width: int, dtype: type = np.float32
) -> CornerValues:
    values, rows, start = [np.zeros((0, width))], [np.zeros((0, 3), np.int64)], 0
    for part, count in zip(parts, face_counts, strict=True):
        part = part or CornerValues(np.zeros((1, width)), np.zeros((count, 3), np.int64))
        values.append(part.values)
        rows.append(np.add(part.rows, start, dtype=np.int64))
        start += len(part.values)
    return CornerValues(np.concatenate(values, dtype=dtype), np.concatenate(rows))


def _stacked(arrays: list[np.ndarray | None], lengths: list[int], filler: float) -> np.ndarray:
    width = max(array.shape[1] for array in arrays if array is not None)
    table, starts = np.full((sum(lengths), width), filler, np.float32), np.cumsum([0, *lengths])
    for array, start in zip(arrays, starts, strict=False):
        if array is not None:
            table[start : start + len(array), : array.shape[1]] = array
    return table
