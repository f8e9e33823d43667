"""Patches: the pieces of a mesh that hang together by two-face edges, each turned to face one way."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import warp as wp

from warpvdb._mesh.adjacency import COLLAPSED, CROWDED, OPEN, REPEATED
from warpvdb._runtime.atomics import add_int32, add_int64
from warpvdb._runtime.blocks import divided
from warpvdb._runtime.lanes import WITH_LANES
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty, read, read_array, require_memory, zeros
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._runtime.structs import make
from warpvdb._runtime.union_find import find_root, singletons, unite
from warpvdb._solid.lattice import BYTES_PER_AREA
from warpvdb._solid.topology.as_written import pair_opposite_edges
from warpvdb._solid.topology.welding import weld
from warpvdb._solid.triangles import Member, Triangles, mesh_of_face

wp.set_module_options(WITH_LANES)

# Sums are fixed-point integers, so that they do not depend on the order in which threads add.
FIXED_ONE = wp.constant(2.0**44)

_LEAVES_PER_AREA = 1 / 20  # about half as many again as a smooth surface has
_MOST_RUNS = 1 << 15  # a thread adds up one run of faces; more threads would queue at the shared sums
_RADII_ACROSS = 2.5  # this many radii of gyration are about the longest side of a usual model
_COLUMNS = wp.constant(8)  # of a patch's sums: the arrays of `Patches`, in their order
_MOMENTS = wp.constant(4)  # of a mesh: the integrals of x, y, z and their squared length. They follow those sums
_FIXED_COLUMNS = 3  # the first ones are fixed-point
_Sums: TypeAlias = wp.types.vector(8, wp.int64)  # type: ignore[valid-type]


@wp.struct
class PatchView:
    members: wp.array[Member]
    points: wp.array[wp.vec3]
    corners: wp.array[int]
    twins: wp.array[int]
    sides: wp.array[int]  # for each face: 2·patch + (1 if it is turned over to fit its patch), or -1 for none
    apexes: wp.array[wp.vec3]  # for each patch: the point from which its volume is measured


@dataclass(frozen=True, eq=False)
class Patches:
    """Measures are NumPy arrays with one entry for each patch, in units of its mesh's longest side."""

    view: PatchView
    area: np.ndarray
    turned_area: np.ndarray
    volume: np.ndarray
    faces: np.ndarray
    turned_faces: np.ndarray
    open_edges: np.ndarray
    crowded_edges: np.ndarray
    mesh: np.ndarray  # ascending
    repeated_faces: list[int]  # these four have an entry for each mesh
    collapsed_faces: list[int]
    moments: np.ndarray  # (B, 4)
    spans: list[float]

    @property
    def count(self) -> int:
        return len(self.area)

    @property
    def meshes(self) -> int:
        return len(self.repeated_faces)

    @cached_property
    def share_a_mesh(self) -> bool:
        """Whether any mesh has more than one."""
        return self.count > 1 and bool((self.mesh[1:] == self.mesh[:-1]).any())

    @cached_property
    def boundary_edges(self) -> np.ndarray:
        return self.open_edges + self.crowded_edges

    def by_mesh(self, values: np.ndarray) -> np.ndarray:
        """Each mesh's sum over its patches, as floats. Measures are fixed-point, so their order cannot matter."""
        if self.meshes == 1:  # many times quicker for a soup of patches
            return np.array([np.count_nonzero(values) if values.dtype == bool else values.sum()], float)
        return np.bincount(self.mesh, values, self.meshes)

    @cached_property
    def area_bound(self) -> np.ndarray:
        """Two fixed-point steps for each face bound what rounding took off the area."""
        return self.area + self.faces * (2 / FIXED_ONE)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Of each mesh, in voxels. A bounding box would not do: it grows by half when the model is turned."""
        means = self.moments / np.maximum(self.by_mesh(self.area), 1 / FIXED_ONE)[:, None]
        variance = means[:, 3] - np.square(means[:, :3]).sum(axis=1)
        return _RADII_ACROSS * np.sqrt(np.maximum(variance, 0)) * self.spans

    def in_own_mesh(self, values: np.ndarray) -> np.ndarray:
        """For each patch, that sum for its mesh. For one mesh it is a single entry, which broadcasts."""
        return self.by_mesh(values) if self.meshes == 1 else self.by_mesh(values)[self.mesh]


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
    """A thread joins two faces across one half-edge.

    Member 2f is a face as written and 2f + 1 the same face turned over.
    """
    i = first + wp.tid()
    edge = i >> 1
    twin = twins[edge]
    if twin > edge:
        turned = int(corners[edge] == corners[twin])
        unite(parents, 2 * (edge // 3) + (i & 1), 2 * (twin // 3) + ((i & 1) ^ turned))


@wp.kernel
def _find_roots(
    first: int,
    patches: PatchView,
    parents: wp.array[int],
    numbers: wp.array[int],
    one_sided: wp.array[int],
    left_out: wp.array[int],
) -> None:
    """A thread finds one face's root.

    Flags each patch's first face in `numbers`. `left_out` counts each mesh's repeated and its collapsed faces.
    """
    f = first + wp.tid()
    root = find_root(parents, 2 * f)
    if patches.twins[3 * f] <= REPEATED:
        root = -1
        add_int32(left_out, 2 * mesh_of_face(patches.members, f) + int(patches.twins[3 * f] == COLLAPSED), 1)
    elif root == 2 * f:
        numbers[f] = 1
        if find_root(parents, 2 * f + 1) == root:
            one_sided[0] = 1
    patches.sides[f] = root


@wp.kernel
def _cut_seams(first: int, corners: wp.array[int], parents: wp.array[int], twins: wp.array[int]) -> None:
    """A thread parts the two faces at one half-edge, if they disagree as written in a one-sided patch."""
    edge = first + wp.tid()
    if twins[edge] < 0:
        return
    if find_root(parents, 2 * (edge // 3)) != find_root(parents, 2 * (edge // 3) + 1):
        return
    if corners[edge] == corners[twins[edge]]:
        twins[edge] = OPEN


@wp.func
def _flush(sums: wp.array[wp.int64], patches: int, patch: int, held: _Sums, mesh: int, moments: wp.vec4l) -> None:
    if patch >= 0:
        for column in range(_COLUMNS):
            if held[column] != wp.int64(0):
                add_int64(sums, column * patches + patch, held[column])
        for k in range(_MOMENTS):
            add_int64(sums, _COLUMNS * patches + _MOMENTS * mesh + k, moments[k])


@wp.func
def _mean_moments(patches: PatchView, member: Member, f: int) -> wp.vec4:
    a = (patches.points[patches.corners[3 * f]] - member.low) * member.inverse_span
    b = (patches.points[patches.corners[3 * f + 1]] - member.low) * member.inverse_span
    c = (patches.points[patches.corners[3 * f + 2]] - member.low) * member.inverse_span
    total = a + b + c
    square = (wp.length_sq(a) + wp.length_sq(b) + wp.length_sq(c) + wp.length_sq(total)) / 12.0
    return wp.vec4(total[0] / 3.0, total[1] / 3.0, total[2] / 3.0, square)


@wp.kernel
def _measure(first: int, patches: PatchView, numbers: wp.array[int], run: int, sums: wp.array[wp.int64]) -> None:
    """A thread turns the roots of a run of faces into sides, and adds them up before it touches the shared sums."""
    begin = (first + wp.tid()) * run
    held = _Sums()
    moments = wp.vec4l()
    held_for = int(-1)
    mesh = int(0)
    for f in range(begin, wp.min(begin + run, patches.sides.shape[0])):
        root = patches.sides[f]
        if root >= 0:
            patch = numbers[root >> 1]
            patches.sides[f] = 2 * patch + (root & 1)
            if patch != held_for:
                _flush(sums, patches.apexes.shape[0], held_for, held, mesh, moments)
                held = _Sums()
                moments = wp.vec4l()
                held_for = patch
                mesh = mesh_of_face(patches.members, f)
            scale = patches.members[mesh].inverse_span
            normal = patch_normal(patches, f) * scale * scale
            apex = patches.points[patches.corners[3 * f]] - patches.points[patches.corners[3 * (root >> 1)]]
            area = wp.int64(wp.length(normal) * (0.5 * FIXED_ONE))
            volume = wp.int64(wp.dot(normal, apex) * scale * (FIXED_ONE / 6.0))
            twins = wp.vec3i(patches.twins[3 * f], patches.twins[3 * f + 1], patches.twins[3 * f + 2])
            opened = int(twins[0] == OPEN) + int(twins[1] == OPEN) + int(twins[2] == OPEN)
            crowded = int(twins[0] == CROWDED) + int(twins[1] == CROWDED) + int(twins[2] == CROWDED)
            turned = wp.int64(root & 1)
            owner = wp.int64(0)
            if root == 2 * f:
                owner = wp.int64(mesh)
                patches.apexes[patch] = patches.points[patches.corners[3 * f]]
            held += _Sums(area, area * turned, volume, wp.int64(1), turned, wp.int64(opened), wp.int64(crowded), owner)
            moments += wp.vec4l(_mean_moments(patches, patches.members[mesh], f) * float(area))
    _flush(sums, patches.apexes.shape[0], held_for, held, mesh, moments)


def find_patches(triangles: Triangles, *, as_written: bool = False) -> Patches:
    """With `as_written`, no face is turned over and repeated faces all count."""
    device = triangles.device
    count = triangles.count
    corners, twins = weld(triangles)
    if as_written:
        pair_opposite_edges(corners, twins, triangles.points.shape[0])
    sides = empty(count, wp.int32, device)
    view = make(
        PatchView, members=triangles.members, points=triangles.points, corners=corners, twins=twins, sides=sides
    )
    while True:  # a second time only for a mesh with a Möbius strip in it
        parents = singletons(2 * count, device)
        block = zeros(count + 2 + 2 * triangles.meshes, wp.int32, device)
        numbers, one_sided, left_out = divided(block, count + 1, 1, 2 * triangles.meshes)
        launch(_join_faces, 6 * count, device, corners, twins, parents)
        launch(_find_roots, count, device, view, parents, numbers, one_sided, left_out)
        prefix_sums(numbers, count + 1)
        patch_count, any_one_sided, *left_out_counts = read(block, count)
        if not any_one_sided:
            break
        launch(_cut_seams, 3 * count, device, corners, parents, twins)

    view.apexes = empty(patch_count, wp.vec3, device)
    sums = zeros(_COLUMNS * patch_count + _MOMENTS * triangles.meshes, wp.int64, device)
    run = max(8, count // _MOST_RUNS)
    launch(_measure, -(-count // run), device, view, numbers, run, sums, grain=1024)
    found = read_array(sums)
    table = found[: _COLUMNS * patch_count].reshape(_COLUMNS, -1)
    area, turned_area, volume = table[:_FIXED_COLUMNS] / FIXED_ONE
    faces, turned_faces, open_edges, crowded_edges, mesh = table[_FIXED_COLUMNS:]
    return Patches(
        view,
        area,
        turned_area,
        volume,
        faces,
        turned_faces,
        open_edges,
        crowded_edges,
        mesh,
        left_out_counts[::2],
        left_out_counts[1::2],
        found[table.size :].reshape(-1, _MOMENTS) / FIXED_ONE,
        triangles.spans,
    )


def likely_leaves(triangles: Triangles, patches: Patches) -> int:
    """A guess at how many leaves lie near the faces. A surface that could not fit in memory is refused here."""
    area = leaves = 0.0
    for share, span in zip(patches.by_mesh(patches.area).tolist(), triangles.spans, strict=True):
        area += share * span**2
        leaves += min(_LEAVES_PER_AREA * share * span**2 + span, (span / 8 + 2) ** 3)
    require_memory(int(BYTES_PER_AREA * area), triangles.device, f"a surface of about {3 * area:,.0f} faces")
    return int(leaves)
