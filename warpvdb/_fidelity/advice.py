"""Warnings about a surface. Each says what differs from the input without having been asked for, and a way out."""

import math
from collections.abc import Iterator

import numpy as np

from warpvdb._fidelity.comparison import Comparison, Pair
from warpvdb._fidelity.intent import Intent
from warpvdb._fidelity.joined_parts import about_joined_parts
from warpvdb._fidelity.sampling import SAMPLES
from warpvdb._fidelity.thin_parts import ThinParts
from warpvdb._limits import MAX_RESOLUTION

# Shares of area above which there is a warning.
_MOST_THICKENED = 0.1
_MOST_SHEETS = 0.25
_MOST_NEW = 0.05
_MOST_LOST = 0.005

_MOST_GROWTH = 2.0  # voxels
_LEFT_THIN = 0.02  # the share that may still be thickened at the resolution that is named
_ENOUGH = 2.1  # voxels across a part that keeps its thickness, however it lies in the lattice


def warnings_for(pair: Pair, found: Comparison, thin: ThinParts, intent: Intent, voxel_size: float) -> Iterator[str]:
    shift, keeps_sheets = intent.solid.shift(voxel_size), intent.solid.sign in ("auto", "scene")
    # A collapse takes two faces, so a surface that was simplified ends at its budget or just below.
    at_budget = intent.max_faces is not None and pair.surface.num_faces > 0.9 * intent.max_faces
    simplified = at_budget or (intent.tolerance or 0.0) > voxel_size
    keep_more = f"raise max_faces above {intent.max_faces}" if at_budget else "lower the tolerance"
    if not pair.surface.num_faces:
        yield f"The surface is empty; {_way_to_keep(intent)}."
        return

    if keeps_sheets and not shift and not intent.exact:
        if thin.solids > _MOST_THICKENED:
            yield _thickened(pair, thin, intent)
        if thin.sheets > _MOST_SHEETS and intent.solid.sign != "scene":
            yield _sheets(thin, intent)

    yield from about_joined_parts(pair.source, pair.surface, intent)

    new = float((pair.distances > found.within + abs(shift)).mean())
    ways = [keep_more] * simplified
    if not intent.solid.close_gaps and intent.solid.sign != "shell":
        ways.append("use sign='shell' if it caps openings that should stay open")
    if new > _MOST_NEW and ways:
        where = "farther from the input than asked" if shift else "from the input"
        yield f"{_percent(new)} of the surface is new, over 3 voxels {where}; {', or '.join(ways)}."

    if found.lost_area > _MOST_LOST and intent.solid.offset >= 0:
        ways = [keep_more] * simplified + [_way_to_keep(intent)] * (not simplified or not keeps_sheets)
        yield f"{_percent(found.lost_area)} of the input's visible area is lost; {', or '.join(ways)}."

    if (growth := (found.growth - max(shift, 0.0)) / voxel_size) > _MOST_GROWTH:
        way = keep_more if simplified else "use sign='shell', which caps no holes"
        where = "farther than asked beyond" if shift > 0 else "beyond"
        yield f"The surface reaches {growth:.1f} voxels {where} the input's bounding box; {way}."


def _thickened(pair: Pair, thin: ThinParts, intent: Intent) -> str:
    factor, volume = float(thin.after.sum() / thin.before.sum()), abs(pair.source_mass.volume)
    what = f"Thin parts, {_percent(thin.solids)} of the input's area, came out {factor:.1f} times as thick"
    if _has_plain_volume(pair) and 1.05 * volume < pair.surface_mass.volume < 1.5 * factor * volume:
        what += f", and the volume is {pair.surface_mass.volume / volume:.1f} times the input's"
    longest = float(np.ptp(pair.source.bounds, axis=0).max())
    # The few thinnest samples are left out: the edge of a wedge is thin at every resolution.
    needed = _rounded_up(_ENOUGH * longest / thin.before[int(_LEFT_THIN * SAMPLES)])
    also, instead = ("", "") if intent.method == "fitted" else (" or method='fitted'", "use method='fitted', ")
    if needed > MAX_RESOLUTION:
        return (
            f"{what}; keeping them would take a resolution of about {needed:,}, past the limit of {MAX_RESOLUTION:,}, "
            f"so remesh smaller pieces one by one, {instead}or thicken those parts in the model."
        )
    return f"{what}; use resolution {needed} (voxel size {longest / needed:.3g}){also} to keep them as they are."


def _has_plain_volume(pair: Pair) -> bool:
    """Whether the sum over the source's faces is its solid's volume: it is closed, and hardly any of it is buried."""
    closure, (near, inside) = pair.source_tree.as_written, pair.near_and_inside
    return closure.closed and not closure.has_repeats and bool((inside & ~near).mean() < 0.02)


def _sheets(thin: ThinParts, intent: Intent) -> str:
    fill = "a larger close_gaps" if intent.solid.close_gaps else "close_gaps or sign='winding'"
    thinner = "" if intent.method == "fitted" else "make them thin with method='fitted', "
    return (
        f"{_percent(thin.sheets)} of the input's area is sheets with no thickness, which became walls about two voxels "
        f"thick; {thinner}choose their thickness with sign='shell' and thickness, or fill what they surround with "
        f"{fill}."
    )


def _way_to_keep(intent: Intent) -> str:
    if intent.solid.offset < 0:
        return "use an offset that is nearer to zero"
    if intent.solid.sign == "shell":
        return "use a thickness of two voxels or more"
    if intent.solid.sign in ("winding", "flood"):
        return "use sign='auto', which keeps sheets and thin parts"
    return "use a higher resolution, or sign='shell', which keeps every face"


def _rounded_up(number: float) -> int:
    """To two digits, but not past the limit for the sake of that."""
    step = 10 ** max(int(math.log10(number)) - 1, 0)
    rounded = math.ceil(number / step) * step
    return min(rounded, MAX_RESOLUTION) if number <= MAX_RESOLUTION else rounded


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"
