"""Patches: the pieces of a mesh that hang together by two-face edges, each turned to face one way."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import warp as wp

from warpvdb._mesh.adjacency import COLLAPSED, CROWDED, OPEN, REPEATED, twin_edges
from warpvdb._runtime.atomics import add_int32, add_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, read_array, zeros
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._runtime.union_find import find_root, singletons, unite
from warpvdb._sampling.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

# Sums are fixed-point integers, so that they do not depend on the order in which threads add.
FIXED_ONE = wp.constant(2.0**44)

_MOST_RUNS = 1 << 15  # of faces that one thread adds up; more would queue at the shared sums
_AREA, _TURNED_AREA, _VOLUME, _FACES, _TURNED_FACES, _OPEN_EDGES, _CROWDED_EDGES = (wp.constant(i) for i in range(7))
_COLUMNS = wp.constant(7)
_Sums: TypeAlias = wp.types.vector(7, wp.int64)  # type: ignore[valid-type]


@wp.struct
class PatchView:
    points: wp.array[wp.vec3]
    corners: wp.array[int]
    twins: wp.array[int]
    sides: wp.array[int]  # for each face: 2·patch + (1 if it is turned over to fit its patch), or -1 for none


@dataclass(frozen=True, eq=False)
class Patches:
    """Measures are NumPy arrays with one entry for each patch, in units of the mesh's longest side."""

    view: PatchView
    area: np.ndarray
    turned_area: np.ndarray
    volume: np.ndarray
    faces: np.ndarray
    turned_faces: np.ndarray
    open_edges: np.ndarray
    crowded_edges: np.ndarray
    repeated_faces: int
    collapsed_faces: int

    @property
    def count(self) -> int:
        return len(self.area)

    @property
    def rim_edges(self) -> np.ndarray:
        return self.open_edges + self.crowded_edges


@wp.func
def facing(side: int) -> int:
    """1 for a face that runs as its patch does, -1 for one that is turned over."""
    return 1 - 2 * (side & 1)


@wp.func
def patch_normal(patches: PatchView, f: int) -> wp.vec3:
    """Twice the face's area, along its patch's front."""
    a = patches.points[patches.corners[3 * f]]
    ab = patches.points[patches.corners[3 * f + 1]] - a
    return wp.cross(ab, patches.points[patches.corners[3 * f + 2]] - a) * float(facing(patches.sides[f]))


