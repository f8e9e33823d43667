"""The Mesh class, and everything that can stand for one."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import warp as wp

from warpvdb import _defaults, _migrations
from warpvdb._api.types import ArrayLike, Axis, DeviceLike, MeshLike, PathLike, Unit, Up
from warpvdb._errors import InputError
from warpvdb._extensions import extension_of
from warpvdb._io.meshes.data import Appearance, MeshData, NegativeParts
from warpvdb._io.meshes.frames import LAID_DOWN, UNKNOWN, Frame
from warpvdb._io.meshes.materials import Material
from warpvdb._io.meshes.scene import as_written, converted, join, require_room_for_scene, transformed
from warpvdb._io.paths import as_path, quoted, reading
from warpvdb._lod.goal import Goal
from warpvdb._mesh import inspection, measures, parts
from warpvdb._mesh.appearance import checked_appearance
from warpvdb._mesh.attributes import checked_attributes
from warpvdb._mesh.intake import as_float32, checked_mesh, upload_mesh, validate
from warpvdb._mesh.model import Model, Soundness
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._names import public
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.dtypes import components
from warpvdb._runtime.intake import as_array, finite_number, whole_number
from warpvdb._runtime.memory import upload
from warpvdb._runtime.native_objects import WarpMesh
from warpvdb._runtime.shown import Shown

if TYPE_CHECKING:
    import trimesh
    from PIL.Image import Image

    from warpvdb._mesh.creases import EdgeSamples
    from warpvdb._repair.booleans import Operation


@public
class Mesh(Shown):
    """Triangles on a device.

    Args:
        vertices: (V, 3) finite coordinates in world units.
        faces: (F, 3) rows of `vertices`, counter-clockwise seen from outside.
        device: by default that of the arrays, else Warp's current device.
        attributes: names with (V,) or (V, C) values. "color" has three or four channels, as floats in [0, 1] or uint8.
        uv, normals: (F, 3, 2) and (F, 3, 3) at each face's corners, or (V, 2) and (V, 3) at the vertices.
        materials, face_materials: a list of `Material`, and (F,) entries of it or -1. One material needs no entries.
        part_names, face_parts: the same for the names of the mesh's objects.
        unit: what a coordinate of 1 means: "m", "cm", "mm", "in" or a number of metres.
        up: the axis that points up: "y" or "z".

    Arrays that are on the device already, in the right type, are shared and not copied: do not change them afterwards.
    """

    _arrays: TriangleMesh  # what the packages below take
    _notes: tuple[str, ...] = ()
    _attributes: Mapping[str, wp.array] = MappingProxyType({})
    _look: Appearance = Appearance()  # stays on the host, since few jobs need it
    _frame: Frame = UNKNOWN
    _sound: Soundness | None = None

    def __init__(
        self,
        vertices: ArrayLike,
        faces: ArrayLike,
        device: DeviceLike = None,
        *,
        attributes: Mapping[str, ArrayLike] | None = None,
        uv: ArrayLike | None = None,
        normals: ArrayLike | None = None,
        materials: Sequence[Material] | None = None,
        face_materials: ArrayLike | None = None,
        part_names: Sequence[str] | None = None,
        face_parts: ArrayLike | None = None,
        unit: Unit | None = None,
        up: Up | None = None,
    ) -> None:
        self._frame = Frame.checked(unit, up)
        self._arrays = checked_mesh(vertices, faces, device)
        self._look = checked_appearance(self._arrays, uv, normals, materials, face_materials, part_names, face_parts)
        if attributes is not None:
            self._attributes = checked_attributes(attributes, self.num_vertices, self.device)

    @classmethod
    def _wrap(cls, vertices: wp.array, faces: wp.array, attributes: Mapping[str, wp.array] | None = None) -> Mesh:
        """A mesh of arrays that we made ourselves: no checks and no work on the device."""
        return cls._of(TriangleMesh(vertices, faces), attributes)

    @classmethod
    def _of(cls, arrays: TriangleMesh, attributes: Mapping[str, wp.array] | None = None) -> Mesh:
        """The same for a record, which the mesh keeps."""
        mesh = cls.__new__(cls)
        mesh._arrays = arrays
        if attributes:
            mesh._attributes = attributes
        return mesh

    @property
    def vertices(self) -> wp.array:
        """(V, 3) in world units: float32, or float64 where float32 would lose the shape."""
        return self._arrays.vertices

    @property
    def faces(self) -> wp.array:
        """(F, 3) int32."""
        return self._arrays.faces

    @property
    def num_vertices(self) -> int:
        return self._arrays.vertices.shape[0]

    @property
    def num_faces(self) -> int:
        return self._arrays.faces.shape[0]

    @property
    def device(self) -> wp.Device:
        return self._arrays.vertices.device

    @property
    def bounds(self) -> np.ndarray:
        """(2, 3) float64: the low and high corner around the vertices that faces use. Zeros where there is no face."""
        return self._arrays.bounds

    @property
    def notes(self) -> tuple[str, ...]:
        """What the reader of a file or scene, or simplifying, left out or assumed, one sentence each."""
        return self._notes

    @property
    def attributes(self) -> dict[str, wp.array]:
        """(V, C) float32 values by name, from the file or from `keep_colors`. "color" is sRGB and alpha in [0, 1]."""
        return dict(self._attributes)

    @property
    def uv(self) -> wp.array | None:
        """(F, 3, 2) float32 texture coordinates at each face's corners, with v pointing up the image; or None."""
        return upload(self._look.uv_sets[0].at_corners(), wp.float32, self.device) if self._look.uv_sets else None

    @property
    def normals(self) -> wp.array | None:
        """(F, 3, 3) float32 unit normals at each face's corners, as the file had them or as baked; or None."""
        return upload(self._data().unit_normals(), wp.float32, self.device) if self._look.normals else None

    @property
    def materials(self) -> tuple[Material, ...]:
        """What the file had, or what was baked."""
        return self._look.materials

    @property
    def face_materials(self) -> wp.array | None:
        """(F,) int32: each face's entry of `materials`, or -1. None if there are no materials."""
        numbers = self._look.face_materials
        return None if numbers is None else upload(numbers.astype(np.int32), wp.int32, self.device)

    @property
    def part_names(self) -> tuple[str, ...]:
        """The names of the file's objects. Copies of one object repeat its name."""
        return self._look.part_names

    @property
    def face_parts(self) -> wp.array | None:
        """(F,) int32: each face's entry of `part_names`, or -1. None if there are no parts."""
        numbers = self._look.face_parts
        return None if numbers is None else upload(numbers.astype(np.int32), wp.int32, self.device)

    @property
    def unit(self) -> float | None:
        """Metres for each unit of the coordinates; None if nobody said."""
        return self._frame.unit

    @property
    def up(self) -> Up | None:
        """The axis that points up, "y" or "z"; None if nobody said, or if its file has another."""
        return self._frame.upright_axis

    @property
    def _has_colors(self) -> bool:
        return "color" in self._attributes or self._look.tints

    def _host_attributes(self) -> dict[str, np.ndarray]:
        return {name: values.numpy() for name, values in self._attributes.items()}

    def _data(self) -> MeshData:
        attributes = self._host_attributes()
        return MeshData(self.vertices.numpy(), self.faces.numpy(), [*self._notes], attributes, self._look, self._frame)

    def _with(self, arrays: TriangleMesh, attributes: Mapping[str, wp.array]) -> Mesh:
        """A mesh of the same faces, which looks the same."""
        return self._derived(arrays, attributes, self._look)

    def _derived(
        self,
        arrays: TriangleMesh,
        attributes: Mapping[str, wp.array] | None = None,
        look: Appearance | None = None,
        notes: Iterable[str] = (),
    ) -> Mesh:
        """A mesh that a job made from this one, in the same unit and axis. `look` is that of the new faces."""
        mesh = Mesh._of(arrays, attributes)
        mesh._notes = tuple(notes)
        mesh._look = look or Appearance()
        mesh._frame = self._frame
        return mesh

    @property
    def _model(self) -> Model:
        return Model(self._arrays, self._attributes, self._look, self._sound)

    def _of_model(self, model: Model, notes: Iterable[str]) -> Mesh:
        """What a job made of this mesh's `_model`."""
        look = model.look
        if look.face_parts is not None:  # some may be gone
            look = look.with_parts(look.part_names, look.face_parts)
        mesh = self._derived(model.arrays, model.attributes, look, notes)
        mesh._sound = model.sound
        return mesh

    def _in(self, frame: Frame) -> Mesh:
        """The same numbers, said to be in that frame."""
        mesh = self._derived(self._arrays, self._attributes, self._look, self._notes)
        mesh._frame = frame
        mesh._sound = self._sound
        return mesh

    def converted(self, *, unit: Unit | None = None, up: Up | None = None) -> Mesh:
        """The same object with coordinates in another unit, or turned about x so that another axis points up.

        The mesh must know what is to be changed: give `unit` or `up` to `load_mesh` if its file does not say.
        """
        target = Frame.checked(unit, up)
        for name, wanted, known in zip(Frame._fields, target, self._frame, strict=True):
            if wanted and not known:
                raise InputError(
                    f"the mesh's {name} is unknown, so it cannot be converted; give load_mesh or Mesh {name}="
                )
        if target.otherwise(self._frame) == self._frame:
            return self
        return self._kept_sound(converted(self._data(), target))

    def _kept_sound(self, data: MeshData) -> Mesh:
        """The mesh of this one's converted data. If this one was repaired, what rounding has spoilt is mended."""
        mesh = _from_data(data, self.device)
        mesh._sound = self._sound
        if not self._sound or mesh.unit == self.unit:
            return mesh
        from warpvdb._repair.job import sound_again

        return mesh._of_model(sound_again(mesh._model), mesh.notes)

    def transformed(self, matrix: ArrayLike) -> Mesh:
        """The mesh after an affine (4, 4) transform of column vectors. A mirrored mesh still faces outward."""
        given = as_array(matrix, "matrix", wp.float64, wp.get_device("cpu"), (4, 4)).numpy()
        if not np.isfinite(given).all() or not np.allclose(given[3], [0, 0, 0, 1], rtol=0, atol=1e-6):
            raise InputError(f"matrix must be finite with a last row of 0, 0, 0, 1, not {given.tolist()}")
        return _from_data(transformed(self._data(), given), self.device)

    @classmethod
    def concat(cls, meshes: Iterable[MeshLike], device: DeviceLike = None) -> Mesh:
        """One mesh of all the faces, in order, with every mesh's parts.

        Its unit and its axis are the first that a mesh knows. Meshes that know others are converted.
        """
        if not isinstance(meshes, Iterable) or isinstance(meshes, str):
            raise InputError(f"concat needs a list of meshes, not {type(meshes).__name__}")
        given = [as_mesh(each, device, textures=True) for each in meshes]
        if not given:
            raise InputError("concat needs at least one mesh")
        require_room_for_scene(sum(each.num_vertices for each in given), sum(each.num_faces for each in given))
        frame = UNKNOWN
        for each in given:
            frame = frame.otherwise(each._frame)
        alike = [converted(each._data(), frame) for each in given]
        whole = join(alike, list(dict.fromkeys(note for each in alike for note in each.notes)))
        return _from_data(replace(whole, frame=frame), given[0].device)

    def to(self, device: DeviceLike) -> Mesh:
        """This mesh on `device`; the same object if it is there already."""
        device = choose_device(device, self)
        if device == self.device:
            return self
        attributes = {name: values.to(device) for name, values in self._attributes.items()}
        arrays = TriangleMesh(
            self._arrays.vertices.to(device), self._arrays.faces.to(device), self._arrays.known_bounds
        )
        moved = self._with(arrays, attributes)
        moved._notes = self._notes
        moved._sound = self._sound
        return moved

    def numpy(self) -> tuple[np.ndarray, np.ndarray]:
        """Copies of `(vertices, faces)`: (V, 3) float64 in world units, and (F, 3) int32."""
        faces = self._arrays.faces.numpy()
        return self._arrays.vertices.numpy().astype(np.float64), faces if self.device.is_cuda else faces.copy()

    def save(self, path: PathLike) -> None:
        """Write a .ply, .obj, .off, .stl, .glb, .gltf, .3mf or .usd* file, whole or not at all.

        UVs, normals, materials and parts go with it where the format holds them, some as files beside it. A known unit
        and axis are converted to glTF's (metres, y) or 3MF's (millimetres, z), and stated in USD.
        """
        from warpvdb._io.meshes.files import write_mesh

        data = self._data()
        target = LAID_DOWN.get(extension_of(as_path(path)), UNKNOWN)
        if self._sound and self._frame.scale_to(target) != 1:
            data = self._kept_sound(as_written(data, target))._data()
        write_mesh(as_path(path), data)

    def to_trimesh(self) -> trimesh.Trimesh:
        """A copy with the same vertices and faces in the same order."""
        import trimesh

        attributes: dict[str, Any] = {name: values.copy() for name, values in self._host_attributes().items()}
        colors = attributes.pop("color", None)
        return trimesh.Trimesh(*self.numpy(), vertex_colors=colors, vertex_attributes=attributes, process=False)

    def to_warp(self, **options: Any) -> wp.Mesh:
        """A `wp.Mesh` of copies of the arrays, which Warp holds in float32. `options` go to its constructor."""
        if not self.num_faces:
            raise InputError("the mesh has no faces, and a wp.Mesh needs at least one")
        vertices = self._arrays.vertices
        points = as_float32(vertices) if vertices.dtype == wp.float64 else wp.clone(vertices)
        return WarpMesh(points.view(wp.vec3), wp.clone(self._arrays.faces).flatten(), **options)

    def inspect(self) -> inspection.Inspection:
        """Topology, faults, area and mass properties, as Python numbers and NumPy arrays."""
        return inspection.inspect(self._arrays.vertices, self._arrays.faces, self.bounds)

    def self_intersections(self) -> wp.array:
        """(K, 2) int32: the pairs of faces that cross, touch or lie on each other, in ascending order.

        Vertices at one position count as one, and faces may share those and the edges between them.
        """
        from warpvdb._bvh.self_intersections import crossing_pairs

        return crossing_pairs(self._arrays)

    def thickness(self) -> wp.array:
        """(V,) float32: the wall's thickness at each vertex, in world units; infinite where nothing lies behind it.

        It is the least distance through the mesh, straight in from the faces and edges at the vertex. So the
        least of all is the thinnest wall.
        """
        from warpvdb._bvh.thickness import wall_thickness

        return wall_thickness(self._arrays)

    def simplify(
        self,
        max_faces: int | None = None,
        *,
        tolerance: float | None = None,
        min_part: float = 0,
        lock_boundary: bool = False,
    ) -> Mesh:
        """Any mesh with fewer faces, and with its UVs, normals, materials and parts. A sound one stays sound.

        Args:
            max_faces: the result has no more. If need be, small pieces go and holes close, which its `notes` say.
            tolerance: as few faces as stay within this distance of the mesh, both ways. If that is more than
                `max_faces`, the tolerance gives way, and the result's `notes` say so.
            min_part: drops the pieces whose longest side is under this share of the mesh's.
            lock_boundary: keeps boundaries vertex for vertex, so that tiles still meet. A `max_faces` that is too few
                for that is a `LimitError`, which names the fewest.
        """
        goal = Goal.checked(max_faces, tolerance, min_part, lock_boundary)
        if not goal.is_set:
            raise InputError("simplify needs max_faces, tolerance or min_part")
        return self._lightened(goal)

    def _lightened(self, goal: Goal, *, is_sound: bool = False) -> Mesh:
        if not goal.is_set:
            return self
        from warpvdb._lod.job import lighten  # few jobs need it, and parsing its kernels takes time

        given = self._model
        model, notes = lighten(given, goal, is_sound=is_sound)
        return (
            self
            if model is given
            else self._of_model(replace(model, sound=self._sound if self._sound == "whole" else None), notes)
        )

    def union(self, other: MeshLike) -> Mesh:
        """The solid that is in either mesh, exactly. Both are repaired first, and the result is sound.

        Each face keeps its UVs, material and part. If `other` knows another unit or axis, it is converted.
        """
        return self._combined(other, "union")

    def difference(self, other: MeshLike) -> Mesh:
        """The solid that is in this mesh and not in `other`, as in `union`. It has no faces if nothing is left."""
        return self._combined(other, "difference")

    def intersection(self, other: MeshLike) -> Mesh:
        """The solid that is in both meshes, as in `union`. It has no faces if they only touch or are apart."""
        return self._combined(other, "intersection")

    def _combined(self, other: MeshLike, operation: Operation) -> Mesh:
        from warpvdb._repair.job import combine_models

        given = as_mesh(other, self.device, textures=True)
        frame = self._frame.otherwise(given._frame)
        if given._frame.otherwise(frame) != frame:
            given = _from_data(converted(given._data(), frame), self.device)
        return self._of_model(combine_models(self._model, given._model, operation), ())._in(frame)

    def split(self) -> list[Mesh]:
        """The parts that are connected through shared positions, in the order of their lowest vertex numbers."""
        meshes = []
        for vertices, faces, attributes, old_faces in parts.split(self.vertices, self.faces, self._attributes):
            meshes.append(self._derived(TriangleMesh(vertices, faces), attributes, self._look.of_faces(old_faces)))
        return meshes

    def normalized(self) -> tuple[Mesh, np.ndarray]:
        """A copy centred in [-½, ½]³ with longest side 1, and the (4, 4) matrix that takes it back. It has no unit."""
        vertices, back = measures.in_unit_cube(self._arrays.vertices, self.bounds)
        scaled = self._with(TriangleMesh(vertices, self._arrays.faces), self._attributes)
        return scaled._in(self._frame._replace(unit=None)), back

    def sample_surface(self, count: int, seed: int = 0) -> measures.SurfaceSamples:
        """`points` (N, 3), `normals` (N, 3) and `face` (N,) of `count` points that are uniform by area."""
        count, seed = whole_number(count, "count", 0), whole_number(seed, "seed")
        area = measures.mass_properties(self._arrays.vertices, self._arrays.faces, self.bounds).area if count else 0.0
        return measures.sample_surface(
            self._arrays.vertices, self._arrays.faces, area, count, seed, self._arrays.vertices.dtype
        )

    def sample_edges(self, count: int, *, angle: float = 30, seed: int = 0) -> EdgeSamples:
        """`points` (N, 3) and `normals` (N, 3) of `count` points on creases, uniform by length; none if it has none.

        A crease is an edge with two faces whose normals differ by more than `angle` degrees.
        """
        from warpvdb._mesh.creases import find_creases, sample_creases

        count, seed = whole_number(count, "count", 0), whole_number(seed, "seed")
        if not 0 <= finite_number(angle, "angle") <= 180:
            raise InputError(f"angle is in degrees from 0 to 180, not {angle!r}")
        return sample_creases(find_creases(self._arrays, angle), count, seed)

    def preview(
        self,
        path: PathLike | None = None,
        size: int = _defaults.PREVIEW_SIZE,
        *,
        view: ArrayLike | None = None,
        up: Axis | None = None,
        box: ArrayLike | Mesh | None = None,
        color: str | None = None,
        background: str | None = _defaults.PREVIEW_BACKGROUND,
    ) -> Image:
        """A shaded picture, as a square PIL image and, given a path, a PNG file. Back faces are red, so holes show.

        Args:
            view: (3,) direction from the mesh to the eye; by default from the front, the right and above.
            up: the axis that points up: "x", "y" or "z". By default the mesh's own, else "y".
            box: what to frame: (2, 3) low and high corners, or another Mesh. Pictures with one box line up.
            color, background: names or like "#8fb4dc". `color` replaces the mesh's own colours and textures.
                `background=None` is transparent.
        """
        return self._picture(path, size, view, up, box, color, background)

    def _picture(
        self,
        path: PathLike | None,
        size: int,
        view: ArrayLike | None,
        up: Axis | None,
        box: ArrayLike | Mesh | None,
        color: str | None,
        background: str | None,
        *,
        two_sided: bool = False,
    ) -> Image:
        from warpvdb._preview.camera import Camera
        from warpvdb._preview.meshes import preview_mesh
        from warpvdb._preview.pictures import Canvas

        canvas = Canvas.checked(path, size, background)
        camera = Camera.checked(view, (self.up or _defaults.PREVIEW_UP) if up is None else up, framed_by(box))
        shader = None
        if color is None and self._has_colors:
            from warpvdb._texture.shading import COLOR_MAPS, make_shader

            bumpy = any(material.normal_texture for material in self.materials)
            shader = make_shader(
                self.faces, self._attributes.get("color"), self._look, COLOR_MAPS + ("normal",) * bumpy
            )
        two_sided = two_sided or (bool(self.materials) and all(each.double_sided for each in self.materials))
        return preview_mesh(self._arrays, canvas, camera, color, shader, two_sided)

    def __repr__(self) -> str:
        return f"Mesh({self.num_vertices:,} vertices, {self.num_faces:,} faces, on {self.device})"

    def __reduce__(self) -> tuple[Any, ...]:
        build = partial(Mesh, attributes=self._host_attributes())
        state = {"_notes": self._notes, "look": self._look.as_plain_values(), "frame": tuple(self._frame)}
        return build, (self._arrays.vertices.numpy(), self._arrays.faces.numpy()), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = _migrations.mesh_state(state, self._arrays)
        self._notes = state["_notes"]
        self._attributes = state.get("attributes", self._attributes)
        self._look = Appearance.from_plain_values(state["look"])
        self._frame = Frame(*state["frame"])


