"""From a model's look to its `Seams`, and back onto the faces that remain. Looks stay on the host, as in `Mesh`."""

from dataclasses import replace

import numpy as np
import warp as wp

from warpvdb._io.meshes.data import Appearance, CornerValues
from warpvdb._mesh.adjacency import first_equal_row
from warpvdb._mesh.model import Model
from warpvdb._mesh.parts import first_at_position
from warpvdb._mesh.reals import Reals, load_face, reals
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import exchange_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, upload
from warpvdb._surface.simplify.seams import Seams
from warpvdb._texture.transfer import transfer_attributes

wp.set_module_options(FORWARD_ONLY)

_UV_STEPS = 2**16  # UVs that differ by less than one such step are the same, written twice
_FLAT = 0.9999  # the least cosine between the normal at a corner and its face's, on a face that is shaded flat


def _first_equal(columns: list[np.ndarray], device: wp.Device) -> wp.array:
    """For each row of the columns side by side, the first that equals it."""
    words = [(np.float32(each) + 0).view(np.int32) if each.dtype.kind == "f" else np.int32(each) for each in columns]
    return first_equal_row(upload(np.column_stack(words), wp.int32, device))


def _attribute_copies(model: Model) -> np.ndarray | None:
    """For each vertex, the first with its position and its attributes. None if the position says it all."""
    if not model.attributes:
        return None
    positions = first_at_position(model.arrays.vertices).numpy()
    firsts = _first_equal([positions, *(each.numpy() for each in model.attributes.values())], model.arrays.device)
    return None if np.array_equal(firsts.numpy(), positions) else firsts.numpy()


def seams_of(model: Model) -> Seams | None:
    """A wedge has the number of its first corner. Normals make no seams, or a faceted mesh could not be simplified."""
    look = model.look
    device = model.arrays.device
    copies = _attribute_copies(model)
    of_faces = [each for each in (look.face_materials, look.face_parts, look.face_colors) if each is not None]
    pins_all = bool(look.uv_sets or look.normals) or copies is not None
    if not of_faces and not pins_all:
        return None
    vertices = first_at_position(model.arrays.vertices).numpy() if copies is None else copies
    uv = [each.at_corners().reshape(-1, 2) for each in look.uv_sets]
    columns = [vertices[model.arrays.faces.numpy().ravel()]]
    columns += [np.repeat(each, 3, axis=0) for each in of_faces]
    columns += [np.rint(each.astype(np.float64) * _UV_STEPS) / _UV_STEPS for each in uv]
    wedges = _first_equal(columns, device).reshape((-1, 3)).view(wp.vec3i)
    return Seams(wedges, upload(uv[0], wp.float32, device).view(wp.vec2) if uv else None, pins_all)


@wp.func
def _facing(vertices: Reals, faces: wp.array2d[int], face: int) -> wp.vec3d:
    a, b, c = load_face(vertices, faces, face)
    return wp.normalize(wp.cross(b - a, c - a))


