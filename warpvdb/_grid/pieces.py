"""Connectivity on masks: each leaf splits into its connected pieces, and a union-find joins those that touch."""

from dataclasses import dataclass

import warp as wp

from warpvdb._grid.keys import neighbor_step
from warpvdb._grid.masks import Z_FIRST, Z_LAST, Mask, box_word, load_mask, look_along_y, look_along_z
from warpvdb._grid.morphology import AXES_PER_STEP
from warpvdb._runtime.bits import ALL_BITS, NO_BITS, ONE_BIT
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.union_find import unite

wp.set_module_options(FORWARD_ONLY)


@dataclass(frozen=True, eq=False)
class Pieces:
    """The connected parts of each leaf, leaf after leaf, and within a leaf in the order of their first voxels."""

    starts: wp.array  # (L + 1,) int32: each leaf's first piece
    masks: wp.array  # (8 P,) uint64
    leaf: wp.array  # (P,) int32
    parents: wp.array  # (P + 1,) union-find, not flattened: entry 0 is the caller's to use, piece p is entry p + 1

    @property
    def count(self) -> int:
        return self.leaf.shape[0]


@wp.func
def _grow_word(word: wp.uint64, axes: int) -> wp.uint64:
    """One step within a plane that changes at most `axes` coordinates."""
    if axes <= 0:
        return word
    along_z = word | ((word & ~Z_FIRST) >> wp.uint64(1)) | ((word & ~Z_LAST) << wp.uint64(1))
    moved = wp.where(axes == 1, word, along_z)
    return along_z | (moved << wp.uint64(8)) | (moved >> wp.uint64(8))


@wp.func
def _reached(mask: Mask, x: int, axes: int) -> wp.uint64:
    """Word `x` of the mask after one step; `axes` is at least 1."""
    return _grow_word(mask[x], axes) | _grow_word(mask[wp.max(x - 1, 0)] | mask[wp.min(x + 1, 7)], axes - 1)


@wp.func
def _is_empty(mask: Mask) -> bool:
    return (mask[0] | mask[1] | mask[2] | mask[3] | mask[4] | mask[5] | mask[6] | mask[7]) == NO_BITS


@wp.func
def _first_piece(mask: Mask, axes: int) -> Mask:
    if (mask[0] & mask[1] & mask[2] & mask[3] & mask[4] & mask[5] & mask[6] & mask[7]) == ALL_BITS:
        return mask
    piece = Mask()
    earlier = NO_BITS
    for x in range(8):
        piece[x] = wp.where(earlier == NO_BITS, mask[x] & ~(mask[x] - ONE_BIT), NO_BITS)
        earlier |= mask[x]
    gained = wp.uint64(1)
    while gained != NO_BITS:
        gained = wp.uint64(0)
        missing = wp.uint64(0)
        for x in range(8):
            word = _reached(piece, x, axes) & mask[x]
            gained |= word ^ piece[x]
            missing |= word ^ mask[x]
            piece[x] = word
        if missing == NO_BITS:
            break
    return piece


@wp.kernel
def _split_leaves(
    first: int,
    masks: wp.array[wp.uint64],
    inverted: bool,
    axes: int,
    starts: wp.array[int],
    piece_masks: wp.array[wp.uint64],
    piece_leaf: wp.array[int],
    parents: wp.array[int],
) -> None:
    """Without the last three arrays, this counts each leaf's pieces into `starts`."""
    leaf = first + wp.tid()
    counting = parents.shape[0] == 0
    place = int(0)
    last = int(-1)
    if not counting:
        place = starts[leaf]
        last = starts[leaf + 1] - 1
        if leaf == 0:
            parents[0] = 0
    left = load_mask(masks, leaf)
    for x in range(8):
        left[x] = wp.where(inverted, ~left[x], left[x])
    while not _is_empty(left):
        piece = Mask(left)
        if place != last:
            piece = _first_piece(left, axes)
        for x in range(8):
            left[x] = left[x] & ~piece[x]
        if not counting:
            for x in range(8):
                piece_masks[8 * place + x] = piece[x]
            piece_leaf[place] = leaf
            parents[place + 1] = place + 1
        place += 1
    if counting:
        starts[leaf] = place


@wp.func
def _contact(masks: wp.array[wp.uint64], piece: int, step: wp.vec3i, spare_axes: int) -> Mask:
    """The voxels next to a piece in the leaf that is `step` away, where step[0] is 0 or 1."""
    crossed = Mask()
    for x in range(8):
        word = NO_BITS
        if step[0] == 0 or x == 0:
            word = masks[8 * piece + x + 7 * step[0]]
        word = look_along_y(wp.where(step[1] == 0, word, NO_BITS), word, -step[1])
        crossed[x] = look_along_z(wp.where(step[2] == 0, word, NO_BITS), word, -step[2])
    if spare_axes == 0:
        return crossed
    contact = Mask()
    for x in range(8):
        contact[x] = _reached(crossed, x, spare_axes) & box_word(step * -7, wp.vec3i(7) - step * 7, x)
    return contact


@wp.kernel
def _join_pieces(
    first: int,
    masks: wp.array[wp.uint64],
    piece_leaf: wp.array[int],
    starts: wp.array[int],
    neighbors: wp.array2d[int],
    axes: int,
    parents: wp.array[int],
) -> None:
    i = first + wp.tid()
    piece = i % piece_leaf.shape[0]
    turn = i // piece_leaf.shape[0]
    slot = 14 + turn  # each pair of leaves is seen from the lower slot's side only
    if axes == 1:
        slot = wp.where(turn == 2, 22, 14 + 2 * turn)
    step = neighbor_step(slot)
    spare_axes = axes - wp.dot(step, step)
    other = neighbors[piece_leaf[piece], slot]
    if spare_axes < 0 or other < 0:
        return
    contact = _contact(masks, piece, step, spare_axes)
    if _is_empty(contact):
        return
    for candidate in range(starts[other], starts[other + 1]):
        shared = NO_BITS
        for x in range(8):
            shared |= contact[x] & masks[8 * candidate + x]
        if shared != NO_BITS:
            unite(parents, piece + 1, candidate + 1)


def connected_pieces(masks: wp.array, neighbors: wp.array, connectivity: int, *, inverted: bool = False) -> Pieces:
    """The pieces of (8 L,) masks, or of their clear bits. Negative entries of `neighbors`, (L, 27), mean none."""
    device, leaves, axes = masks.device, masks.shape[0] // 8, AXES_PER_STEP[connectivity]
    starts = empty(leaves + 1, wp.int32, device)
    launch(_split_leaves, leaves, device, masks, inverted, axes, starts, None, None, None, grain=256)
    count = to_offsets(starts)
    piece_masks, leaf = empty(8 * count, wp.uint64, device), empty(count, wp.int32, device)
    parents = (empty if leaves else zeros)(count + 1, wp.int32, device)
    launch(_split_leaves, leaves, device, masks, inverted, axes, starts, piece_masks, leaf, parents, grain=256)
    turns = 3 if axes == 1 else 13
    launch(_join_pieces, turns * count, device, piece_masks, leaf, starts, neighbors, axes, parents, grain=2048)
    return Pieces(starts, piece_masks, leaf, parents)