def framed_by(box: ArrayLike | Mesh | None) -> ArrayLike | TriangleMesh | None:
    """A preview's `box` as the camera takes it."""
    return box._arrays if isinstance(box, Mesh) else box


def unchecked_mesh(value: Any, device: DeviceLike) -> Mesh | None:
    """A `(vertices, faces)` pair as a mesh that must still go through `check_meshes`; None for anything else."""
    return Mesh._of(upload_mesh(value[0], value[1], device)) if _is_pair(value) else None


def check_meshes(meshes: Sequence[Mesh]) -> None:
    """Finish what `unchecked_mesh` gave, all on one device, in one round trip."""
    validate([mesh._arrays for mesh in meshes])


def load_mesh(
    path: PathLike,
    device: DeviceLike = None,
    *,
    asset_root: PathLike | None = None,
    unit: Unit | None = None,
    up: Up | None = None,
) -> Mesh:
    """Read a mesh or a scene as one mesh, with its UVs, normals, colours and materials.

    The formats are OBJ, STL, PLY, OFF, glTF, FBX, USD, DAE and 3MF, also gzipped. `mesh.notes` says what was left out.
    A file with no faces is an `InputError`.

    Args:
        asset_root: a folder below which the model's textures and other side files may lie, besides its own.
        unit: what the file's numbers mean, where it does not say or is wrong: "m", "cm", "mm", "in" or a number of
            metres. The coordinates are then the file's own numbers.
        up: the same for the axis that points up: "y" or "z".
    """
    return read_mesh_file(as_path(path), device, checked_asset_root(asset_root), Frame.checked(unit, up))


