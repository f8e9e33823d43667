"""The Mesh class, and everything that can stand for one."""

import os
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import warp as wp

from warpvdb._errors import InputError, LimitError
from warpvdb._io.paths import as_path, reading
from warpvdb._limits import MAX_FACES
from warpvdb._mesh import inspection, measures, parts
from warpvdb._mesh.attributes import checked_attributes
from warpvdb._mesh.survey import survey
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.dtypes import components
from warpvdb._runtime.intake import as_array, as_positions, whole_number
from warpvdb._runtime.native_objects import WarpMesh
from warpvdb._runtime.shown import Shown

if TYPE_CHECKING:
    import trimesh

    from warpvdb._io.meshes.data import MeshData


class Mesh(Shown):
    """Triangles on a device.

    Args:
        vertices: (V, 3) finite coordinates in world units.
        faces: (F, 3) rows of `vertices`, counter-clockwise seen from outside.
        device: by default that of the arrays, else Warp's current device.
        attributes: names with (V,) or (V, C) values. "color" has three or four channels, as floats in [0, 1] or uint8.

    Arrays that are on the device already, in the right type, are shared and not copied: do not change them afterwards.
    """

    _vertices: wp.array
    _faces: wp.array
    _bounds: np.ndarray | None = None
    _notes: tuple[str, ...] = ()
    _attributes: Mapping[str, wp.array] = MappingProxyType({})
    # The file or trimesh object whose colours `keep_colors` reads, and the (4, 4) matrix from it to this mesh.
    _appearance: tuple[Any, np.ndarray] | None = None

    def __init__(
        self, vertices: Any, faces: Any, device: Any = None, *, attributes: Mapping[str, Any] | None = None
    ) -> None:
        self._vertices, self._faces = _taken_in(vertices, faces, device)
        check_meshes([self])
        if attributes is not None:
            self._attributes = checked_attributes(attributes, self.num_vertices, self.device)

    @classmethod
    def _wrap(cls, vertices: wp.array, faces: wp.array, attributes: Mapping[str, wp.array] | None = None) -> "Mesh":
        """A mesh of arrays that we made ourselves: no checks and no work on the device."""
        mesh = cls.__new__(cls)
        mesh._vertices, mesh._faces = vertices, faces
        if attributes:
            mesh._attributes = attributes
        return mesh

    @classmethod
    def _of(cls, arrays: TriangleMesh, attributes: Mapping[str, wp.array] | None = None) -> "Mesh":
        """The same for a record."""
        mesh = cls._wrap(arrays.vertices, arrays.faces, attributes)
        mesh._bounds = arrays.known_bounds
        return mesh

    @property
    def _arrays(self) -> TriangleMesh:
        """What the packages below take."""
        return TriangleMesh(self._vertices, self._faces, self._bounds)

    @property
    def vertices(self) -> wp.array:
        """(V, 3) in world units: float32, or float64 where float32 would lose the shape."""
        return self._vertices

    @property
    def faces(self) -> wp.array:
        """(F, 3) int32."""
        return self._faces

    @property
    def num_vertices(self) -> int:
        return self._vertices.shape[0]

    @property
    def num_faces(self) -> int:
        return self._faces.shape[0]

    @property
    def device(self) -> wp.Device:
        return self._vertices.device

    @property
    def bounds(self) -> np.ndarray:
        """(2, 3) float64: the low and high corner around the vertices that faces use. Zeros where there is no face."""
        if self._bounds is None:
            self._bounds = survey([(self._vertices, self._faces)])[0].bounds
        return self._bounds

    @property
    def notes(self) -> tuple[str, ...]:
        """What the reader of a file or scene left out or assumed, one sentence each."""
        return self._notes

    @property
    def attributes(self) -> dict[str, wp.array]:
        """(V, C) float32 values by name; "color" is sRGB and alpha in [0, 1]. `keep_colors=True` fills them."""
        return dict(self._attributes)

    def _host_attributes(self) -> dict[str, np.ndarray]:
        return {name: values.numpy() for name, values in self._attributes.items()}

    def to(self, device: Any) -> "Mesh":
        """This mesh on `device`; the same object if it is there already."""
        device = choose_device(device, self)
        if device == self.device:
            return self
        attributes = {name: values.to(device) for name, values in self._attributes.items()}
        moved = Mesh._wrap(self._vertices.to(device), self._faces.to(device), attributes)
        moved._bounds, moved._notes, moved._appearance = self._bounds, self._notes, self._appearance
        return moved

    def numpy(self) -> tuple[np.ndarray, np.ndarray]:
        """Copies of `(vertices, faces)`: (V, 3) float64 in world units, and (F, 3) int32."""
        faces = self._faces.numpy()
        return self._vertices.numpy().astype(np.float64), faces if self.device.is_cuda else faces.copy()

    def save(self, path: Any) -> None:
        """Write a .ply, .obj, .off, .stl, .glb or .gltf file, whole or not at all."""
        from warpvdb._io.meshes.data import MeshData
        from warpvdb._io.meshes.files import write_mesh

        write_mesh(as_path(path), MeshData(self._vertices.numpy(), self._faces.numpy(), [], self._host_attributes()))

    def to_trimesh(self) -> "trimesh.Trimesh":
        """A copy with the same vertices and faces in the same order."""
        import trimesh

        attributes: dict[str, Any] = {name: values.copy() for name, values in self._host_attributes().items()}
        colors = attributes.pop("color", None)
        return trimesh.Trimesh(*self.numpy(), vertex_colors=colors, vertex_attributes=attributes, process=False)

    def to_warp(self, **options: Any) -> wp.Mesh:
        """A `wp.Mesh` of copies of the arrays, which Warp holds in float32. `options` go to its constructor."""
        if not self.num_faces:
            raise InputError("the mesh has no faces, and a wp.Mesh needs at least one")
        points = _rounded(self._vertices) if self._vertices.dtype == wp.float64 else wp.clone(self._vertices)
        return WarpMesh(points.view(wp.vec3), wp.clone(self._faces).flatten(), **options)

    def inspect(self) -> inspection.Inspection:
        """Topology, faults, area and mass properties, as Python numbers and NumPy arrays."""
        return inspection.inspect(self._vertices, self._faces, self.bounds)

    def split(self) -> list["Mesh"]:
        """The parts that are connected through shared positions, in the order of their lowest vertex numbers."""
        meshes = [Mesh._wrap(*arrays) for arrays in parts.split(self._vertices, self._faces, self._attributes)]
        for mesh in meshes:
            mesh._appearance = self._appearance
        return meshes

    def normalized(self) -> tuple["Mesh", np.ndarray]:
        """A copy centred in [-½, ½]³ with longest side 1, and the (4, 4) matrix that takes it back."""
        vertices, back = measures.in_unit_cube(self._vertices, self.bounds)
        unit = Mesh._wrap(vertices, self._faces, self._attributes)
        if self._appearance is not None:
            unit._appearance = self._appearance[0], np.linalg.inv(back) @ self._appearance[1]
        return unit, back

    def sample_surface(self, count: int, seed: int = 0) -> measures.SurfaceSamples:
        """`points` (N, 3), `normals` (N, 3) and `face` (N,) of `count` points that are uniform by area."""
        count, seed = whole_number(count, "count", 0), whole_number(seed, "seed")
        area = measures.mass_properties(self._vertices, self._faces, self.bounds).area if count else 0.0
        return measures.sample_surface(self._vertices, self._faces, area, count, seed, self._vertices.dtype)

    def preview(
        self,
        path: Any = None,
        size: int = 512,
        *,
        view: Any = None,
        up: str = "y",
        box: Any = None,
        color: str | None = None,
        background: str | None = "white",
    ) -> Any:
        """A shaded picture, as a square PIL image and, given a path, a PNG file. Back faces are red, so holes show.

        Args:
            view: (3,) direction from the mesh to the eye; by default from the front, the right and above.
            up: the axis that points up: "x", "y" or "z".
            box: what to frame: (2, 3) low and high corners, or another Mesh. Pictures with one box line up.
            color, background: names or like "#8fb4dc". `background=None` is transparent.
        """
        from warpvdb._preview.solids import Camera, Canvas, preview_mesh

        return preview_mesh(self, Canvas.checked(path, size, background), Camera.checked(view, up, box), color)

    def __repr__(self) -> str:
        return f"Mesh({self.num_vertices:,} vertices, {self.num_faces:,} faces, on {self.device})"

    def __reduce__(self) -> tuple[Any, ...]:
        build = partial(Mesh, attributes=self._host_attributes())
        state: dict[str, Any] = {"_notes": self._notes}
        if self._appearance is not None and isinstance(self._appearance[0], os.PathLike):
            state["_appearance"] = self._appearance
        return build, (self._vertices.numpy(), self._faces.numpy()), state


