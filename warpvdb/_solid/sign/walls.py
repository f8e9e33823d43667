"""Which patches bound the solid, and which way they face."""

from dataclasses import dataclass

import numpy as np

from warpvdb._solid.sign.hollows import Hollows, find_hollows, possible_hollows
from warpvdb._solid.sign.rays import Tracer
from warpvdb._solid.sign.rooms import walls_of_open_rooms
from warpvdb._solid.sign.visibility import orient_by_sight
from warpvdb._solid.topology.mending import Topology

_AGREEMENT = 0.95  # with less of a patch's area written one way, its orientation says nothing


@dataclass(frozen=True, eq=False)
class Walls:
    """Arrays have one entry for each patch."""

    weights: np.ndarray  # 1 if the solid lies behind the patch, -1 if in front, 0 for a sheet or a buried patch
    sides: np.ndarray  # 1 if the air lies in front of it, -1 if behind, 0 if that is not known; sheets may have one
    hollows: Hollows | None
    tracer: Tracer


def choose_walls(topology: Topology, *, keep_hollows: bool, scene: bool, narrowest: float) -> Walls:
    """In a `scene`, faces are trusted to face the air. Openings under `narrowest` voxels wide count as holes."""
    triangles, patches, closed = topology.triangles, topology.patches, topology.closed
    tracer, outward = Tracer(patches.view), 1 - 2 * (patches.volume < 0).astype(np.int8)
    if not scene and not patches.share_a_mesh and closed.all():
        return Walls(outward, outward, None, tracer)

    turned = patches.turned_area / np.maximum(patches.area, 1e-30)
    written = (turned <= 1 - _AGREEMENT).astype(np.int8) - (turned >= _AGREEMENT)
    trusted = ~closed & (written != 0) & scene
    outward = np.where(trusted, written, outward)
    if (doubtful := ~closed & ~trusted).any():
        outward = orient_by_sight(triangles, patches, tracer, outward, doubtful)
    enclosures = closed & (written == -outward) & scene
    sides = np.where(enclosures, written, outward)
    if (walls := ~closed & (outward != 0)).any():
        sheets = walls_of_open_rooms(triangles, patches, tracer, sides, walls, indoors=scene, narrowest=narrowest)
        outward = outward * ~sheets

    senses, hollows = written * outward, None
    if patches.share_a_mesh and (keep_hollows or scene):
        asked = possible_hollows(triangles, patches, senses, closed) & (enclosures if scene else True)
        if asked.any():
            hollows = find_hollows(triangles, patches, tracer, outward, senses, asked)
    weights = outward * ~enclosures
    if hollows is None or not hollows.hollow.any():
        return Walls(weights, sides, None, tracer)
    weights = np.where(hollows.hollow, -outward, weights)
    return Walls(weights, np.where(hollows.hollow, weights, sides), hollows, tracer)
