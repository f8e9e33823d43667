import numpy as np
import pytest
import warp as wp

from warpvdb._bvh.wide_tree import WideTree, blank_tree, fit_levels, new_search, next_for_lane, set_box
from warpvdb._runtime.launch import FORWARD_ONLY, launch

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def set_boxes(first: int, boxes: wp.array2d[wp.vec3], tree: WideTree):
    set_box(tree, first + wp.tid(), boxes[first + wp.tid(), 0], boxes[first + wp.tid(), 1])


@wp.kernel
def mark(first: int, tree: WideTree, boxes: wp.array2d[wp.vec3], ranges: wp.array2d[int], found: wp.array2d[int]):
    """Three threads share each search."""
    query = (first + wp.tid()) // 3
    search = new_search(ranges[query, 0], ranges[query, 1])
    while search.item >= 0:
        search, item = next_for_lane(tree, search, boxes[query, 0], boxes[query, 1], (first + wp.tid()) % 3, 3)
        if item >= 0:
            found[query, item] += 1


def random_boxes(random, count, size):
    low = np.cumsum(random.normal(size=(count, 3)), axis=0) % 20
    return np.stack([low, low + random.uniform(0, size, (count, 3))], axis=1).astype(np.float32)


@pytest.mark.parametrize("count", [1, 7, 8, 9, 64, 65, 513, 40_000])
def test_a_search_finds_each_box_of_its_range_once_also_after_a_refit(count):
    random, device = np.random.default_rng(count), wp.get_device()
    tree = blank_tree(count, device)
    for _ in range(3):
        boxes, queries = random_boxes(random, count, 2), random_boxes(random, 30, 9)
        launch(set_boxes, count, device, wp.array(boxes, dtype=wp.vec3), tree)
        fit_levels(tree)
        ranges = np.sort(random.integers(0, count + 1, (30, 2)), axis=1)
        ranges[:10] = 0, count
        queries[0] = [[-1], [30]]
        found = wp.zeros((30, count), dtype=int)
        launch(mark, 90, device, tree, wp.array(queries, dtype=wp.vec3), wp.array(ranges, dtype=int), found)
        meets = ((boxes[:, 0] <= queries[:, None, 1]) & (boxes[:, 1] >= queries[:, None, 0])).all(axis=2)
        items = np.arange(count)
        assert np.array_equal(found.numpy(), meets & (items >= ranges[:, :1]) & (items < ranges[:, 1:]))