def _taken_in(vertices: Any, faces: Any, device: Any) -> tuple[wp.array, wp.array]:
    device = choose_device(device, vertices, faces)
    vertices, faces = as_positions(vertices, "vertices", device), as_array(faces, "faces", wp.int32, device, (None, 3))
    if faces.shape[0] > MAX_FACES:
        raise LimitError(f"the mesh has {faces.shape[0]:,} faces and the limit is {MAX_FACES:,}; split it")
    return vertices, faces


def unchecked_mesh(value: Any, device: Any) -> Mesh | None:
    """A `(vertices, faces)` pair as a mesh that must still go through `check_meshes`; None for anything else."""
    return Mesh._wrap(*_taken_in(value[0], value[1], device)) if _is_pair(value) else None


def check_meshes(meshes: Sequence[Mesh]) -> None:
    """Finish new meshes on one device: refuse bad rows, find the bounds, and go to float32 where that loses nothing."""
    for mesh, (bounds, fits_float32) in zip(
        meshes, survey([(each.vertices, each.faces) for each in meshes]), strict=True
    ):
        if fits_float32 and mesh.vertices.dtype == wp.float64:
            mesh._vertices, bounds = _rounded(mesh.vertices), bounds.astype(np.float32).astype(np.float64)
            bounds.setflags(write=False)
        mesh._bounds = bounds


