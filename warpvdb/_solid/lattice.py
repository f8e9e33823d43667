"""Where the samples lie."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpvdb._defaults import RESOLUTION
from warpvdb._errors import InputError, LimitError
from warpvdb._grid.arguments import brief, on_host
from warpvdb._limits import MAX_RESOLUTION
from warpvdb._mesh.measures import mass_properties
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.intake import finite_number, whole_number
from warpvdb._runtime.memory import require_memory

CELL_DIAGONAL = 1.74  # voxels, rounded up: no corner of a surface cell is farther from the surface

LONGEST_VISIT = 4.5  # voxels: up to this distance, going through a leaf's faces beats asking a tree
BYTES_PER_AREA = 60  # of a result, for each square voxel of surface

_ROUNDING = 1e-5
_TOLERANCES_PER_VOXEL = 3  # a sharp surface seldom strays by a third of a voxel
_COARSEST_FOR_TOLERANCE = 64
_MOST_BOXES_ACROSS = 16  # of a mesh that is cut to a box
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
        step = voxels * self.voxel_size
        x, y, z = self.origin
        return Lattice(self.voxel_size, (x + step, y + step, z + step))

    def to_voxels(self, bounds: np.ndarray) -> Box:
        size = self.voxel_size
        x, y, z = self.origin
        low, high = bounds.tolist()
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


def _checked_box(bounds: object) -> Box:
    try:
        low, high = (np.broadcast_to(on_host(each, "bounds"), 3).astype(float).tolist() for each in bounds)  # type: ignore[attr-defined]
    except (TypeError, ValueError):
        raise InputError(f"bounds must be (low, high), each a number or three, not {brief(bounds)}") from None
    if not all(-math.inf < each < other < math.inf for each, other in zip(low, high, strict=True)):
        raise InputError(f"bounds must be finite, with low below high on every axis, not {brief(bounds)}")
    return tuple(low), tuple(high)


@dataclass(frozen=True)
class Spacing:
    """What the user asked for: a resolution or a voxel size, and perhaps a box in place of the mesh's own."""

    resolution: int | None
    voxel_size: float | None
    bounds: Box | None = None

    @classmethod
    def checked(cls, resolution: int | None, voxel_size: float | None, bounds: object = None) -> "Spacing":
        box = None if bounds is None else _checked_box(bounds)
        if voxel_size is not None:
            if resolution is not None:
                raise InputError(f"give resolution ({resolution!r}) or voxel_size ({voxel_size!r}), not both")
            return cls(None, finite_number(voxel_size, "voxel_size", positive=True), box)
        resolution = RESOLUTION if resolution is None else whole_number(resolution, "resolution", 1)
        if resolution > MAX_RESOLUTION:
            raise LimitError(f"resolution {resolution:,} is past the limit of {MAX_RESOLUTION:,}")
        return cls(resolution, None, box)

    @classmethod
    def of_box(cls, resolution: int, bounds: object) -> tuple["Spacing", np.ndarray]:
        """For calls that need both. Also gives `box`."""
        spacing = cls.checked(whole_number(resolution, "resolution", 1), None, bounds)
        if (box := spacing.box) is None:
            raise InputError("bounds must be (low, high), not None")
        return spacing, box

    @property
    def box(self) -> np.ndarray | None:
        """`bounds` as (2, 3)."""
        return None if self.bounds is None else np.array(self.bounds)

    def box_voxels(self) -> tuple[float, list[int]]:
        """With `bounds`: the voxel size, and how many voxels cover the box along each axis."""
        sides = np.ptp(np.array(self.bounds), axis=0)
        size = self.voxel_size or float(sides.max()) / (self.resolution or RESOLUTION)
        require_span(sides.max() / size)
        return size, np.ceil(sides / size - _ROUNDING).clip(1).astype(int).tolist()

    def require_overlap(self, mesh: TriangleMesh) -> None:
        """With `bounds`, for results that are cut off there: refuse a mesh that is in other units or elsewhere."""
        if (box := self.box) is None or not mesh.num_faces:
            return
        low, high = mesh.bounds
        side = np.ptp(box, axis=0).max()
        where = "the mesh spans ({:.4g}, {:.4g}, {:.4g}) to ({:.4g}, {:.4g}, {:.4g})".format(*low, *high)
        if (low > box[1]).any() or (high < box[0]).any() or (high - low).max() > _MOST_BOXES_ACROSS * side:
            raise InputError(f"{where}, which is far from `bounds` or far larger; normalize it, or give its own bounds")
        if (low < box[0] - _ROUNDING * side).any() or (high > box[1] + _ROUNDING * side).any():
            logging.getLogger("warpvdb").warning("warpvdb: %s, and what lies outside `bounds` was left out", where)

    def for_tolerance(self, mesh: TriangleMesh, tolerance: float) -> "Spacing":
        """Voxels on which a surface with creases keeps about this tolerance."""
        longest = float(np.ptp(mesh.bounds if self.bounds is None else np.array(self.bounds), axis=0).max())
        if (needed := longest / (_TOLERANCES_PER_VOXEL * tolerance)) > MAX_RESOLUTION:
            raise LimitError(
                f"tolerance={tolerance:g} needs a resolution of {needed:,.0f} and the limit is {MAX_RESOLUTION:,}; "
                f"use a tolerance above {tolerance * needed / MAX_RESOLUTION:.2g}, in the mesh's own units"
            )
        return Spacing(max(math.ceil(needed), _COARSEST_FOR_TOLERANCE), None, self.bounds)

    def lattice(self, mesh: TriangleMesh) -> Lattice:
        """With a resolution, samples stay half a voxel off the bounding box's sides, where flat faces often lie.

        With `bounds`, sample 0 is the centre of the box's first voxel.
        """
        if mesh.num_faces == 0:
            raise InputError("the mesh is empty: it has no faces")
        return self.lattice_around(mesh.bounds)

    def lattice_around(self, box: np.ndarray) -> Lattice:
        """The lattice for a shape with this (2, 3) bounding box."""
        bounds = box.tolist()
        longest, farthest = extent_of(bounds)
        x, y, z = bounds[0]
        if longest == 0:
            raise InputError("the mesh has no size: all its vertices lie at one point")
        size = self.box_voxels()[0] if self.bounds else self.voxel_size or longest / (self.resolution or RESOLUTION)
        if self.voxel_size or self.bounds:
            require_span(longest / size)
        if not _VOXEL_SIZES[0] < size < _VOXEL_SIZES[1]:
            raise LimitError(f"a voxel size of {size:.3g} is outside 1e-30 to 1e30; scale the mesh")
        if farthest > size * 2**40:
            raise LimitError(f"voxels of {size:.3g} are too fine {farthest:.3g} from the origin; move the mesh nearer")
        half = size / 2
        if self.bounds:
            x, y, z = (each + half for each in self.bounds[0])
        elif self.voxel_size is None:
            x = x - half
            y = y - half
            z = z - half
        else:
            x, y, z = (0.0 if farthest < _NEAR_ZERO * size else math.floor(each / size) * size for each in (x, y, z))
        return Lattice(size, (x + half - half, y + half - half, z + half - half))  # as the dual of its cells rounds it
