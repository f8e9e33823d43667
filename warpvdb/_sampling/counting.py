"""From walls to inner samples: crossings counted along lattice lines, with caps where walls are open."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._errors import LimitError
from warpvdb._grid.keys import KEY_BITS
from warpvdb._runtime import shortcuts
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload_int32
from warpvdb._runtime.ordering import sorted_unique
from warpvdb._sampling.caps import Caps, leaves_near_caps, sample_caps
from warpvdb._sampling.crossings import count_inside
from warpvdb._sampling.occupancy import Occupancy, columns_of, leaking_leaves
from warpvdb._sampling.rim_tree import rim_tree
from warpvdb._sampling.triangles import Pairs, Triangles
from warpvdb._sampling.walls import Walls

wp.set_module_options(FORWARD_ONLY)

_MOST_ROUNDS = 500  # each follows a cap one leaf past the searched box


@dataclass(frozen=True, eq=False)
class Count:
    occupancy: Occupancy
    marks: wp.array
    caps: Caps | None
    capped_rims: int


@wp.kernel
def _unite_masks(first: int, masks: wp.array[wp.uint64], other: wp.array[wp.uint64]) -> None:
    i = first + wp.tid()
    masks[i] = masks[i] | other[i]


def _joined(one: wp.array, other: wp.array) -> wp.array:
    both = empty(one.size + other.size, one.dtype, one.device)
    shortcuts.copy(both, one, 0, one.size)
    shortcuts.copy(both, other, 0, other.size, one.size)
    return both


def inside_of(walls: Walls, weights: np.ndarray, pairs: Pairs, leaves: Occupancy) -> wp.array:
    """Masks of what some of the closed patches enclose, on the leaves of an occupancy."""
    return count_inside(walls.patches.view, upload_int32(weights, leaves.device), pairs, leaves.keys, leaves.columns)[0]


def count_walls(triangles: Triangles, walls: Walls, pairs: Pairs, *, as_written: bool) -> Count:
    device, view, weights = triangles.device, walls.patches.view, upload_int32(walls.weights, triangles.device)
    tree, capped_rims = None, 0
    if walls.rims is not None and walls.rims.count:
        tree, capped_rims = rim_tree(triangles, view, walls.rims, weights)
    if tree is None:
        # A closed surface that passes through itself has lobes that are inside out, and those are solid too.
        either_way = as_written or not walls.hollow.any()
        keys = sorted_unique(pairs.keys, KEY_BITS)
        columns = columns_of(keys)
        inside, marks = count_inside(view, weights, pairs, keys, columns, either_way=either_way)
        return Count(Occupancy(keys, columns, inside), marks, None, 0)

    cap_keys = leaves_near_caps(triangles, tree)
    for _ in range(_MOST_ROUNDS):
        keys = sorted_unique(_joined(pairs.keys, cap_keys), KEY_BITS)
        columns, caps = columns_of(keys), sample_caps(tree, cap_keys)
        inside, marks = count_inside(view, weights, pairs, keys, columns, caps=caps, either_way=as_written)
        occupancy = Occupancy(keys, columns, inside)
        if not as_written and walls.sealed.any():
            # In front of an open wall the winding number is negative, which must not eat into a closed part.
            launch(
                _unite_masks,
                inside.size,
                device,
                inside,
                inside_of(walls, walls.weights * walls.sealed, pairs, occupancy),
            )
        leaks = leaking_leaves(occupancy)
        if leaks is None:
            return Count(occupancy, marks, caps, capped_rims)
        cap_keys = sorted_unique(_joined(cap_keys, leaks), KEY_BITS)
    raise LimitError("the caps over this mesh's holes reach too far from it; try sign='flood' or sign='shell'")