def checked_asset_root(asset_root: PathLike | None) -> Path | None:
    if asset_root is not None and not os.path.isdir(as_path(asset_root)):
        raise InputError(f"asset_root must be a folder, and there is none at {quoted(as_path(asset_root))}")
    return None if asset_root is None else as_path(asset_root).absolute()


def read_mesh_file(
    path: Path, device: DeviceLike, asset_root: Path | None, meant: Frame = UNKNOWN, *, textures: bool = True
) -> Mesh:
    from warpvdb._io.meshes.files import read_mesh

    device = choose_device(device)
    data = read_mesh(path, asset_root, meant, textures=textures)
    with reading(path):
        return _with_negative_parts_cut(_from_data(data, device), data.negative_parts)


def _with_negative_parts_cut(mesh: Mesh, negatives: Sequence[NegativeParts]) -> Mesh:
    if not negatives:
        return mesh
    from warpvdb._repair.job import without_negatives

    model = mesh._model
    for each in negatives:
        model = without_negatives(model, Model(_from_data(each.shape, mesh.device)._arrays), each.parts)
    if not model.arrays.num_faces:
        raise InputError("its negative parts leave nothing of the model")
    return mesh._of_model(model, [*mesh.notes, "Its negative parts were subtracted."])


def _from_data(data: MeshData, device: DeviceLike) -> Mesh:
    mesh = Mesh(data.vertices, data.faces, device)
    with np.errstate(over="ignore"):
        values = {name: each.astype(np.float32) for name, each in data.attributes.items()}
    mesh._attributes = {name: upload(each, wp.float32, mesh.device) for name, each in values.items()}
    mesh._notes = tuple(data.notes)
    mesh._look = data.appearance
    mesh._frame = data.frame
    return mesh


