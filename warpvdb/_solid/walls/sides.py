"""Which patches bound the solid, and which way they face."""

from dataclasses import dataclass

import numpy as np

from warpvdb._solid.thresholds import AGREEMENT
from warpvdb._solid.topology.analysis import Topology
from warpvdb._solid.topology.patches import Patches
from warpvdb._solid.walls.hollows import Hollows, find_hollows, possible_hollows
from warpvdb._solid.walls.rays import Tracer
from warpvdb._solid.walls.rooms import walls_of_open_rooms
from warpvdb._solid.walls.visibility import orient_by_sight


@dataclass(frozen=True, eq=False)
class Sides:
    """Arrays have one entry for each patch."""

    weights: np.ndarray  # 1 if the solid lies behind the patch, -1 if in front, 0 for a sheet or a buried patch
    air: np.ndarray  # 1 if the air lies in front of it, -1 if behind, 0 if that is not known; sheets may have one
    apart: np.ndarray  # its own caps close it, so it must not be stitched to another
    hollows: Hollows | None


def _as_written(patches: Patches) -> np.ndarray:
    """1 if a patch's faces were written as it runs, -1 if the other way, 0 if both."""
    turned = patches.turned_area / np.maximum(patches.area, 1e-30)
    return (turned <= 1 - AGREEMENT).astype(np.int8) - (turned >= AGREEMENT)


def choose_sides(topology: Topology, tracer: Tracer, *, keep_hollows: bool, scene: bool, narrowest: float) -> Sides:
    """In a `scene`, faces are trusted to face the air. Openings under `narrowest` voxels wide count as holes."""
    triangles = topology.triangles
    patches = topology.patches
    closure = topology.closure
    closed = closure.closed

    def with_guests(signs: np.ndarray) -> np.ndarray:
        return signs[closure.host] * closure.agreement

    outward = with_guests(np.where(closure.volume < 0, -1, 1))
    if not scene and not patches.share_a_mesh and closed.all():
        return Sides(outward, outward, closure.flat_gap, None)

    # Open patches: which side is outside, and then whether they hold a solid or stay thin.
    written = _as_written(patches)
    trusted = ~closed & (written != 0) & scene
    outward = np.where(trusted, written, outward)
    if (doubtful := ~closed & ~trusted).any():
        outward = orient_by_sight(triangles, patches, tracer, outward, doubtful)
    enclosures = closed & (written == -outward) & scene
    air = np.where(enclosures, written, outward)
    if (walls := ~closed & (outward != 0)).any():
        sheets = walls_of_open_rooms(triangles, patches, tracer, air, walls, indoors=scene, narrowest=narrowest)
        outward = outward * ~sheets
    weights = outward * ~enclosures

    # Closed patches: which of them bound voids.
    if patches.share_a_mesh and (keep_hollows or scene):
        senses = written * outward
        asked = possible_hollows(triangles, patches, closure, senses) & (enclosures if scene else True)
        hollows = find_hollows(topology, tracer, outward, senses, asked) if asked.any() else None
        if hollows is not None and hollows.hollow.any():
            hollow = hollows.hollow[closure.host]
            weights = np.where(hollow, -outward, weights)
            return Sides(weights, np.where(hollow, weights, air), hollow | closure.flat_gap, hollows)
    return Sides(weights, air, closure.flat_gap, None)
