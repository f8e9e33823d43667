"""Taking a list of meshes through a job in batches, so that small ones share their launches and round trips."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import warp as wp

from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh, as_mesh, check_meshes, is_mesh_list, unchecked_mesh
from warpvdb._errors import Error
from warpvdb._grid.leaves import Leaves
from warpvdb._grid.members import MemberLeaves
from warpvdb._runtime.memory import part
from warpvdb._solid.lattice import Lattice, Spacing, as_arrays, extent_of

# A batch is kept near the size of one large job. The first two also keep its sort keys within 63 bits.
_MOST_MESHES = 512
_MOST_FACES = 2**22
_MOST_SQUARE_VOXELS = 2**22  # the sum of the squares of its meshes' longest sides
_NEAR_ZERO = 2**14  # voxels from the world's origin; a farther mesh may need float64 vertices, and goes alone


@dataclass
class _Run:
    """Entries in a row of a list, whose meshes are on one device."""

    entries: list[Any] = field(default_factory=list)  # as `alone` would take them
    meshes: list[Mesh] = field(default_factory=list)
    unchecked: list[Mesh] = field(default_factory=list)
    faces: int = 0

    def has_room_for(self, mesh: Mesh) -> bool:
        fits = len(self.meshes) < _MOST_MESHES and self.faces + mesh.num_faces <= _MOST_FACES
        return not self.meshes or (fits and mesh.device is self.meshes[0].device)


@dataclass(frozen=True)
class ListJob:
    spacing: Spacing
    device: Any
    alone: Callable[[Any], Any]
    together: Callable[[Sequence[Mesh], list[Lattice]], list[Any]] | None  # gives each mesh what `alone` would

    def __call__(self, given: Sequence[Any]) -> list[Any]:
        """A result for each mesh. An error says which one it is about."""
        results: list[Any] = []
        for run in self._runs(given):
            if len(run.meshes) > 1:
                try:
                    if run.unchecked:
                        check_meshes(run.unchecked)
                    results += [each for batch in self._batches(run.meshes) for each in self._convert(*batch)]
                    continue
                except Error:
                    pass  # one at a time, they show which is at fault, or fit in memory
            for entry in run.entries:
                try:
                    results.append(self.alone(entry))
                except Error as error:
                    raise type(error)(f"mesh {len(results)} of the list: {error}") from None
        return results

    def _runs(self, given: Sequence[Any]) -> Iterator[_Run]:
        """Files are read no sooner than they are needed."""
        run = _Run()
        for entry in given:
            mesh, checked = self._taken_in(entry)
            if mesh is None or not run.has_room_for(mesh):
                yield run
                run = _Run()
            if mesh is None:
                yield _Run([entry])
                continue
            run.entries.append(mesh if checked else entry)
            run.meshes.append(mesh)
            run.unchecked += [] if checked else [mesh]
            run.faces += mesh.num_faces
        yield run

    def _taken_in(self, entry: Any) -> tuple[Mesh | None, bool]:
        """The mesh, or None for what `alone` must take or refuse; and whether it has been checked."""
        if self.together is None:
            return None, False
        if isinstance(entry, Mesh) and self.device is None:
            return entry, True
        try:
            if (mesh := unchecked_mesh(entry, self.device)) is not None:
                return mesh, False
            return None if is_mesh_list(entry) else as_mesh(entry, self.device), True
        except Error:
            return None, False

    def _batches(self, run: list[Mesh]) -> Iterator[tuple[list[Mesh], list[Lattice]]]:
        lattices, begin, load = list(map(self.spacing.lattice, run)), 0, 0.0
        for end, (mesh, (size, _)) in enumerate(zip(run, lattices, strict=True)):
            longest, farthest = extent_of(mesh.bounds.tolist())
            more = math.inf if farthest > _NEAR_ZERO * size else (longest / size) ** 2
            if end > begin and load + more > _MOST_SQUARE_VOXELS:
                yield run[begin:end], lattices[begin:end]
                begin, load = end, 0.0
            load += more
        yield run[begin:], lattices[begin:]

    def _convert(self, meshes: list[Mesh], lattices: list[Lattice]) -> list[Any]:
        if self.together is None or len(meshes) == 1:
            return [self.alone(mesh) for mesh in meshes]
        return self.together(meshes, lattices)


def batched_grid(leaves: Leaves, lattices: Sequence[Lattice]) -> Grid:
    return Grid._wrap(leaves, *as_arrays(lattices), True)


def grids_of(batch: Grid, starts: list[int]) -> list[Grid]:
    """Each grid of a batch, given where its rows start."""
    members = (MemberLeaves(batch._leaves, grid, end - begin) for grid, (begin, end) in enumerate(pairwise(starts)))
    return list(map(Grid._wrap, members, batch._voxel_size[:, None], batch._origin[:, None]))


def distance_fields(batch: Grid, starts: list[int], values: wp.array, band: float) -> list[Field]:
    """The same with their rows of `values`, which the fields share. The background is `band` voxels."""
    rows = zip(grids_of(batch, starts), pairwise(starts), batch._voxel_size[:, 0].tolist(), strict=True)
    return [Field._wrap(grid, part(values, *ends), band * size, "distance") for grid, ends, size in rows]
