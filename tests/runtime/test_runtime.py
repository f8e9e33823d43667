import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest
import warp as wp

import warpvdb as wv
from warpvdb import kernels
from warpvdb._grid.keys import leaf_at, leaf_key
from warpvdb._runtime import atomics, intake, memory, ordering, union_find
from warpvdb._runtime.dtypes import components
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.structs import make
from warpvdb._runtime.switch import USE_WARP_PRIVATE

if USE_WARP_PRIVATE:
    from warpvdb._runtime.warp_private.prepared_launch import PreparedLaunch

wp.set_module_options(FORWARD_ONLY)

needs_warp_private = pytest.mark.skipif(not USE_WARP_PRIVATE, reason="Warp's private interface is switched off")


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


def test_threads_lose_no_update(device, monkeypatch):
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


def test_launches_take_every_kind_of_argument(device):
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


@needs_warp_private
def test_the_private_path_builds_what_warp_builds(device):
    ours, theirs = memory.empty((5, 3), wp.float32, device), wp.empty((5, 3), dtype=wp.float32, device=device)
    assert {name for name in {*vars(ours), *vars(theirs)} if vars(ours)[name] != vars(theirs)[name]} == {
        "ptr",
        "_allocator",
    }
    command = PreparedLaunch(takes_everything, device, (theirs, None, Pair(), wp.vec3(), False, 0.0))
    args = theirs[::2], ours.flatten().view(wp.int32), make(Pair, weight=3), (1, 2, 3), True, 0.25
    params = wp.launch(takes_everything, 1, (0, *args), device=device, record_cmd=True).params[1:]
    wanted = type("Wanted", (ctypes.Structure,), {"_fields_": [(f"_{i}", type(p)) for i, p in enumerate(params)]})
    wanted = wanted(*params)
    wanted._3.numbers.ndim = 1  # of an absent array, which no kernel reads
    assert command.pack(args) and ctypes.string_at(command.arguments, command.size) == bytes(wanted)
    for place, wrong in enumerate([ours.flatten(), ours, 3, (1, 2), None, "text"]):
        assert command.pack((*args[:place], wrong, *args[place + 1 :])) == (place == 4)
    assert not command.pack(args[1:])


@wp.struct
class Nest:
    flag: bool
    at: wp.vec3d
    pair: Pair
    count: int


@wp.kernel
def unpack(first: int, nest: Nest, found: wp.array[float]):
    found[0] = float(nest.flag) + float(nest.at[2]) + nest.pair.weight + float(nest.count)
    if nest.pair.numbers.shape[0] > 0:
        found[0] = found[0] + float(nest.pair.numbers[1])


def test_made_structs_act_as_warp_s_own(device):
    found = memory.empty(1, wp.float32, device)

    def total(nest):
        launch(unpack, 1, device, nest, found)
        return memory.read(found)[0]

    pair = make(Pair, numbers=memory.upload_int32(np.array([0, 1000]), device), weight=100)
    nest = make(Nest, count=np.int64(1), pair=pair, at=(0, 0, 10), flag=True)
    pair.weight = 0
    del pair
    assert total(nest) == 1112 and tuple(nest.at) == (0, 0, 10) and nest.pair.numbers.shape == (2,)
    nest.count, nest.at, nest.pair.weight = 2, (0, 0, 20), 200
    assert total(nest) == 1223 and nest.at[2] == 20
    assert total(make(Nest)) == 0 and total(make(Nest, count=wp.int32(4), pair=None, at=wp.vec3d(3))) == 7
    with pytest.raises(RuntimeError, match="size"):
        make(Pair, size=1)
    with pytest.raises(TypeError, match="dtype"):
        make(Pair, numbers=found)


