"""Which vertices coincide and which faces share an edge, by hashing. Half-edge 3f + k leaves corner k of face f."""

import warp as wp

from warpvdb._runtime.atomics import claim_int32, exchange_int32, min_int32
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, part
from warpvdb._runtime.ordering import first_slot, table_size

wp.set_module_options(FORWARD_ONLY)

# What a half-edge has in place of a twin.
OPEN = wp.constant(-1)  # no other face has this edge
CROWDED = wp.constant(-2)  # two or more others have it
REPEATED = wp.constant(-3)  # its face repeats an earlier one, either way round
COLLAPSED = wp.constant(-4)  # its face names a vertex twice


@wp.func
def _same_row(rows: wp.array2d[int], one: int, other: int) -> bool:
    for column in range(rows.shape[1]):
        if rows[one, column] != rows[other, column]:
            return False
    return True


@wp.kernel
def _enter_rows(first: int, rows: wp.array2d[int], table: wp.array[int], slots: wp.array[int]) -> None:
    row = first + wp.tid()
    key = wp.uint64(0)
    for column in range(rows.shape[1]):
        key = scramble(key + wp.uint64(wp.uint32(rows[row, column])))
    slot = first_slot(key, table.shape[0])
    while True:
        holder = claim_int32(table, slot, row)
        if holder == -1:
            break
        if _same_row(rows, row, holder):
            min_int32(table, slot, row)
            break
        slot = (slot + 1) & (table.shape[0] - 1)
    slots[row] = slot


@wp.kernel
def _read_holders(first: int, table: wp.array[int], slots: wp.array[int]) -> None:
    row = first + wp.tid()
    slots[row] = table[slots[row]]


def enter_rows(rows: wp.array) -> tuple[wp.array, wp.array]:
    """For an (N, C) int32 array, a table and slots: `table[slots[i]]` is the first row that equals row i."""
    device, count = rows.device, rows.shape[0]
    table, slots = full(table_size(count), -1, wp.int32, device), empty(count, wp.int32, device)
    launch(_enter_rows, count, device, rows, table, slots)
    return table, slots


def first_equal_row(rows: wp.array) -> wp.array:
    """For each row, the first that equals it. This welds vertices."""
    table, firsts = enter_rows(rows)
    launch(_read_holders, firsts.shape[0], firsts.device, table, firsts, grain=1 << 16)
    return firsts


@wp.func
def next_edge(edge: int) -> int:
    return wp.where(edge % 3 == 2, edge - 2, edge + 1)


@wp.func
def _edge_key(a: int, b: int) -> wp.uint64:
    return (wp.uint64(wp.min(a, b)) << wp.uint64(32)) | wp.uint64(wp.max(a, b))


@wp.func
def sorted_corners(corners: wp.array[int], f: int) -> wp.vec3i:
    """A face's vertices in ascending order, which is the same however the face was written."""
    face = wp.vec3i(corners[3 * f], corners[3 * f + 1], corners[3 * f + 2])
    low, high = wp.min(face), wp.max(face)
    return wp.vec3i(low, face[0] ^ face[1] ^ face[2] ^ low ^ high, high)


@wp.kernel
def _enter_faces(first: int, corners: wp.array[int], table: wp.array[int], twins: wp.array[int]) -> None:
    """Faces with the same three vertices share a slot, which ends up holding the first. Each notes it in `twins`."""
    f = first + wp.tid()
    face = sorted_corners(corners, f)
    slot = int(COLLAPSED)
    if face[0] != face[1] and face[1] != face[2]:
        slot = first_slot(scramble(_edge_key(face[0], face[1])) + wp.uint64(face[2]), table.shape[0])
        while True:
            holder = claim_int32(table, slot, f)
            if holder == -1:
                break
            if sorted_corners(corners, holder) == face:
                min_int32(table, slot, f)
                break
            slot = (slot + 1) & (table.shape[0] - 1)
    twins[3 * f] = slot


@wp.kernel
def _chain_faces(
    first: int,
    corners: wp.array[int],
    table: wp.array[int],
    heads: wp.array[int],
    links: wp.array[int],
    twins: wp.array[int],
) -> None:
    """Puts the half-edges of each first copy on their buckets' chains."""
    f = first + wp.tid()
    state = twins[3 * f]
    if state != COLLAPSED:
        state = wp.where(table[state] == f, OPEN, REPEATED)
    for edge in range(3 * f, 3 * f + 3):
        twins[edge] = state
        if state == OPEN:
            bucket = first_slot(_edge_key(corners[edge], corners[next_edge(edge)]), heads.shape[0])
            links[edge] = exchange_int32(heads, bucket, edge)


@wp.kernel
def _find_twins(
    first: int, corners: wp.array[int], heads: wp.array[int], links: wp.array[int], twins: wp.array[int]
) -> None:
    """The walk stops at the second other face, so any number of faces may share an edge."""
    edge = first + wp.tid()
    twin = twins[edge]
    if twin != OPEN:
        return
    key = _edge_key(corners[edge], corners[next_edge(edge)])
    other = heads[first_slot(key, heads.shape[0])]
    while other >= 0 and twin != CROWDED:
        if other != edge:
            if _edge_key(corners[other], corners[next_edge(other)]) == key:
                twin = wp.where(twin == OPEN, other, CROWDED)
        other = links[other]
    twins[edge] = twin


def twin_edges(corners: wp.array) -> wp.array:
    """For (3F,) vertex numbers, each half-edge's twin, whichever way that runs, or one of the marks above.

    Repeated and collapsed faces are nobody's twins, so a double-sided closed mesh comes out closed.
    """
    device, count = corners.device, corners.shape[0]
    slots = table_size(count // 3)
    tables = full(slots + table_size(count // 2), -1, wp.int32, device)
    faces, heads = part(tables, 0, slots), part(tables, slots, tables.size)
    links, twins = empty(count, wp.int32, device), empty(count, wp.int32, device)
    launch(_enter_faces, count // 3, device, corners, faces, twins, grain=4096)
    launch(_chain_faces, count // 3, device, corners, faces, heads, links, twins, grain=2048)
    launch(_find_twins, count, device, corners, heads, links, twins)
    return twins
