"""`compare`, for any two meshes or lists of them."""

# A path is a sequence of strings too. The first overload takes it, as the code does.
# mypy: disable-error-code="overload-overlap"

import os
from collections.abc import Sequence
from typing import overload

import numpy as np
import warp as wp

from warpvdb._api.lists import naming_mesh
from warpvdb._api.mesh import Mesh, as_mesh, is_mesh_list
from warpvdb._api.types import DeviceLike, MeshLike
from warpvdb._errors import Error, InputError, LimitError
from warpvdb._fidelity.comparison import Comparison, Pair, compiling_for_comparisons
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.intake import finite_number

_DEFAULT_WITHIN = 0.01  # of the source's longest side
_SIZES = 1e-36, 1e36  # distances to a float32 mesh are float32


def checked_within(within: float | None) -> float | None:
    return None if within is None else finite_number(within, "within", positive=True)


@overload
def compare(
    source: MeshLike, surface: MeshLike, *, within: float | None = None, device: DeviceLike = None
) -> Comparison: ...


@overload
def compare(
    source: "MeshLike | Sequence[MeshLike]",
    surface: "MeshLike | Sequence[MeshLike]",
    *,
    within: float | None = None,
    device: DeviceLike = None,
) -> list[Comparison]: ...


def compare(
    source: "MeshLike | Sequence[MeshLike]",
    surface: "MeshLike | Sequence[MeshLike]",
    *,
    within: float | None = None,
    device: DeviceLike = None,
) -> Comparison | list[Comparison]:
    """How near `surface` is to `source`, as a `Comparison`. The figures come from seeded samples, so they repeat.

    Two lists of one length give a list, pair by pair. One mesh is compared with each of a list. A surface of another
    unit or up axis is converted to the source's.

    Args:
        within: area farther than this is new or lost, in world units; by default 1% of the source's longest side.
        device: by default that of the meshes, else Warp's current device.
    """
    within, chosen = checked_within(within), None if device is None else choose_device(device)
    sources, surfaces = _entries(source), _entries(surface)
    if sources is None and surfaces is None:
        return _compare_one(source, surface, within, chosen)
    count = len(sources or surfaces or ())
    if sources is None:
        sources = [_taken_in(source, "source", chosen)] * count
    if surfaces is None:
        surfaces = [_taken_in(surface, "surface", chosen)] * count
    if len(sources) != len(surfaces):
        raise InputError(f"the lists must have one length, not {len(sources):,} sources and {len(surfaces):,} surfaces")
    results: list[Comparison] = []
    for one, other in zip(sources, surfaces, strict=True):
        with naming_mesh(len(results)):
            results.append(_compare_one(one, other, within, chosen))
    return results


def _entries(value: object) -> list[object] | None:
    return list(value) if isinstance(value, list | tuple) and is_mesh_list(value) else None


def _taken_in(value: object, name: str, device: wp.Device | None) -> Mesh:
    try:
        mesh = as_mesh(value, device)
    except Error as error:
        raise type(error)(f"{name}: {error}") from None
    if (size := _longest_side(mesh)) and not _SIZES[0] < size < _SIZES[1]:
        raise LimitError(f"the {name} is {size:.3g} across, which is outside 1e-36 to 1e36; scale both meshes")
    return mesh


def _longest_side(mesh: Mesh) -> float:
    return float(np.ptp(mesh.bounds, axis=0).max())


def _compare_one(source: object, surface: object, within: float | None, device: wp.Device | None) -> Comparison:
    if device is None and isinstance(surface, Mesh | wp.Mesh) and isinstance(source, str | os.PathLike):
        device = choose_device(None, surface)
    given = _taken_in(source, "source", device)
    if not (size := _longest_side(given)):
        raise InputError("the source is empty: it has no faces, or all their vertices lie at one point")
    made = _taken_in(surface, "surface", given.device)
    made = made.converted(unit=made.unit and given.unit, up=made.up and given.up)
    with compiling_for_comparisons(given.device):
        return Pair(given._arrays, made._arrays, within or _DEFAULT_WITHIN * size).comparison()
