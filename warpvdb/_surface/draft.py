"""Surfaces whose vertices may move, and the one way in which they do: as far as no face crosses another."""

from itertools import count

import warp as wp

from warpvdb._bvh.joining import Joined
from warpvdb._bvh.wide_tree import blank_tree
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import read, zeros
from warpvdb._surface.crossings import blame, fit_tree, new_check
from warpvdb._surface.fans import find_fans

wp.set_module_options(FORWARD_ONLY)

LEAST_HEIGHT = wp.constant(1.0e-3)  # voxels, of a face that has moved
_GAP = 2.0e-4  # voxels: faces that come this near count as crossing
_TURNS_PER_READ = 4  # on a GPU, where a turn with nothing to do costs less than asking


@wp.func
def _way_left(step: int, steps: int) -> wp.float64:
    """Each step goes four times as far back as the one before, since a thin part can spare very little."""
    return wp.float64(1.0) - wp.where(step == 0, wp.float64(0.0), wp.float64(1.0) / wp.float64(1 << 2 * (steps - step)))


@wp.kernel
def _step_back(
    first: int,
    points: wp.array[wp.vec3d],
    safe: wp.array[wp.vec3d],
    steps: int,
    turn: int,
    blamed: wp.array[int],
    taken: wp.array[int],
    moved: wp.array[int],
    last_turn: wp.array[int],
) -> None:
    """A thread takes one blamed vertex a step back."""
    vertex = first + wp.tid()
    if at(blamed, vertex) == 0:
        return
    blamed[vertex] = 0
    if points[vertex] == safe[vertex]:
        return
    step = taken[vertex] + 1
    left = _way_left(step, steps) / _way_left(step - 1, steps)
    points[vertex] = safe[vertex] + (points[vertex] - safe[vertex]) * left
    taken[vertex] = step
    moved[vertex] = turn + 1
    last_turn[0] = turn


class Draft:
    """A batch of them, each in the voxel units of its own lattice."""

    def __init__(self, joined: Joined) -> None:
        self.joined = joined
        self.device = joined.device
        self.size = joined.points.size
        self.fans = find_fans(joined.points, joined.faces)
        self.tree = blank_tree(joined.faces.size, self.device)  # it holds the faces after each `retreat`

    def flags(self) -> wp.array:
        """A zero for each vertex."""
        return zeros(self.size, wp.int32, self.device)

    def retreat(self, safe: wp.array, moved: wp.array, steps: int) -> wp.array:
        """Takes vertices back toward `safe` points until no fault is left. Gives the steps that each one took.

        The surface has no fault with all vertices there, so this ends. Only the faces at a vertex whose `moved` is 1
        may have one now. That array is used up.
        """
        points = self.joined.points
        check = new_check(self.joined, self.tree, moved, _GAP, least_height=LEAST_HEIGHT)
        taken = self.flags()
        last_turn = zeros(1, wp.int32, self.device)
        fit_tree(self.tree, self.joined, safe)
        for turn in count(1):
            blame(self.joined, check, turn)
            launch(
                _step_back,
                self.size,
                self.device,
                points,
                safe,
                steps,
                turn,
                check.blamed,
                taken,
                moved,
                last_turn,
                grain=1 << 16,
            )
            if (self.device.is_cpu or turn % _TURNS_PER_READ == 0) and read(last_turn)[0] < turn:
                break
        return taken
