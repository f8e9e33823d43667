"""Where the samples lie."""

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
class Lattice:
    """Sample `ijk` lies at `origin + voxel_size * ijk`; cell `ijk` has that sample as its lowest corner."""

    voxel_size: float
    origin: np.ndarray

    @property
    def cell_origin(self) -> np.ndarray:
        return self.origin + self.voxel_size / 2

    def matches(self, other: "Lattice") -> bool:
        return self.voxel_size == other.voxel_size and bool((self.origin == other.origin).all())

    def to_voxels(self, bounds: np.ndarray) -> np.ndarray:
        """A mesh's bounds in voxel units, if kernels can work there."""
        box = (bounds - self.origin) / self.voxel_size
        require_span(float((box[1] - box[0]).max()))
        if np.abs(box).max() > _FARTHEST:
            raise LimitError(
                f"the mesh lies {np.abs(box).max():,.0f} voxels from the grid's origin and the limit is "
                f"{_FARTHEST:,}; use a grid whose origin is nearer"
            )
        return box


def longest_side(mesh: Mesh) -> float:
    if mesh.num_faces == 0:
        raise InputError("the mesh is empty: it has no faces")
    longest = float((mesh.bounds[1] - mesh.bounds[0]).max())
    if longest == 0:
        raise InputError("the mesh has no size: all its vertices lie at one point")
    return longest


def require_span(voxels: float) -> None:
    if voxels > MAX_RESOLUTION + 1:
        raise LimitError(
            f"the shape would be {voxels:,.0f} voxels across and the limit is {MAX_RESOLUTION:,}; use larger voxels"
        )


def require_room(mesh: Mesh, lattice: Lattice, bytes_per_area: float, bytes_per_volume: float = 0.0) -> None:
    """Refuse a large job at once from the mesh's area and volume, in voxels. A small one is not worth measuring."""
    size = lattice.voxel_size
    if longest_side(mesh) > _WORTH_MEASURING * size:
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

    def lattice(self, mesh: Mesh) -> Lattice:
        """With a resolution, samples stay half a voxel off the bounding box's sides, where flat faces often lie."""
        longest, low, farthest = longest_side(mesh), mesh.bounds[0], float(np.abs(mesh.bounds).max())
        size = self.voxel_size or longest / (self.resolution or DEFAULT_RESOLUTION)
        require_span(longest / size)
        if not _VOXEL_SIZES[0] < size < _VOXEL_SIZES[1]:
            raise LimitError(f"a voxel size of {size:.3g} is outside 1e-30 to 1e30; scale the mesh")
        if farthest > size * 2**40:
            raise LimitError(f"voxels of {size:.3g} are too fine {farthest:.3g} from the origin; move the mesh nearer")
        if self.voxel_size is None:
            return _lattice(size, low - size / 2)
        shift = np.zeros(3) if farthest < _NEAR_ZERO * size else np.floor(low / size)
        return _lattice(size, shift * size)


def _lattice(size: float, origin: np.ndarray) -> Lattice:
    """With the origin as the dual of its cells will round it."""
    return Lattice(size, origin + size / 2 - size / 2)
