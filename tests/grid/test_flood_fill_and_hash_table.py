import numpy as np
import pytest
from scipy import ndimage

import warpvdb as wv


@pytest.mark.parametrize("shape", [(1, 1, 1), (9, 7, 1), (1, 5, 64), (6, 1, 65), (20, 30, 200), (70, 70, 70)])
def test_flood_fill_equals_scipy(shape):
    batch = np.random.default_rng(0).random((5, *shape)) < np.reshape([0.1, 0.5, 1, 0.7, 0], (5, 1, 1, 1))
    wanted = np.stack([ndimage.label(~grid)[0] - 1 for grid in batch])
    assert np.array_equal(wv.flood_fill(batch).numpy(), wanted)
    assert np.array_equal(wv.flood_fill(batch[1].astype(np.uint8)).numpy(), wanted[1])


def test_flood_fill_follows_a_long_maze():
    x, y, _ = np.ogrid[:300, :301, :1]
    walls = (y % 2 == 1) & (x != np.where(y % 4 == 1, 0, 299))
    assert wv.flood_fill(walls).numpy().max() == 0
    walls[150, 150] = True
    assert np.array_equal(wv.flood_fill(walls).numpy(), ndimage.label(~walls)[0] - 1)


def test_flood_fill_input():
    assert wv.flood_fill(np.zeros((0, 2, 2), bool)).shape == (0, 2, 2)
    with pytest.raises(wv.InputError, match=r"\(4, 4\)"):
        wv.flood_fill(np.zeros((4, 4), bool))
    with pytest.raises(wv.InputError, match="booleans"):
        wv.flood_fill(np.zeros((4, 4, 4)))


@pytest.mark.parametrize("columns", [1, 2, 3, 8])
def test_hash_table_equals_a_dict(columns):
    random = np.random.default_rng(columns)
    keys = random.choice([-(2**31), 2**31 - 1, -1, 0, *range(1, 1 + 40 // columns)], (40000, columns))
    table, rows = wv.HashTable(keys[:0]), {}
    for begin, end in ((0, 1), (1, 10), (10, 10), (10, 30000)):
        wanted = [rows.setdefault(tuple(key), row) for row, key in enumerate(keys[begin:end].tolist(), begin)]
        assert table.insert(keys[begin:end]).numpy().tolist() == wanted
        assert table.find(keys).numpy().tolist() == [rows.get(tuple(key), -1) for key in keys.tolist()]
        assert len(table) == len(rows)
    table.clear()
    assert len(table) == 0 and table.find(keys).numpy().max() == -1
    assert table.insert(keys[5:6]).numpy().tolist() == [0]


def test_hash_table_input():
    assert wv.HashTable([7, 7, -1], capacity=1).find([-1, 7, 3]).numpy().tolist() == [2, 0, -1]
    for keys, message in ((np.zeros((2, 9), int), "1 to 8"), ([[0.5]], "integers"), ([[2**31]], "does not fit")):
        with pytest.raises(wv.InputError, match=message):
            wv.HashTable(keys)
    with pytest.raises(wv.InputError, match=r"\(N, 2\)"):
        wv.HashTable([[1, 2]]).find([[1, 2, 3]])
    with pytest.raises(wv.LimitError):
        wv.HashTable([1], capacity=10**12)