@pytest.mark.parametrize("shape", [(40_000,), (20_000, 3)])
def test_parts_share_memory_and_keep_it(device, shape):
    whole = memory.full(shape, 7, wp.int32, device)
    rows = memory.part(memory.part(whole, 2, 9), 1, np.int64(4))
    rows.fill_(5)
    assert type(rows) is wp.array and np.flatnonzero(whole.numpy().reshape(shape[0], -1)[:, -1] == 5).tolist() == [
        3,
        4,
        5,
    ]
    assert memory.part(whole, 4, 4).shape == (0, *shape[1:])
    with pytest.raises(IndexError):
        memory.part(whole, 0, shape[0] + 1)
    del whole
    memory.zeros(shape, wp.int32, device)
    assert rows.shape == (3, *shape[1:]) and (rows.numpy() == 5).all()


@pytest.mark.parametrize(("dtype", "bits"), [(wp.int32, 5), (wp.int32, 31), (wp.int64, 40)])
@pytest.mark.parametrize("count", [0, 9000])
def test_pairs_sort_stably_by_their_low_bits(device, dtype, bits, count):
    numbers = np.random.default_rng(2).integers(0, 2 ** max(bits, 20), 2 * count, wp.dtype_to_numpy(dtype))
    keys, order = memory.upload(numbers, dtype, device), memory.upload_int32(np.arange(2 * count), device)
    ordering.sort_pairs(keys, order, count, bits)
    wanted = np.argsort(numbers[:count] & (2**bits - 1), kind="stable")
    assert memory.read(order, 0, count) == wanted.tolist()
    assert np.array_equal(memory.read_array(keys, 0, count), numbers[wanted])


def test_a_copy_past_either_end_is_refused(device):
    short, long = memory.zeros(4, wp.int32, device), memory.full(9, 1, wp.int32, device)
    memory.copy(short, long, np.int64(7), np.int64(2), 1)
    for arguments in ((short, long, 0, 5), (short, long, 8, 2), (short, long, 0, 2, 3)):
        with pytest.raises((RuntimeError, ValueError)):
            memory.copy(*arguments)
    assert memory.read(short) == [0, 1, 1, 0]


def test_reused_memory_is_filled_to_its_end(device, monkeypatch):
    monkeypatch.setenv("WARPVDB_THREADS", "3")
    for length in (5, 70_001, 700_001):
        assert (memory.full(length, 2.5, wp.float32, device).numpy() == 2.5).all()
        assert not memory.zeros(length, wp.int32, device).numpy().any()
        assert (memory.full(length, -1, wp.int32, device).numpy() == -1).all()


@wp.kernel
def sample_centre(field: kernels.FieldView, found: wp.array[float]):
    found[0] = found[0] + kernels.sample(field, wp.vec3(0.0))


def test_calls_under_capture_are_refused_and_users_kernels_are_not(device):
    grid = wv.Grid.from_box(4, -2)
    field, found = wv.Field(grid, np.full(64, 3.0)), memory.zeros(1, wp.float32, device)
    total, least = memory.zeros(1, wp.int64, device), memory.zeros(1, wp.int32, device)
    view, points = kernels.view(field), wp.zeros(2, dtype=wp.vec3)
    launch(tally, 4, device, total, least)
    calls = (
        lambda: launch(tally, 5, device, total, least),
        lambda: memory.read(total),
        lambda: wv.Grid.from_box(3),
        lambda: field.sample(points),
        lambda: wv.remesh((np.eye(3), [[0, 1, 2]]), 8),
    )
    with wp.ScopedCapture(device, force_module_load=False) as capture:
        for call in calls:
            with pytest.raises(wv.InputError, match="graph is being captured"):
                call()
        wp.launch(sample_centre, 1, (view, found))
    for _ in range(2):
        wp.capture_launch(capture.graph)
    assert memory.read(total) + memory.read(found) == [6, 6.0]
    assert field.sample(points).numpy().tolist() == [3, 3]


