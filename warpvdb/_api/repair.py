"""Exact repair, for one mesh or a list."""

# A path is a sequence of strings too. The first overload takes it, as the code does.
# mypy: disable-error-code="overload-overlap"

from collections.abc import Sequence
from typing import TypedDict, Unpack, overload

from warpvdb import _defaults
from warpvdb._api.lists import Converter
from warpvdb._api.mesh import Mesh
from warpvdb._api.types import DeviceLike, MeshLike, Sign
from warpvdb._repair.job import repair_models
from warpvdb._repair.options import RepairOptions
from warpvdb._solid.lattice import Lattice, Spacing


class _RepairKeywords(TypedDict, total=False):
    sign: Sign
    fill_cavities: bool
    close_gaps: float | None
    thickness: float | None
    tolerance: float | None
    max_faces: int | None
    min_part: float
    per_part: bool
    device: DeviceLike


@overload
def repair(mesh: MeshLike, **options: Unpack[_RepairKeywords]) -> Mesh: ...


@overload
def repair(mesh: Sequence[MeshLike], **options: Unpack[_RepairKeywords]) -> list[Mesh]: ...


def repair(
    mesh: "MeshLike | Sequence[MeshLike]",
    *,
    sign: Sign = _defaults.SIGN,
    fill_cavities: bool = False,
    close_gaps: float | None = None,
    thickness: float | None = None,
    tolerance: float | None = None,
    max_faces: int | None = None,
    min_part: float = 0,
    per_part: bool = False,
    device: DeviceLike = None,
) -> Mesh | list[Mesh]:
    """A closed, manifold `Mesh` with no crossings. It keeps the input's triangles, UVs, materials and parts.

    Crossing faces are cut, overlapping parts unite, buried faces go, holes are capped and sheets become thin walls.
    The result's `notes` say what was done. A list goes through in batches, and each mesh gets what it would get alone.

    Args:
        sign, fill_cavities: what counts as inside, as in `Pipeline`.
        close_gaps: fills the spaces that are reached only through openings narrower than this many 256ths of the
            longest side.
        thickness: of sheets, in world units; by default a thousandth of the longest side.
        tolerance: as few faces as stay within this distance of the input. It is met, or is a `LimitError`.
        max_faces: the result has no more. The tolerance gives way to it, and `notes` say so.
        min_part: drops the pieces whose longest side is under this share of the model's.
        per_part: repairs each of the file's objects by itself, so that they may still overlap each other.
    """
    options = RepairOptions.checked(
        sign, fill_cavities, close_gaps, thickness, tolerance, max_faces, min_part, per_part
    )

    def repaired(meshes: Sequence[Mesh], _: Sequence[Lattice]) -> list[Mesh]:
        outcomes = repair_models([each._model for each in meshes], [options] * len(meshes))
        rows = zip(meshes, outcomes, strict=True)
        return [given._of_model(outcome.model, [*given.notes, *outcome.notes]) for given, outcome in rows]

    return Converter(Spacing.checked(None, None), device, repaired, batched=tolerance is None, textures=True)(mesh)
