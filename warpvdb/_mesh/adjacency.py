"""Which vertices coincide and which faces share an edge, by hashing. Half-edge 3f + k leaves corner k of face f."""

import warp as wp

from warpvdb._runtime.atomics import claim_int32, exchange_int32, min_int32
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full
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
def _bucket(a: int, b: int, buckets: int) -> int:
    return first_slot((wp.uint64(wp.min(a, b)) << wp.uint64(32)) | wp.uint64(wp.max(a, b)), buckets)


@wp.func
def chain_face(heads: wp.array[int], links: wp.array[int], f: int, face: wp.vec3i) -> None:
    """Put a face's half-edges on their buckets' chains."""
    if face[0] != face[1] and face[1] != face[2] and face[2] != face[0]:
        for k in range(3):
            links[3 * f + k] = exchange_int32(heads, _bucket(face[k], face[(k + 1) % 3], heads.shape[0]), 3 * f + k)


@wp.kernel
def _chain_faces(first: int, corners: wp.array[int], heads: wp.array[int], links: wp.array[int]) -> None:
    f = first + wp.tid()
    chain_face(heads, links, f, wp.vec3i(corners[3 * f], corners[3 * f + 1], corners[3 * f + 2]))


@wp.kernel
def _find_twins(
    first: int, corners: wp.array[int], heads: wp.array[int], links: wp.array[int], twins: wp.array[int]
) -> None:
    edge = first + wp.tid()
    a, b, c = corners[edge], corners[next_edge(edge)], corners[next_edge(next_edge(edge))]
    if a == b or b == c or c == a:
        twins[edge] = COLLAPSED
        return
    twin = int(OPEN)
    twin_apex = int(-1)
    other = heads[_bucket(a, b, heads.shape[0])]
    while other >= 0 and twin != REPEATED:
        tail, head = corners[other], corners[next_edge(other)]
        if (tail == a and head == b) or (tail == b and head == a):
            apex = corners[next_edge(next_edge(other))]
            if apex == c:
                if other < edge:
                    twin = REPEATED
            elif twin == OPEN:
                twin = other
                twin_apex = apex
            elif apex == twin_apex:
                twin = wp.min(twin, other)
            else:
                twin = CROWDED
        other = links[other]
    twins[edge] = twin


def empty_chains(edges: int, device: wp.Device) -> tuple[wp.array, wp.array]:
    """The heads and links for `chain_face`."""
    return full(table_size(edges // 2), -1, wp.int32, device), empty(edges, wp.int32, device)


def twin_edges(corners: wp.array, chains: tuple[wp.array, wp.array] | None = None) -> wp.array:
    """For (3F,) vertex numbers, each half-edge's twin, whichever way that runs, or one of the marks above.

    Repeated and collapsed faces are nobody's twins, so a double-sided closed mesh comes out closed. A caller that
    has put every face on `chains` saves a launch.
    """
    device, count = corners.device, corners.shape[0]
    if chains is None:
        chains = empty_chains(count, device)
        launch(_chain_faces, count // 3, device, corners, *chains, grain=2048)
    twins = empty(count, wp.int32, device)
    launch(_find_twins, count, device, corners, *chains, twins)
    return twins