def test_print_launches_names_each_launch_once(device, monkeypatch, capsys):
    total, least = memory.zeros(1, wp.int64, device), memory.zeros(1, wp.int32, device)
    launch(tally, 1, device, total, least)
    capsys.readouterr()
    monkeypatch.setattr(wp.config, "log_level", wp.LOG_INFO)
    monkeypatch.setattr(wp.config, "print_launches", True)
    launch(tally, 100_000, device, total, least)
    (line,) = (each for each in capsys.readouterr().out.splitlines() if "kernel:" in each)
    assert "tally dim: 100000" in line and memory.read(least) == [-99_999]


def test_verify_cuda_sends_launches_through_warp_s_check(device, monkeypatch):
    total, least, seen, real = memory.zeros(1, wp.int64, device), memory.zeros(1, wp.int32, device), [], wp.launch
    launch(tally, 1, device, total, least)
    monkeypatch.setattr(wp.config, "verify_cuda", True)
    monkeypatch.setattr(wp, "launch", lambda kernel, dim, *a, **k: seen.append(dim) or real(kernel, dim, *a, **k))
    launch(tally, 5, device, total, least)
    assert seen[-1] == 5 and memory.read(total) == [10]


@pytest.mark.parametrize("kind", ["scalars", "strided", "vectors", "torch"])
def test_bfloat16_is_read_as_numbers(device, kind):
    values = np.array([[0.5, -2, 3], [2.0**100, 0, 1.25]], np.float32)
    bits = (values.view(np.uint32) >> 16).astype(np.uint16)
    if kind == "torch":
        torch = pytest.importorskip("torch")
        given = torch.tensor(values).bfloat16()
    elif kind == "strided":
        given = wp.array(bits.repeat(2, axis=0)).view(wp.bfloat16)[::2]
    else:
        given = wp.array(bits).view(wp.bfloat16)
        given = given.view(wp.types.vector(3, wp.bfloat16)) if kind == "vectors" else given
    taken = intake.as_positions(given, "points", device).numpy()
    assert taken.dtype == np.float32 and np.array_equal(taken, values)
    with pytest.raises(wv.InputError, match="integers"):
        intake.as_array(given, "ijk", wp.int32, device)


def test_the_parts_of_warp_s_types_are_found():
    kinds = wp.float16, wp.vec3us, wp.vec2h, wp.mat33d, wp.quat, wp.types.vector(2, wp.bool), wp.vec4b
    assert [components(kind) for kind in kinds] == [
        (getattr(kind, "_wp_scalar_type_", kind), getattr(kind, "_shape_", ())) for kind in kinds
    ]


def test_a_kernel_cache_that_cannot_be_written_is_named(device, tmp_path, monkeypatch):
    @wp.kernel(module="unique")
    def never_compiled(first: int):
        pass

    (tmp_path / "file").touch()  # not even root can make a folder in it
    monkeypatch.setattr(wp.config, "kernel_cache_dir", str(tmp_path / "file" / "cache"))
    with pytest.raises(wv.Error, match="file.cache.*WARP_CACHE_PATH"):
        launch(never_compiled, 1, device)


def test_the_command_names_a_kernel_cache_that_cannot_be_made(tmp_path):
    (tmp_path / "in.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    call = [sys.executable, "-m", "warpvdb", "remesh", tmp_path / "in.obj", tmp_path / "out.ply"]
    settings = {**os.environ, "WARP_CACHE_PATH": str(tmp_path / "in.obj" / "cache")}
    ended = subprocess.run(call, env=settings, capture_output=True, text=True, timeout=60)
    assert ended.returncode and "WARP_CACHE_PATH" in ended.stderr and "Traceback" not in ended.stderr


def test_scratch_arrays_are_apart_zeroed_and_outlive_their_scope(device):
    with memory.scratch(device, 1000):
        arrays = [memory.full(length, length, wp.int32, device) for length in range(1, 300, 7)]
        blank, counts = memory.zeros((9, 2), wp.int64, device), memory.full(200, 1, wp.int32, device)
        assert ordering.to_offsets(counts) == 199
    assert [array.numpy().tolist() for array in arrays] == [[length] * length for length in range(1, 300, 7)]
    assert not blank.numpy().any() and memory.empty(3, wp.int32, device).deleter is not None
