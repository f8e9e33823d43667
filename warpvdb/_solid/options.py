"""The choices that say what a mesh's solid is."""

from dataclasses import dataclass

from warpvdb._defaults import SHELL_THICKNESS, SIGN, SIGNS
from warpvdb._errors import InputError, LimitError
from warpvdb._runtime.intake import finite_number, flag, one_of
from warpvdb._solid.lattice import CELL_DIAGONAL, LONGEST_VISIT

_WIDEST_FLOOD_GAP = 64  # voxels


@dataclass(frozen=True)
class SolidOptions:
    sign: str = SIGN
    offset: float = 0.0
    fill_cavities: bool = False
    close_gaps: float | None = None
    thickness: float | None = None

    @classmethod
    def checked(
        cls, sign: str, offset: float, fill_cavities: bool, close_gaps: float | None, thickness: float | None
    ) -> "SolidOptions":
        one_of(sign, "sign", SIGNS)
        if close_gaps is not None:
            close_gaps = finite_number(close_gaps, "close_gaps")
            if close_gaps < 0:
                raise InputError(f"close_gaps must not be negative, not {close_gaps:g}")
            if close_gaps and sign in ("winding", "shell"):
                raise InputError(
                    f"close_gaps={close_gaps:g} goes with sign='auto', 'scene' or 'flood', not sign={sign!r}"
                )
            if close_gaps > _WIDEST_FLOOD_GAP and sign == "flood":
                raise LimitError(
                    f"close_gaps={close_gaps:g} is past the limit of {_WIDEST_FLOOD_GAP} voxels for sign='flood'; "
                    "use sign='auto' or larger voxels"
                )
        if thickness is not None:
            thickness = finite_number(thickness, "thickness", positive=True)
            if sign != "shell":
                raise InputError(f"thickness={thickness:g} goes with sign='shell', not sign={sign!r}")
        return cls(sign, finite_number(offset, "offset"), flag(fill_cavities, "fill_cavities"), close_gaps, thickness)

    def shift(self, voxel_size: float) -> float:
        """How far outside the input the surface is meant to lie, in world units."""
        return self.offset + self.shell_radius(voxel_size) * voxel_size * (self.sign == "shell")

    def shell_radius(self, voxel_size: float) -> float:
        """In voxels."""
        return SHELL_THICKNESS / 2 if self.thickness is None else self.thickness / 2 / voxel_size

    def gaps_within(self, span: float) -> float:
        """`close_gaps`, for a mesh that is `span` voxels long."""
        return min(self.close_gaps or 0.0, 2 * span)

    @property
    def keeps_rooms(self) -> bool:
        return self.sign == "scene" and not self.fill_cavities

    @property
    def moves_surface(self) -> bool:
        return self.sign == "shell" or self.offset != 0

    def shift_in_voxels(self, voxel_size: float) -> float:
        return self.offset / voxel_size + self.shell_radius(voxel_size) * (self.sign == "shell")

    def stays_near(self, voxel_size: float, band: float = 0.0) -> bool:
        """Whether the surface, and a band of so many voxels around it, can be measured with no tree."""
        return abs(self.shift_in_voxels(voxel_size)) + max(band + 0.5, CELL_DIAGONAL) <= LONGEST_VISIT

    @property
    def takes_batches(self) -> bool:
        """If the surface also `stays_near`. The others take steps that depend on the mesh, and go one at a time."""
        return self.sign != "scene" and not self.close_gaps
