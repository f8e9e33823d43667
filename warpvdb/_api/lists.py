"""Taking one mesh or a list through a job. Small meshes go in batches, to share their launches and round trips."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Generic, TypeVar, cast

from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh, as_mesh, check_meshes, is_mesh_list, unchecked_mesh
from warpvdb._api.types import DeviceLike, MeshLike
from warpvdb._errors import Error, LimitError
from warpvdb._grid.leaves import Leaves, PackedLeaves
from warpvdb._grid.members import MemberLeaves
from warpvdb._runtime.memory import part, read
from warpvdb._runtime.pool import keeping_memory
from warpvdb._solid.lattice import Lattice, Spacing, as_arrays, extent_of

# A batch is kept near the size of one large job. The first two also keep its sort keys within 63 bits.
_MOST_MESHES = 512
_MOST_FACES = 2**22
_MOST_SQUARE_VOXELS = 2**22  # the sum of the squares of its meshes' longest sides
_NEAR_ZERO = 2**14  # voxels from the world's origin; a farther mesh may need float64 vertices, and goes alone


_T = TypeVar("_T")


@dataclass
class _Run:
    """Entries in a row of a list, whose meshes are on one device."""

    entries: list[MeshLike] = field(default_factory=list)  # as `Converter.one` would take them
    meshes: list[Mesh] = field(default_factory=list)
    unchecked: list[Mesh] = field(default_factory=list)
    faces: int = 0

    def has_room_for(self, mesh: Mesh) -> bool:
        fits = len(self.meshes) < _MOST_MESHES and self.faces + mesh.num_faces <= _MOST_FACES
        return not self.meshes or (fits and mesh.device is self.meshes[0].device)


@dataclass(frozen=True)
class Converter(Generic[_T]):
    """Takes meshes through `convert`, which gives each mesh of a batch what it would get in a batch of its own."""

    spacing: Spacing
    device: DeviceLike
    convert: Callable[[Sequence[Mesh], Sequence[Lattice]], list[_T]]
    batched: bool  # whether `convert` may be given more than one
    alone: Callable[[MeshLike], _T] | None = None  # stands in for `one`, for a list's entries that go by themselves
    textures: bool = False  # whether `convert` looks at them
    joins_batch: Callable[[float], bool] = lambda voxel_size: True  # if not, a mesh goes alone

    def __call__(self, given: "MeshLike | Sequence[MeshLike]") -> _T | list[_T]:
        return self.each(cast(Sequence[MeshLike], given)) if is_mesh_list(given) else self.one(cast(MeshLike, given))

    def one(self, entry: MeshLike) -> _T:
        mesh = as_mesh(entry, self.device, textures=self.textures)
        with keeping_memory(mesh.device):
            return self.convert([mesh], [self.spacing.lattice(mesh._arrays)])[0]

    def each(self, given: Sequence[MeshLike]) -> list[_T]:
        """A result for each mesh. An error says which one it is about."""
        results: list[_T] = []
        for run in self._runs(given):
            fault = None
            if len(run.meshes) > 1:
                try:
                    results += self._in_batches(run)
                    continue
                except LimitError:
                    pass  # one at a time they may fit, or else show which does not
                except Error as error:
                    fault = error
            for entry in run.entries:
                with naming_mesh(len(results)):
                    results.append((self.alone or self.one)(entry))
            if fault is not None:  # no mesh is to blame for it, so it is ours, and must not pass as mere slowness
                raise fault
        return results

    def _in_batches(self, run: _Run) -> list[_T]:
        if run.unchecked:
            check_meshes(run.unchecked)
        with keeping_memory(run.meshes[0].device):
            return [each for batch in self._batches(run.meshes) for each in self.convert(*batch)]

    def _runs(self, given: Sequence[MeshLike]) -> Iterator[_Run]:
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

    def _taken_in(self, entry: MeshLike) -> tuple[Mesh | None, bool]:
        """The mesh, or None for what `one` must take or refuse; and whether it has been checked."""
        if not self.batched:
            return None, False
        if isinstance(entry, Mesh) and self.device is None:
            return entry, True
        try:
            if (mesh := unchecked_mesh(entry, self.device)) is not None:
                return mesh, False
            return None if is_mesh_list(entry) else as_mesh(entry, self.device, textures=self.textures), True
        except Error:
            return None, False

    def _batches(self, run: list[Mesh]) -> Iterator[tuple[list[Mesh], list[Lattice]]]:
        lattices = [self.spacing.lattice(mesh._arrays) for mesh in run]
        begin = 0
        load = 0.0
        for end, (mesh, (size, _)) in enumerate(zip(run, lattices, strict=True)):
            longest, farthest = extent_of(mesh.bounds.tolist())
            more = (longest / size) ** 2 if farthest <= _NEAR_ZERO * size and self.joins_batch(size) else math.inf
            if end > begin and load + more > _MOST_SQUARE_VOXELS:
                yield run[begin:end], lattices[begin:end]
                begin = end
                load = 0.0
            load += more
        yield run[begin:], lattices[begin:]


@contextmanager
def naming_mesh(number: int | None) -> Iterator[None]:
    """Errors in this block say which mesh of a list they are about. None is a mesh by itself."""
    try:
        yield
    except Error as error:
        if number is None:
            raise
        raise type(error)(f"mesh {number} of the list: {error}") from None


def grid_on(leaves: Leaves, lattices: Sequence[Lattice]) -> Grid:
    """A batch if there are several lattices."""
    return Grid._wrap(leaves, *as_arrays(lattices), len(lattices) > 1)


def _row_starts(batch: Grid) -> list[int]:
    leaves = batch._leaves
    return leaves.voxel_starts if isinstance(leaves, PackedLeaves) else read(batch.voxel_offsets)


def _members(batch: Grid, starts: list[int]) -> list[Grid]:
    members = (MemberLeaves(batch._leaves, grid, end - begin) for grid, (begin, end) in enumerate(pairwise(starts)))
    return list(map(Grid._wrap, members, batch._voxel_size[:, None], batch._origin[:, None]))


def split_grid(batch: Grid) -> list[Grid]:
    """Each grid of a batch. They share its memory."""
    return _members(batch, _row_starts(batch)) if batch.batched else [batch]


def split_field(batch: Field, band: float) -> list[Field]:
    """Each distance field of a batch, with a background of `band` of its own voxels. They share the values."""
    if not batch.grid.batched:
        return [batch]
    starts = _row_starts(batch.grid)
    rows = zip(_members(batch.grid, starts), pairwise(starts), batch.grid._voxel_size[:, 0].tolist(), strict=True)
    return [Field._wrap(grid, part(batch.values, *ends), band * size, "distance") for grid, ends, size in rows]