@wp.kernel
def _list_corners(first: int, wedges: wp.array[wp.vec3i], lists: wp.array[int], links: wp.array[int]) -> None:
    """Puts one corner on its wedge's list."""
    corner = first + wp.tid()
    links[corner] = exchange_int32(lists, wedges[corner // 3][corner % 3], corner)


@wp.kernel
def _choose_corners(
    first: int,
    given: Reals,
    given_faces: wp.array2d[int],
    lists: wp.array[int],
    links: wp.array[int],
    vertices: Reals,
    faces: wp.array2d[int],
    wedges: wp.array[wp.vec3i],
    chosen: wp.array2d[int],
    facings: wp.array2d[wp.vec3],
) -> None:
    """Finds the input corner of one corner's wedge whose face is turned most like its own. So creases stay sharp."""
    face = (first + wp.tid()) // 3
    k = (first + wp.tid()) % 3
    facing = _facing(vertices, faces, face)
    best = int(-1)
    most = wp.float64(-2.0)
    corner = int(lists[wedges[face][k]])
    while corner >= 0:
        cosine = wp.dot(facing, _facing(given, given_faces, corner // 3))
        if cosine > most or (cosine == most and corner < best):
            best = corner
            most = cosine
        corner = links[corner]
    chosen[face, k] = best
    facings[face, k] = wp.vec3(_facing(given, given_faces, best // 3))


def _source_corners(source: TriangleMesh, seams: Seams, mesh: TriangleMesh, wedges: wp.array) -> list[np.ndarray]:
    """(F, 3) corners of the source, and the (F, 3, 3) normals of their faces."""
    device = mesh.device
    lists = full(3 * source.num_faces, -1, wp.int32, device)
    links = empty(3 * source.num_faces, wp.int32, device)
    chosen = empty((mesh.num_faces, 3), wp.int32, device)
    facings = empty((mesh.num_faces, 3), wp.vec3, device)
    launch(_list_corners, links.size, device, seams.wedges, lists, links, grain=1 << 15)
    launch(
        _choose_corners,
        chosen.size,
        device,
        reals(source.vertices),
        source.faces,
        lists,
        links,
        reals(mesh.vertices),
        mesh.faces,
        wedges,
        chosen,
        facings,
        grain=1024,
    )
    return [chosen.numpy(), facings.numpy()]


def _at(values: CornerValues, corners: np.ndarray) -> CornerValues:
    used, rows = np.unique(values.rows.ravel()[corners], return_inverse=True)
    return CornerValues(values.values[used], rows.reshape(-1, 3))


def _normals_at(normals: CornerValues, corners: np.ndarray, facings: np.ndarray) -> CornerValues:
    """A face whose corners all come from faces that were shaded flat is shaded flat."""
    chosen = _at(normals, corners)
    given = chosen.at_corners()
    is_flat = ((given * facings).sum(axis=2) >= _FLAT * np.linalg.norm(given, axis=2)).all(axis=1)
    own = np.zeros((1, 3), chosen.values.dtype)  # stands for the face's own
    return CornerValues(np.vstack([chosen.values, own]), np.where(is_flat[:, None], len(chosen.values), chosen.rows))


def with_look(model: Model, seams: Seams | None, mesh: TriangleMesh, wedges: wp.array | None) -> Model:
    """The model's look and attributes on a mesh that was made from it, whose corners have these wedges."""
    look = Appearance(blends_in_linear_light=model.look.blends_in_linear_light)
    if seams is None or wedges is None:
        return Model(mesh, transfer_attributes(model.arrays, model.attributes, look, mesh), look).trimmed()
    corners, facings = _source_corners(model.arrays, seams, mesh, wedges)
    given = model.look
    kept = replace(
        given.of_faces(corners[:, 0] // 3),
        uv_sets=tuple(_at(each, corners) for each in given.uv_sets),
        normals=given.normals and _normals_at(given.normals, corners, facings),
        tangents=given.tangents and _at(given.tangents, corners),
    )
    if (copies := _attribute_copies(model)) is None:
        return Model(mesh, transfer_attributes(model.arrays, model.attributes, look, mesh), kept).trimmed()

    # Attributes jump at some positions, so those keep a vertex for each side.
    sources = copies[model.arrays.faces.numpy().ravel()[corners.ravel()]]
    pairs, faces = np.unique(np.column_stack([mesh.faces.numpy().ravel(), sources]), axis=0, return_inverse=True)
    parted = TriangleMesh(
        upload(mesh.vertices.numpy()[pairs[:, 0]], mesh.vertices.dtype, mesh.device),
        upload(np.int32(faces).reshape(-1, 3), wp.int32, mesh.device),
    )
    values = {name: each.numpy()[pairs[:, 1]] for name, each in model.attributes.items()}
    return Model(parted, {name: upload(each, wp.float32, mesh.device) for name, each in values.items()}, kept)
