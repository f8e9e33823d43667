import ctypes

import numpy as np
import pytest
import warp as wp

import warpvdb as wv
from warpvdb._grid.keys import leaf_at, leaf_key
from warpvdb._runtime import atomics, intake, memory, ordering, shortcuts, union_find
from warpvdb._runtime.launch import FORWARD_ONLY, launch

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def tally(first: int, total: wp.array[wp.int64], least: wp.array[int]):
    i = first + wp.tid()
    atomics.add_int64(total, 0, wp.int64(i))
    atomics.min_int32(least, 0, -i)


@wp.kernel
def join(first: int, pairs: wp.array2d[int], parents: wp.array[int]):
    i = first + wp.tid()
    union_find.unite(parents, pairs[i, 0], pairs[i, 1])


@wp.kernel
def keys_there_and_back(first: int, leaves: wp.array[wp.vec3i], keys: wp.array[wp.int64], back: wp.array[wp.vec3i]):
    i = first + wp.tid()
    keys[i] = leaf_key(leaves[i])
    back[i] = leaf_at(keys[i])


@pytest.mark.parametrize("enabled", [True, False])
def test_threads_lose_no_update(device, monkeypatch, enabled):
    monkeypatch.setattr(shortcuts, "ENABLED", shortcuts.ENABLED and enabled)
    monkeypatch.setenv("WARPVDB_THREADS", "4")
    total, least, count = memory.zeros(1, wp.int64, device), memory.zeros(1, wp.int32, device), 1_000_003
    launch(tally, count, device, total, least)
    assert memory.read(total) + memory.read(least) == [count * (count - 1) // 2, 1 - count]


def test_sets_match_scipy(device, monkeypatch):
    from scipy.sparse import coo_matrix, csgraph

    monkeypatch.setenv("WARPVDB_THREADS", "4")
    pairs = np.random.default_rng(0).integers(0, 200_000, (120_000, 2), np.int32)
    parents = union_find.singletons(200_000, device)
    launch(join, len(pairs), device, memory.upload(pairs, wp.int32, device), parents, grain=64)
    union_find.flatten(parents)
    labels = csgraph.connected_components(coo_matrix((np.ones(len(pairs)), pairs.T), (200_000,) * 2), False)[1]
    assert np.array_equal(parents.numpy(), np.unique(labels, return_index=True)[1][labels])


@pytest.mark.parametrize("top", [1, 50, 2**54])
@pytest.mark.parametrize("count", [0, 1, 30_000])
def test_sorted_unique(device, top, count):
    keys = np.random.default_rng(1).integers(-1, top, count)
    found = ordering.sorted_unique(memory.upload(keys, wp.int64, device), 54)
    assert np.array_equal(found.numpy(), np.unique(keys[keys >= 0]))


def test_offsets_in_place(device):
    counts = memory.upload(np.array([3, 0, 2**40, 99]), wp.int64, device)
    assert ordering.to_offsets(counts) == 3 + 2**40
    assert memory.read(counts, 0, 3) == [0, 3, 3]


def test_keys_follow_nanovdb(device):
    leaves = np.array([[-(2**17)] * 3, [-1, 0, 0], [0, -1, 0], [0, 0, -1], [0, 0, 0], [0, 0, 1], [1, 0, 0], [0, 0, 16]])
    leaves = np.r_[leaves, [[0, 0, 512], [2**17 - 1] * 3]]
    keys, back = memory.empty(len(leaves), wp.int64, device), memory.empty(len(leaves), wp.vec3i, device)
    launch(keys_there_and_back, len(leaves), device, memory.upload(leaves, wp.vec3i, device), keys, back)
    assert (np.diff(keys.numpy()) > 0).all()
    assert np.array_equal(back.numpy(), leaves)


@pytest.mark.parametrize(
    ("value", "dtype", "words"),
    [
        ([[0.5, 1, 2]], wp.int32, "integers"),
        ([[2**31, 1, 2]], wp.int32, "2147483648"),
        ([[0, 1]], wp.int32, r"\(N, 3\), not \(1, 2\)"),
        ([[0, 1, 2]], wp.bool, "booleans"),
        ([[0, 1, 2], [0]], wp.float32, "regular"),
        ("text", wp.float32, "numbers"),
    ],
)
def test_wrong_arrays_are_named(device, value, dtype, words):
    with pytest.raises(wv.InputError, match=f"points.*{words}"):
        intake.as_array(value, "points", dtype, device, (None, 3))


def test_device_arrays_are_not_copied(device):
    vectors = wp.zeros(5, dtype=wp.vec3, device=device)
    taken = intake.as_array(vectors, "points", wp.float32, device, (None, 3))
    assert (taken.ptr, taken.shape) == (vectors.ptr, (5, 3))


@pytest.mark.parametrize(("given", "wanted"), [("f8", "f4"), ("f4", "f8"), ("i4", "i8"), ("i8", "i4"), ("f2", "f4")])
def test_device_arrays_change_type(device, given, wanted):
    values = np.arange(-6, 6).reshape(4, 3)
    taken = intake.as_array(wp.array(values.astype(given)), "points", wp.dtype_from_numpy(np.dtype(wanted)), device)
    assert taken.numpy().dtype == wanted and np.array_equal(taken.numpy(), values)


def test_impossible_allocation_is_refused(device):
    with pytest.raises(wv.LimitError, match="GiB"):
        memory.empty((2**30, 2**12), wp.float32, device)


@wp.struct
class Pair:
    numbers: wp.array[int]
    weight: float


@wp.kernel
def takes_everything(
    first: int, table: wp.array2d[float], nothing: wp.array[int], pair: Pair, at: wp.vec3, flag: bool, wide: wp.float64
):
    table[first + wp.tid(), 0] = pair.weight + at[1] + float(flag) + float(wide) + float(nothing.shape[0])


@pytest.mark.parametrize("enabled", [True, False])
def test_shortcuts_change_no_result(device, monkeypatch, enabled):
    monkeypatch.setattr(shortcuts, "ENABLED", shortcuts.ENABLED and enabled)
    for rows in (3, 700, 1):
        pair, table = Pair(), memory.zeros((rows, 2), wp.float32, device)
        pair.weight = rows
        launch(takes_everything, rows, device, table, None, pair, (0, 10.0, 0), rows > 1, np.float64(0.5))
        assert table.numpy().tolist() == [[rows + 10.5 + (rows > 1), 0]] * rows
    with pytest.raises(RuntimeError, match="dtype"):
        launch(takes_everything, 1, device, memory.zeros((1, 1), wp.int32, device), None, pair, wp.vec3(), True, 0.0)
    counts = memory.upload(np.arange(9, dtype=np.int32), wp.int32, device)
    ordering.prefix_sums(counts, 5)
    assert memory.read(memory.head(counts, 7), 3) == [3, 6, 5, 6]
    assert memory.full(2, -1, wp.int64, device).numpy().tolist() == [-1, -1]


@pytest.mark.skipif(not shortcuts.ENABLED, reason="another Warp release")
def test_shortcuts_build_what_warp_builds(device):
    ours, theirs = memory.empty((5, 3), wp.float32, device), wp.empty((5, 3), dtype=wp.float32, device=device)
    assert bytes(ours.__ctype__())[8:] == bytes(theirs.__ctype__())[8:] and ours.__ctype__().data == ours.ptr
    differing = {name for name in {*vars(ours), *vars(theirs)} if vars(ours)[name] != vars(theirs)[name]}
    assert differing == {"ptr", "ctype", "_allocator"}

    def record(count, args):
        return wp.launch(takes_everything, count, args, device=device, record_cmd=True)

    command = shortcuts.Command(record(1, (0, theirs, None, Pair(), wp.vec3(), False, 0.0)))
    args = 2, ours, None, Pair(), (1, 2, 3), True, 0.25
    converted, wanted = command.point_at(3, args), record(3, args).params
    found = [ctypes.string_at(at, ctypes.sizeof(param)) for at, param in zip(command.addresses, wanted, strict=True)]
    assert found == [bytes(param) for param in wanted] and len(converted) == 1


def test_scratch_arrays_are_apart_zeroed_and_outlive_their_scope(device):
    with shortcuts.scratch(device, 1000):
        arrays = [memory.full(length, length, wp.int32, device) for length in range(1, 300, 7)]
        blank, counts = memory.zeros((9, 2), wp.int64, device), memory.full(200, 1, wp.int32, device)
        assert ordering.to_offsets(counts) == 199
    assert [array.numpy().tolist() for array in arrays] == [[length] * length for length in range(1, 300, 7)]
    assert not blank.numpy().any() and memory.empty(3, wp.int32, device).deleter is not None
