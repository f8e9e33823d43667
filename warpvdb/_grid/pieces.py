"""Connectivity on masks: each leaf splits into its connected pieces, and a union-find joins those that touch."""

from dataclasses import dataclass

import warp as wp

from warpvdb._grid.keys import neighbor_step
from warpvdb._grid.masks import Z_FIRST, Z_LAST, Mask, box_word, load_mask, look_along_y, look_along_z
from warpvdb._grid.steps import STENCILS
from warpvdb._runtime.bits import ALL_BITS, NO_BITS, ONE_BIT
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._runtime.optional import is_given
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
def _reached_past(mask: Mask, x: int, along_x: Mask, along_y: Mask, along_z: Mask) -> wp.uint64:
    """Word `x` after a step by open edges. The other masks have the voxels whose edge to the one before is open."""
    own = mask[x]
    after = wp.min(x + 1, 7)
    word = own | (mask[wp.max(x - 1, 0)] & along_x[x]) | (mask[after] & along_x[after])
    word |= (look_along_y(own, NO_BITS, -1) & along_y[x]) | look_along_y(own & along_y[x], NO_BITS, 1)
    return word | (look_along_z(own, NO_BITS, -1) & along_z[x]) | look_along_z(own & along_z[x], NO_BITS, 1)


@wp.func
def _is_empty(mask: Mask) -> bool:
    some = wp.uint64(0)
    for x in range(8):
        some |= mask[x]
    return some == NO_BITS


@wp.func
def _first_piece(mask: Mask, axes: int, barriers: wp.array2d[wp.uint64], leaf: int) -> Mask:
    along_x = Mask(ALL_BITS)
    along_y = Mask(ALL_BITS)
    along_z = Mask(ALL_BITS)
    if barriers.shape[0] > 0:
        along_x = ~load_mask(barriers[0], leaf)
        along_y = ~load_mask(barriers[1], leaf)
        along_z = ~load_mask(barriers[2], leaf)
    if _is_empty(~(mask & along_x & along_y & along_z)):
        return mask
    piece = Mask()
    earlier = wp.uint64(0)
    for x in range(8):
        piece[x] = wp.where(earlier == NO_BITS, mask[x] & ~(mask[x] - ONE_BIT), NO_BITS)
        earlier |= mask[x]
    gained = wp.uint64(1)
    while gained != NO_BITS:
        gained = wp.uint64(0)
        missing = wp.uint64(0)
        for x in range(8):
            word = wp.uint64(mask[x])
            if axes == 1:
                word &= _reached_past(piece, x, along_x, along_y, along_z)
            else:
                word &= _reached(piece, x, axes)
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
    barriers: wp.array2d[wp.uint64],
    starts: wp.array[int],
    piece_masks: wp.array[wp.uint64],
    piece_leaf: wp.array[int],
    parents: wp.array[int],
) -> None:
    """A thread writes one leaf's pieces. Without the last three arrays, it counts them into `starts`."""
    leaf = first + wp.tid()
    counting = not is_given(parents)
    place = int(0)
    last = int(-1)
    if not counting:
        place = starts[leaf]
        last = starts[leaf + 1] - 1
        if leaf == 0:
            parents[0] = 0
    left = load_mask(masks, leaf)
    if inverted:
        left = ~left
    while not _is_empty(left):
        piece = Mask(left)
        if place != last:
            piece = _first_piece(left, axes, barriers, leaf)
        left = left & ~piece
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
    barriers: wp.array2d[wp.uint64],
    parents: wp.array[int],
) -> None:
    """A thread joins one piece to those that it touches in one neighbouring leaf."""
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
    if barriers.shape[0] > 0:
        contact = contact & ~load_mask(barriers[2 - turn], other)
    candidate = int(starts[other])
    while candidate < starts[other + 1] and not _is_empty(contact):
        rest = contact & ~load_mask(masks, candidate)
        if not _is_empty(rest ^ contact):
            unite(parents, piece + 1, candidate + 1)
        contact = rest
        candidate += 1


def connected_pieces(
    masks: wp.array, neighbors: wp.array, connectivity: int, *, inverted: bool = False, barriers: wp.array | None = None
) -> Pieces:
    """The pieces of (8 L,) masks, or of their clear bits. `neighbors` is (L, 27).

    With a connectivity of 6, (3, 8 L) `barriers` may have the voxels that do not join the one before, along each axis.
    """
    device = masks.device
    leaves = masks.size // 8
    axes = STENCILS[connectivity].axes
    starts = empty(leaves + 1, wp.int32, device)
    launch(_split_leaves, leaves, device, masks, inverted, axes, barriers, starts, None, None, None, grain=256)
    count = to_offsets(starts)
    pieces = empty(8 * count, wp.uint64, device)
    leaf = empty(count, wp.int32, device)
    parents = (empty if leaves else zeros)(count + 1, wp.int32, device)
    launch(_split_leaves, leaves, device, masks, inverted, axes, barriers, starts, pieces, leaf, parents, grain=256)
    turns = 3 if axes == 1 else 13
    launch(_join_pieces, turns * count, device, pieces, leaf, starts, neighbors, axes, barriers, parents, grain=2048)
    return Pieces(starts, pieces, leaf, parents)
