"""Where the samples lie."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpvdb._defaults import RESOLUTION
from warpvdb._errors import InputError, LimitError
from warpvdb._limits import MAX_RESOLUTION
from warpvdb._mesh.measures import mass_properties
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.intake import finite_number, whole_number
from warpvdb._runtime.memory import require_memory

CELL_DIAGONAL = 1.74  # voxels, rounded up: no corner of a surface cell is farther from the surface

BYTES_PER_AREA = 60  # of a result, for each square voxel of surface

_NEAR_ZERO = 4096  # voxels; a mesh this near keeps the world's origin as its lattice's
_FARTHEST = 24_000  # voxels; fixed-point coordinates must fit an int32
_WORTH_MEASURING = 2048  # voxels across
_VOXEL_SIZES = 1e-30, 1e30  # distances are float32 in world units


# These are Python's own numbers: on three of them, a call of NumPy costs more than a kernel's launch.
Point = tuple[float, float, float]
Box = tuple[Point, Point]


class Lattice(NamedTuple):
    """Sample `ijk` lies at `origin + voxel_size * ijk`; cell `ijk` has that sample as its lowest corner."""

    voxel_size: float
    origin: Point

    def moved(self, voxels: float) -> "Lattice":
        step, (x, y, z) = voxels * self.voxel_size, self.origin
        return Lattice(self.voxel_size, (x + step, y + step, z + step))

    def to_voxels(self, bounds: np.ndarray) -> Box:
        size, (x, y, z), (low, high) = self.voxel_size, self.origin, bounds.tolist()
        return (
            ((low[0] - x) / size, (low[1] - y) / size, (low[2] - z) / size),
            ((high[0] - x) / size, (high[1] - y) / size, (high[2] - z) / size),
        )


UNIT_LATTICE = Lattice(1.0, (0.0, 0.0, 0.0))


def as_arrays(lattices: Sequence[Lattice]) -> tuple[np.ndarray, np.ndarray]:
    """(B, 3) voxel sizes and origins, as grids have them."""
    return np.array([(size, size, size) for size, _ in lattices]), np.array([origin for _, origin in lattices])


def extent_of(box: Sequence[Sequence[float]]) -> tuple[float, float]:
    """A box's longest side, and its coordinate that is farthest from zero."""
    (x, y, z), (high_x, high_y, high_z) = box
    return max(high_x - x, high_y - y, high_z - z), max(-x, -y, -z, high_x, high_y, high_z)


def require_near(voxels: float) -> None:
    if voxels > _FARTHEST:
        raise LimitError(
            f"the mesh lies {voxels:,.0f} voxels from the grid's origin and the limit is {_FARTHEST:,}; "
            "use a grid whose origin is nearer"
        )


def require_span(voxels: float) -> None:
    if voxels > MAX_RESOLUTION + 1:
        raise LimitError(
            f"the shape would be {voxels:,.0f} voxels across and the limit is {MAX_RESOLUTION:,}; use larger voxels, "
            "in the mesh's own units"
        )


def require_room(mesh: TriangleMesh, size: float, bytes_per_area: float, bytes_per_volume: float = 0.0) -> None:
    """Refuse a large job at once from the mesh's area and volume, in voxels. A small one is not worth measuring."""
    if extent_of(mesh.bounds.tolist())[0] > _WORTH_MEASURING * size:
        facts = mass_properties(mesh.vertices, mesh.faces, mesh.bounds)
        volume = min(abs(facts.volume), float(np.ptp(mesh.bounds, axis=0).prod()))
        nbytes = bytes_per_area * facts.area / size**2 + bytes_per_volume * volume / size**3
        require_memory(int(nbytes), mesh.device, "this resolution")


@dataclass(frozen=True)
class Spacing:
    """What the user asked for: a resolution or a voxel size."""

    resolution: int | None
    voxel_size: float | None

    @classmethod
    def checked(cls, resolution: int | None, voxel_size: float | None) -> "Spacing":
        if voxel_size is not None:
            if resolution is not None:
                raise InputError(f"give resolution ({resolution!r}) or voxel_size ({voxel_size!r}), not both")
            return cls(None, finite_number(voxel_size, "voxel_size", positive=True))
        resolution = RESOLUTION if resolution is None else whole_number(resolution, "resolution", 1)
        if resolution > MAX_RESOLUTION:
            raise LimitError(f"resolution {resolution:,} is past the limit of {MAX_RESOLUTION:,}")
        return cls(resolution, None)

    def lattice(self, mesh: TriangleMesh) -> Lattice:
        """With a resolution, samples stay half a voxel off the bounding box's sides, where flat faces often lie."""
        if mesh.num_faces == 0:
            raise InputError("the mesh is empty: it has no faces")
        bounds = mesh.bounds.tolist()
        (longest, farthest), (x, y, z) = extent_of(bounds), bounds[0]
        if longest == 0:
            raise InputError("the mesh has no size: all its vertices lie at one point")
        size = self.voxel_size or longest / (self.resolution or RESOLUTION)
        if self.voxel_size:
            require_span(longest / size)
        if not _VOXEL_SIZES[0] < size < _VOXEL_SIZES[1]:
            raise LimitError(f"a voxel size of {size:.3g} is outside 1e-30 to 1e30; scale the mesh")
        if farthest > size * 2**40:
            raise LimitError(f"voxels of {size:.3g} are too fine {farthest:.3g} from the origin; move the mesh nearer")
        half = size / 2
        if self.voxel_size is None:
            x, y, z = x - half, y - half, z - half
        else:
            x, y, z = (0.0 if farthest < _NEAR_ZERO * size else math.floor(each / size) * size for each in (x, y, z))
        return Lattice(size, (x + half - half, y + half - half, z + half - half))  # as the dual of its cells rounds it
