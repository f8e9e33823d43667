"""The winding number at every sample of the columns that come near a cap."""

import warp as wp

from warpvdb._runtime.lanes import WITH_LANES, IntLanes, Lanes
from warpvdb._runtime.launch import launch
from warpvdb._runtime.loading import BLOCK
from warpvdb._runtime.memory import at_most
from warpvdb._runtime.optional import is_given
from warpvdb._solid.binning.leaf_ids import leaf_of_id, mesh_of_id
from warpvdb._solid.binning.winding_caps import GAP_STEPS, WIDEST_GAP, WindingCaps
from warpvdb._solid.sign.winding.leaf_lists import Lists, rest_at
from warpvdb._solid.sign.winding.loop_tree import LoopForest, node_place, tree_of
from warpvdb._solid.sign.winding.solid_angles import (
    chord_from,
    chord_sum,
    correction_of,
    dipole_sum,
    is_far,
    node_after,
    short_of_half,
    slope_of,
)

wp.set_module_options(WITH_LANES)


@wp.kernel(launch_bounds=(BLOCK, 2))
def _sample_winding(
    first: int,
    forest: LoopForest,
    leaf_ids: wp.array[wp.int64],
    columns: wp.array[int],
    count: wp.array[int],
    lists: Lists,
    caps: WindingCaps,
) -> None:
    """A thread takes one column along z, a sample in each lane, through its leaf's list and the nodes on that."""
    i = first + wp.tid()
    if is_given(count):
        if i >= count[0]:
            return
    column = columns[i]
    if column < 0:
        return
    leaf = column >> 6
    local = wp.vec3i((column >> 3) & 7, column & 7, 0)
    tree = tree_of(forest, mesh_of_id(leaf_ids[leaf]))
    bottom = leaf_of_id(leaf_ids[leaf]) * 8 + local
    along_x = Lanes()
    along_y = Lanes()
    along_z = Lanes()
    angle = Lanes()
    summed_to = IntLanes()  # a lane that takes a node's dipole has done with the edges up to that node's end
    entry = int(0)
    top = int(0)
    end = int(0)
    at = wp.vec2i()
    while True:
        begin = at[1] << (2 * at[0])
        chords = wp.vec4i(at[1], at[1], -1, -1)
        shares = Lanes(1.0)
        if begin >= end:
            if entry == lists.lengths[leaf]:
                break
            part = lists.parts[leaf, entry]
            entry += 1
            if part[0] < 0:
                top = ~part[0]
                at = wp.vec2i(~part[0], part[1])
                end = wp.min((part[1] + 1) << (2 * top), tree.tails.shape[0])
                continue
            chords = wp.vec4i(part[0], part[1], -1, -1)
        elif at[0] == 0:
            for z in range(8):
                shares[z] = wp.where(summed_to[z] <= begin, 1.0, 0.0)
            at = node_after(0, at[1], top)
        else:
            node = tree.nodes[node_place(at[0], at[1])]
            after = (at[1] + 1) << (2 * at[0])
            fates = int(0)
            for z in range(8):
                point = wp.vec3(bottom) + wp.vec3(0.0, 0.0, float(z))
                waiting = int(summed_to[z] <= begin)
                taking = waiting & int(is_far(node, point, 0.0, tree.tolerance))
                summed_to[z] = wp.where(taking != 0, after, summed_to[z])
                shares[z] = float(taking)
                fates |= waiting << taking
            chords = wp.vec4i(-1)
            if (fates & 2) != 0:
                chords = node.chords
                for z in range(8):
                    dipole = dipole_sum(node, wp.vec3(bottom) + wp.vec3(0.0, 0.0, float(z))) * shares[z]
                    along_x[z] += dipole[0]
                    along_y[z] += dipole[1]
                    along_z[z] += dipole[2]
                    angle[z] += dipole[3]
            at = wp.where((fates & 1) != 0, wp.vec2i(at[0] - 1, 4 * at[1]), node_after(at[0], at[1], top))
        while chords[0] >= 0:
            chord = chord_from(tree, chords[0], chords[1], bottom)
            chords = wp.vec4i(chords[2], chords[3], -1, -1)
            if wp.length_sq(chord.step) > 0.0:
                for z in range(8):
                    term = chord_sum(chord, float(z)) * shares[z]
                    along_x[z] += term[0]
                    along_y[z] += term[1]
                    along_z[z] += term[2]
                    angle[z] += term[3]

    for z in range(8):
        total = rest_at(lists, leaf, wp.vec3(local) + wp.vec3(0.0, 0.0, float(z)))
        total += wp.vec4(along_x[z], along_y[z], along_z[z], angle[z])
        caps.corrections[8 * column + z] = correction_of(total)
        gap = wp.div_approx(short_of_half(total), wp.max(slope_of(total), 1.0e-9))
        caps.gaps[8 * column + z] = wp.uint16(wp.min(gap, WIDEST_GAP) * GAP_STEPS)


def sum_columns(
    forest: LoopForest, leaf_ids: wp.array, columns: wp.array, count: wp.array | None, lists: Lists, caps: WindingCaps
) -> None:
    """Fill in `columns`, or the first `count[0]` of them. Each is 64·leaf + 8·x + y, or -1 for none."""
    threads = columns.size if count is None else at_most(count, columns.size)
    launch(_sample_winding, threads, leaf_ids.device, forest, leaf_ids, columns, count, lists, caps, grain=16)
