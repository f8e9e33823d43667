"""Shells: the closed pieces of a surface. Each bounds a solid or, if its volume is negative, a void."""

from typing import NamedTuple, TypeAlias

import numpy as np
import warp as wp

from warpvdb._repair.surface import CAP, GIVEN, Surface, input_face_of, keep_faces, kind_of, mesh_of, normal_of
from warpvdb._runtime.atomics import add_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, upload_int32, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.union_find import find_root, flatten, singletons, unite

wp.set_module_options(FORWARD_ONLY)

# Sums are fixed-point integers, so that they do not depend on the order in which threads add.
_VOLUME_ONE = wp.constant(wp.float64(2.0**60 / 6))
_AREA_ONE = wp.constant(wp.float64(2.0**44 / 2))
_VOLUME, _AREA, _CAPPED, _MARKED, _MESH, _COLUMNS = map(wp.constant, range(6))
_RUN = wp.constant(16)  # faces that a thread adds up before it touches the shared sums
_Sums: TypeAlias = wp.types.vector(4, wp.int64)  # type: ignore[valid-type]


class Shells(NamedTuple):
    """The NumPy arrays have an entry for each shell, in the surface's units."""

    of_faces: wp.array
    volume: np.ndarray
    area: np.ndarray
    capped: np.ndarray  # the area of caps
    marked: np.ndarray  # the area that comes from the input's marked faces
    mesh: np.ndarray
    meshes: int

    def in_each_mesh(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """How many of the chosen shells it has."""
        return np.bincount(self.mesh[chosen], minlength=self.meshes)


@wp.kernel
def _join_points(first: int, surface: Surface, shells: wp.array[int]) -> None:
    """Unites the corners of one face."""
    face = surface.faces[first + wp.tid()]
    unite(shells, face[0], face[1])
    unite(shells, face[0], face[2])


def shell_of_points(surface: Surface) -> wp.array:
    """For each point, the lowest of its shell."""
    shells = singletons(surface.points.size, surface.points.device)
    launch(_join_points, surface.faces.size, shells.device, surface, shells)
    flatten(shells)
    return shells


@wp.kernel
def _join_faces(first: int, twins: wp.array[int], roots: wp.array[int]) -> None:
    """Unites the two faces on one half-edge."""
    edge = first + wp.tid()
    if twins[edge] > edge:
        unite(roots, edge // 3, twins[edge] // 3)


@wp.kernel
def _flag_roots(first: int, roots: wp.array[int], numbers: wp.array[int]) -> None:
    """Flags one face if it is the first of its shell."""
    face = first + wp.tid()
    numbers[face] = int(roots[face] == face)


@wp.func
def _flush(sums: wp.array[wp.int64], shell: int, held: _Sums) -> None:
    for column in range(_MESH):
        if held[column] != wp.int64(0):
            add_int64(sums, _COLUMNS * shell + column, held[column])


@wp.kernel
def _measure(
    first: int,
    surface: Surface,
    roots: wp.array[int],
    numbers: wp.array[int],
    marks: wp.array[int],
    of_faces: wp.array[int],
    sums: wp.array[wp.int64],
) -> None:
    """Adds one run of faces to their shells' sums."""
    begin = (first + wp.tid()) * _RUN
    held = _Sums()
    shell = int(-1)
    for face in range(begin, wp.min(begin + _RUN, surface.faces.shape[0])):
        root = find_root(roots, face)
        if numbers[root] != shell:
            _flush(sums, shell, held)
            held = _Sums()
            shell = numbers[root]
        of_faces[face] = shell
        if root == face:
            sums[_COLUMNS * shell + _MESH] = wp.int64(mesh_of(surface, face))
        normal = normal_of(surface.points, surface.faces[face])
        arm = surface.points[surface.faces[face][0]] - surface.points[surface.faces[root][0]]
        area = wp.int64(wp.length(normal) * _AREA_ONE)
        origin = surface.origins[face]
        marked = bool(False)
        if kind_of(origin) == GIVEN and marks.shape[0] > 0:
            marked = marks[input_face_of(origin)] != 0
        volume = wp.int64(wp.dot(normal, arm) * _VOLUME_ONE)
        held += _Sums(volume, area, area * wp.int64(kind_of(origin) == CAP), area * wp.int64(marked))
    _flush(sums, shell, held)


def find_shells(surface: Surface, twins: wp.array, marks: wp.array | None = None) -> Shells:
    """`marks` has an entry for each input face."""
    device = twins.device
    count = surface.faces.size
    roots = singletons(count, device)
    numbers = empty(count + 1, wp.int32, device)
    launch(_join_faces, twins.size, device, twins, roots, grain=1 << 14)
    launch(_flag_roots, count, device, roots, numbers, grain=1 << 16)
    sums = zeros(_COLUMNS * to_offsets(numbers), wp.int64, device)
    of_faces = empty(count, wp.int32, device)
    launch(_measure, -(-count // _RUN), device, surface, roots, numbers, marks, of_faces, sums, grain=512)
    table = read_array(sums).reshape(-1, _COLUMNS).T
    area, capped, marked = table[_AREA:_MESH] / (2 * float(_AREA_ONE))
    volume = table[_VOLUME] / (6 * float(_VOLUME_ONE))
    return Shells(of_faces, volume, area, capped, marked, table[_MESH], surface.grains.size)


@wp.kernel
def _look_up(first: int, of_faces: wp.array[int], values: wp.array[int], found: wp.array[int]) -> None:
    """Gives one face its shell's value."""
    face = first + wp.tid()
    found[face] = values[of_faces[face]]


def keep_shells(surface: Surface, shells: Shells, kept: np.ndarray) -> Surface:
    if kept.all():
        return surface
    device = surface.points.device
    copies = empty(surface.faces.size + 1, wp.int32, device)
    launch(_look_up, surface.faces.size, device, shells.of_faces, upload_int32(kept, device), copies, grain=1 << 16)
    return keep_faces(surface, copies)
