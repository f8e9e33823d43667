"""What a repair is asked to do. Quick to import: it has no kernels of its own."""

import math
from dataclasses import dataclass

from warpvdb._lod.goal import checked_min_part
from warpvdb._runtime.intake import finite_number, flag, whole_number
from warpvdb._solid.options import SolidOptions

_SHEET_SHARE = 1e-3  # of the longest side
_SHEET_SHARE_OF_TOLERANCE = 0.25  # a sheet's back is twice as far off at a sharp bend, and simplifying gets the rest
_THINNEST_SHEET = 2e-5  # of the longest side: float32 could not keep a thinner wall's two sides apart


@dataclass(frozen=True)
class RepairOptions:
    solid: SolidOptions = SolidOptions()
    thickness: float | None = None
    tolerance: float | None = None
    max_faces: int | None = None
    min_part: float = 0.0
    per_part: bool = False

    @classmethod
    def checked(
        cls,
        sign: str,
        fill_cavities: bool,
        close_gaps: float | None,
        thickness: float | None,
        tolerance: float | None,
        max_faces: int | None,
        min_part: float,
        per_part: bool,
    ) -> "RepairOptions":
        return cls(
            SolidOptions.checked(sign, 0.0, fill_cavities, close_gaps, None),
            None if thickness is None else finite_number(thickness, "thickness", positive=True),
            None if tolerance is None else finite_number(tolerance, "tolerance", positive=True),
            None if max_faces is None else whole_number(max_faces, "max_faces", 4),
            checked_min_part(min_part),
            flag(per_part, "per_part"),
        )

    def sheet_thickness(self, longest: float) -> float:
        thickness = self.thickness or min(
            _SHEET_SHARE * longest, _SHEET_SHARE_OF_TOLERANCE * (self.tolerance or math.inf)
        )
        return max(thickness, _THINNEST_SHEET * longest)
