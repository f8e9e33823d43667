"""What simplifying is asked to do, as every public call takes it. Quick to import: it has no kernels."""

from typing import NamedTuple

from warpvdb._errors import InputError
from warpvdb._runtime.intake import finite_number, flag, whole_number


class Goal(NamedTuple):
    max_faces: int | None
    tolerance: float | None
    min_part: float = 0.0
    lock_boundary: bool = False
    is_modelled: bool = True  # or else made from voxels; see `Traits`

    @classmethod
    def checked(
        cls, max_faces: object, tolerance: object, min_part: object = 0.0, lock_boundary: object = False
    ) -> "Goal":
        return cls(
            None if max_faces is None else whole_number(max_faces, "max_faces", 1),
            None if tolerance is None else finite_number(tolerance, "tolerance", positive=True),
            checked_min_part(min_part),
            flag(lock_boundary, "lock_boundary"),
        )

    def for_voxels(self) -> "Goal":
        """A field's surface is open only where the field was cut, and there it must meet its neighbour."""
        return self._replace(lock_boundary=True, is_modelled=False)

    @property
    def is_set(self) -> bool:
        return self.max_faces is not None or self.tolerance is not None or self.min_part > 0

    def gave_way(self, needed: int) -> str:
        return f"tolerance={self.tolerance:g} needs {needed:,} faces, so it gave way to max_faces={self.max_faces:,}."


def checked_min_part(min_part: object) -> float:
    if not 0 <= (share := finite_number(min_part, "min_part")) <= 1:
        raise InputError(f"min_part is a share of the longest side, from 0 to 1, not {min_part!r}")
    return share