def as_mesh(value: Any, device: DeviceLike = None, *, textures: bool = False) -> Mesh:
    """A Mesh, a path, a Trimesh or Scene, a wp.Mesh or a `(vertices, faces)` pair, as a Mesh.

    A file's UVs and images are read only if `textures` are wanted.
    """
    if isinstance(value, Mesh):
        return value.to(device)
    if isinstance(value, str | os.PathLike):
        return read_mesh_file(as_path(value), device, None, textures=textures)
    if isinstance(value, wp.Mesh):
        return Mesh(value.points, value.indices.reshape((-1, 3)), device)
    if _is_from_trimesh(value):
        from warpvdb._io.meshes.from_trimesh import from_trimesh

        return _from_data(from_trimesh(value), device)
    if _is_pair(value):
        return Mesh(value[0], value[1], device)
    length = f" of length {len(value)}" if isinstance(value, list | tuple) else ""
    raise InputError(
        "a mesh must be a Mesh, a path, a trimesh.Trimesh or Scene, a wp.Mesh or a (vertices, faces) pair, "
        f"not {type(value).__name__}{length}"
    )


def is_mesh_list(value: Any) -> bool:
    """Whether `value` is a list or tuple of meshes, and not one `(vertices, faces)` pair."""
    return isinstance(value, list | tuple) and not _is_pair(value)


def _is_from_trimesh(value: Any) -> bool:
    module = sys.modules.get("trimesh")  # slow to import, and whoever holds one of its objects has done so
    return module is not None and isinstance(value, module.parent.Geometry)


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and not any(map(_stands_for_mesh, value))


def _stands_for_mesh(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) == 2 and _depth(value) > 2
    return isinstance(value, Mesh | str | os.PathLike | wp.Mesh) or _is_from_trimesh(value)


def _depth(value: Any) -> int:
    """How many indices it takes to reach a number."""
    if isinstance(value, list | tuple):
        return 1 + (_depth(value[0]) if value else 1)
    return len(getattr(value, "shape", ())) + (len(components(value.dtype)[1]) if isinstance(value, wp.array) else 0)