def _rounded(vertices: wp.array) -> wp.array:
    return as_array(vertices, "vertices", wp.float32, vertices.device)


def load_mesh(path: Any, device: Any = None) -> Mesh:
    """Read an OBJ, STL, PLY, OFF, GLB or glTF file as one mesh, with a scene's transforms applied.

    `mesh.notes` says what was left out. A file with no faces is an `InputError`.
    """
    from warpvdb._io.meshes.files import read_mesh

    path, device = as_path(path), choose_device(device)
    data = read_mesh(path)
    with reading(path):
        return _from_data(data, path.absolute(), device)


def _from_data(data: "MeshData", source: Any, device: Any) -> Mesh:
    mesh = Mesh(data.vertices, data.faces, device)
    mesh._notes, mesh._appearance = tuple(data.notes), (source, np.eye(4))
    return mesh


def as_mesh(value: Any, device: Any = None) -> Mesh:
    """A Mesh, a path, a Trimesh or Scene, a wp.Mesh or a `(vertices, faces)` pair, as a Mesh."""
    if isinstance(value, Mesh):
        return value.to(device)
    if isinstance(value, str | os.PathLike):
        return load_mesh(value, device)
    if isinstance(value, wp.Mesh):
        return Mesh(value.points, value.indices.reshape((-1, 3)), device)
    if _is_from_trimesh(value):
        from warpvdb._io.meshes.scene import flatten_scene

        return _from_data(flatten_scene(value), value, device)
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
