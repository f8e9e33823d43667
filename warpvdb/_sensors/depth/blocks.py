"""A hash table from leaf keys to blocks of storage, which are numbered as they come.

That order depends on threads, but no result does: leaves are sorted by key on the way out.
"""

import warp as wp

from warpvdb._runtime.atomics import add_int32, exchange_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import copy, empty, full, zeros
from warpvdb._runtime.ordering import enter_key
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

# What a frame counts, in one array so that the host reads it once. The last three are flags.
ADDED, TOUCHED, FULL, OUT_OF_RANGE, TOO_BRIGHT = (wp.constant(place) for place in range(5))
NUM_TALLIES = 5

_MOST_TRIES = wp.constant(256)  # a GPU's threads can fill the table before any of them hears that it is full


@wp.struct
class BlockTable:
    keys: wp.array[wp.int64]  # for each slot; -1 if it is free
    blocks: wp.array[int]  # for each slot
    stamps: wp.array[int]  # for each slot, the last frame that touched it
    block_keys: wp.array[wp.int64]  # for each block. There is room for half as many as there are slots
    touched: wp.array[int]  # the slots of this frame's leaves


@wp.func
def touch(table: BlockTable, key: wp.int64, blocks_before: int, stamp: int, tallies: wp.array[int]) -> None:
    """List a leaf for this frame, once, and give it a block if it is new."""
    slot, is_new = enter_key(table.keys, key, _MOST_TRIES)
    if slot < 0:
        tallies[FULL] = 1
        return
    if is_new:
        block = blocks_before + add_int32(tallies, ADDED, 1)
        table.blocks[slot] = block
        if block < table.block_keys.shape[0]:
            table.block_keys[block] = key
        else:
            tallies[FULL] = 1
    if table.stamps[slot] != stamp:
        if exchange_int32(table.stamps, slot, stamp) != stamp:
            table.touched[add_int32(tallies, TOUCHED, 1)] = slot


@wp.kernel
def _enter_blocks(first: int, table: BlockTable) -> None:
    block = first + wp.tid()
    slot, _is_new = enter_key(table.keys, table.block_keys[block], table.keys.shape[0])
    table.blocks[slot] = block


def block_table(block_keys: wp.array, count: int, room: int) -> BlockTable:
    """A table of the first `count` keys, with `room` for blocks, which is a power of two."""
    device, slots = block_keys.device, 2 * room
    table = make(
        BlockTable,
        keys=full(slots, -1, wp.int64, device),
        blocks=empty(slots, wp.int32, device),
        stamps=zeros(slots, wp.int32, device),
        block_keys=empty(room, wp.int64, device),
        touched=empty(slots, wp.int32, device),
    )
    copy(table.block_keys, block_keys, 0, count)
    launch(_enter_blocks, count, device, table)
    return table
