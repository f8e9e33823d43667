"""Where the samples lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpvdb._errors import InputError, LimitError
from warpvdb._limits import MAX_RESOLUTION
from warpvdb._mesh.mesh import Mesh
from warpvdb._runtime.intake import finite_number, whole_number
from warpvdb._runtime.memory import require_memory

DEFAULT_RESOLUTION = 256

_NEAR_ZERO = 4096  # voxels; a mesh this near keeps the world's origin as its lattice's
_FARTHEST = 24_000  # voxels; fixed-point coordinates must fit an int32
_WORTH_MEASURING = 2048  # voxels across
_VOXEL_SIZES = 1e-30, 1e30  # distances are float32 in world units


@dataclass(frozen=True, eq=False)
class Lattices:
    """One for each mesh. Sample `ijk` lies at `origin + voxel_size * ijk`, the lowest corner of cell `ijk`."""

    voxel_size: np.ndarray  # (B, 3), the same along each axis
    origin: np.ndarray  # (B, 3)

    @classmethod
    def unit(cls, count: int = 1) -> "Lattices":
        return cls(np.ones((count, 3)), np.zeros((count, 3)))

    def __getitem__(self, meshes: slice) -> "Lattices":
        return Lattices(self.voxel_size[meshes], self.origin[meshes])

    @property
    def size(self) -> float:
        """The voxel size, for steps that take one mesh at a time."""
        return self.voxel_size[:, 0].item()

    @property
    def cell_origin(self) -> np.ndarray:
        return self.origin + self.voxel_size / 2

    def matches(self, other: "Lattices") -> bool:
        return self.voxel_size.tolist() == other.voxel_size.tolist() and self.origin.tolist() == other.origin.tolist()

    def to_voxels(self, bounds: np.ndarray) -> np.ndarray:
        """(B, 2, 3) bounds in voxel units."""
        return (bounds - self.origin[:, None]) / self.voxel_size[:, None]


def bounds_of(meshes: Sequence[Mesh]) -> np.ndarray:
    return np.array([mesh.bounds for mesh in meshes])


def longest_sides(bounds: np.ndarray) -> np.ndarray:
    return (bounds[:, 1] - bounds[:, 0]).max(axis=1)


def require_near(voxels: float) -> None:
    if voxels > _FARTHEST:
        raise LimitError(
            f"the mesh lies {voxels:,.0f} voxels from the grid's origin and the limit is {_FARTHEST:,}; "
            "use a grid whose origin is nearer"
        )


def require_span(voxels: float) -> None:
    if voxels > MAX_RESOLUTION + 1:
        raise LimitError(
            f"the shape would be {voxels:,.0f} voxels across and the limit is {MAX_RESOLUTION:,}; use larger voxels"
        )


def require_room(mesh: Mesh, size: float, bytes_per_area: float, bytes_per_volume: float = 0.0) -> None:
    """Refuse a large job at once from the mesh's area and volume, in voxels. A small one is not worth measuring."""
    if np.ptp(mesh.bounds, axis=0).max() > _WORTH_MEASURING * size:
        facts = mesh.inspect()
        volume = min(abs(facts.volume), float(np.ptp(mesh.bounds, axis=0).prod()))
        nbytes = bytes_per_area * facts.area / size**2 + bytes_per_volume * volume / size**3
        require_memory(int(nbytes), mesh.device, "this resolution")


@dataclass(frozen=True)
class Spacing:
    """What the user asked for: a resolution or a voxel size."""

    resolution: int | None
    voxel_size: float | None

    @classmethod
    def checked(cls, resolution: Any, voxel_size: Any) -> "Spacing":
        if voxel_size is not None:
            if resolution is not None:
                raise InputError(f"give resolution ({resolution!r}) or voxel_size ({voxel_size!r}), not both")
            return cls(None, finite_number(voxel_size, "voxel_size", positive=True))
        resolution = DEFAULT_RESOLUTION if resolution is None else whole_number(resolution, "resolution", 1)
        if resolution > MAX_RESOLUTION:
            raise LimitError(f"resolution {resolution:,} is past the limit of {MAX_RESOLUTION:,}")
        return cls(resolution, None)

    def lattices(self, meshes: Sequence[Mesh]) -> Lattices:
        """With a resolution, samples stay half a voxel off the bounding box's sides, where flat faces often lie."""
        if not all(mesh.num_faces for mesh in meshes):
            raise InputError("the mesh is empty: it has no faces")
        bounds, size = bounds_of(meshes), np.empty((len(meshes), 3))
        longest, low, farthest = longest_sides(bounds), bounds[:, 0], np.abs(bounds).max(axis=(1, 2))
        size[:] = self.voxel_size or longest[:, None] / (self.resolution or DEFAULT_RESOLUTION)
        for each in zip(longest.tolist(), size[:, 0].tolist(), farthest.tolist(), strict=True):
            _require_workable(*each)
        half = size / 2
        if self.voxel_size is None:
            origin = low - half
        else:
            origin = np.where(farthest[:, None] < _NEAR_ZERO * size, 0.0, np.floor(low / size)) * size
        return Lattices(size, origin + half - half)  # as the dual of its cells will round it


def _require_workable(longest: float, size: float, farthest: float) -> None:
    if longest == 0:
        raise InputError("the mesh has no size: all its vertices lie at one point")
    if size:
        require_span(longest / size)
    if not _VOXEL_SIZES[0] < size < _VOXEL_SIZES[1]:
        raise LimitError(f"a voxel size of {size:.3g} is outside 1e-30 to 1e30; scale the mesh")
    if farthest > size * 2**40:
        raise LimitError(f"voxels of {size:.3g} are too fine {farthest:.3g} from the origin; move the mesh nearer")