@wp.kernel
def _join_faces(first: int, corners: wp.array[int], twins: wp.array[int], parents: wp.array[int]) -> None:
    """Member 2f is a face as written and 2f + 1 the same face turned over."""
    i = first + wp.tid()
    edge = i >> 1
    twin = twins[edge]
    if twin > edge:
        turned = int(corners[edge] == corners[twin])
        unite(parents, 2 * (edge // 3) + (i & 1), 2 * (twin // 3) + ((i & 1) ^ turned))


@wp.kernel
def _find_roots(
    first: int, twins: wp.array[int], parents: wp.array[int], roots: wp.array[int], numbers: wp.array[int]
) -> None:
    """The last three numbers count one-sided patches, repeated faces and collapsed faces."""
    f = first + wp.tid()
    root = find_root(parents, 2 * f)
    tail = numbers.shape[0] - 3
    if twins[3 * f] <= REPEATED:
        root = -1
        add_int32(numbers, tail + wp.where(twins[3 * f] == COLLAPSED, 2, 1), 1)
    elif root == 2 * f:
        numbers[f] = 1
        if find_root(parents, 2 * f + 1) == root:
            add_int32(numbers, tail, 1)
    roots[f] = root


@wp.kernel
def _cut_seams(first: int, corners: wp.array[int], parents: wp.array[int], twins: wp.array[int]) -> None:
    """Part neighbours that disagree as written: everywhere, or with `parents` only in one-sided patches."""
    edge = first + wp.tid()
    if twins[edge] < 0:
        return
    if parents.shape[0] > 0:
        if find_root(parents, 2 * (edge // 3)) != find_root(parents, 2 * (edge // 3) + 1):
            return
    if corners[edge] == corners[twins[edge]]:
        twins[edge] = OPEN


@wp.kernel
def _keep_repeats(first: int, twins: wp.array[int]) -> None:
    edge = first + wp.tid()
    if twins[edge] == REPEATED:
        twins[edge] = CROWDED


@wp.func
def _flush(sums: wp.array[wp.int64], patch: int, held: _Sums) -> None:
    for column in range(_COLUMNS):
        if held[column] != wp.int64(0):
            add_int64(sums, _COLUMNS * patch + column, held[column])


@wp.kernel
def _measure(
    first: int, patches: PatchView, numbers: wp.array[int], scale: float, run: int, sums: wp.array[wp.int64]
) -> None:
    """Turns each face's root into its side, and adds up runs of faces before touching the shared sums."""
    begin = (first + wp.tid()) * run
    held = _Sums()
    held_for = int(0)
    for f in range(begin, wp.min(begin + run, patches.sides.shape[0])):
        root = patches.sides[f]
        if root >= 0:
            patch = numbers[root >> 1]
            patches.sides[f] = 2 * patch + (root & 1)
            if patch != held_for:
                _flush(sums, held_for, held)
                held = _Sums()
                held_for = patch
            normal = patch_normal(patches, f) * scale * scale
            apex = patches.points[patches.corners[3 * f]] - patches.points[patches.corners[3 * (root >> 1)]]
            area = wp.int64(wp.length(normal) * (0.5 * FIXED_ONE))
            volume = wp.int64(wp.dot(normal, apex) * scale * (FIXED_ONE / 6.0))
            twins = wp.vec3i(patches.twins[3 * f], patches.twins[3 * f + 1], patches.twins[3 * f + 2])
            opened = int(twins[0] == OPEN) + int(twins[1] == OPEN) + int(twins[2] == OPEN)
            crowded = int(twins[0] == CROWDED) + int(twins[1] == CROWDED) + int(twins[2] == CROWDED)
            turned = wp.int64(root & 1)
            held = held + _Sums(area, area * turned, volume, wp.int64(1), turned, wp.int64(opened), wp.int64(crowded))
    _flush(sums, held_for, held)


def find_patches(triangles: Triangles, *, as_written: bool = False) -> Patches:
    """Split a mesh into patches. With `as_written`, no face is turned over and repeated faces all count."""
    device, count, corners = triangles.device, triangles.count, triangles.corners
    twins = twin_edges(corners)
    if as_written:
        launch(_keep_repeats, 3 * count, device, twins)
        launch(_cut_seams, 3 * count, device, corners, None, twins)
    sides = empty(count, wp.int32, device)
    while True:  # a second time only for a mesh with a Möbius strip in it
        parents, numbers = singletons(2 * count, device), zeros(count + 4, wp.int32, device)
        launch(_join_faces, 6 * count, device, corners, twins, parents)
        launch(_find_roots, count, device, twins, parents, sides, numbers)
        prefix_sums(numbers, count + 1)
        patch_count, one_sided, repeated, collapsed = read(numbers, count, 4)
        if not one_sided:
            break
        launch(_cut_seams, 3 * count, device, corners, parents, twins)

    view = PatchView()
    view.points, view.corners, view.twins, view.sides = triangles.points, corners, twins, sides
    sums = zeros(_COLUMNS * patch_count, wp.int64, device)
    run = max(8, count // _MOST_RUNS)
    launch(_measure, -(-count // run), device, view, numbers, 1 / triangles.span, run, sums, grain=1024)
    table = read_array(sums).reshape(-1, _COLUMNS).T
    area, turned_area, volume = table[[_AREA, _TURNED_AREA, _VOLUME]] / FIXED_ONE
    faces, turned_faces, open_edges, crowded_edges = table[[_FACES, _TURNED_FACES, _OPEN_EDGES, _CROWDED_EDGES]]
    return Patches(view, area, turned_area, volume, faces, turned_faces, open_edges, crowded_edges, repeated, collapsed)
