"""Octrees stored depth first, with a byte of child bits for each inner node. Child `4x + 2y + z` is that bit."""

import numpy as np

from warpvdb._errors import InputError

_CHILDREN = [[child for child in range(8) if mask >> child & 1] for mask in range(256)]
_COUNTS = np.array([len(children) for children in _CHILDREN], np.uint8)


def morton_codes(ijk: np.ndarray, depth: int) -> np.ndarray:
    spread = sum((np.arange(1 << depth) >> level & 1) << 3 * level for level in range(depth))
    return np.take(spread, ijk[:, 0]) << 2 | np.take(spread, ijk[:, 1]) << 1 | np.take(spread, ijk[:, 2])


def coordinates_of(codes: np.ndarray, depth: int) -> np.ndarray:
    ijk, codes = np.zeros((3, len(codes)), np.int32), codes.astype(np.int32)
    for level in range(depth):
        for axis in range(3):
            ijk[axis] |= (codes >> (3 * level + 2 - axis) & 1) << level
    return ijk.T


def octree_of(codes: np.ndarray, depth: int) -> bytes:
    """From ascending, distinct Morton codes."""
    masks, places = [], []
    for height in range(1, depth + 1):
        firsts = np.flatnonzero(np.diff(codes >> 3, prepend=-1))
        masks.append(np.bitwise_or.reduceat(1 << (codes & 7), firsts))
        codes = codes[firsts] >> 3
        places.append((codes << 3 * height) * 16 - height)  # by first voxel, and a parent before its first child
    return np.concatenate(masks)[np.argsort(np.concatenate(places), kind="stable")].astype(np.uint8).tobytes()


def voxel_count(octree: bytes) -> int:
    """Every set bit is a voxel or a node, and every node but the root is a set bit."""
    return int(_COUNTS[np.frombuffer(octree, np.uint8)].sum(dtype=np.int64)) - len(octree) + 1


def codes_of(octree: bytes, depth: int) -> np.ndarray:
    masks = np.frombuffer(octree, np.uint8)
    places, codes = np.zeros(1, np.int64), np.zeros(1, np.int64)
    if depth > 1:
        # The children of a node two levels above the voxels follow it directly, so only the nodes above are walked.
        places, codes = np.array(_walk(octree, depth - 2), np.int64).reshape(-1, 2).T
        parents, codes = _children(masks[places], codes)
        places = places[parents] + 1 + np.arange(len(parents)) - np.searchsorted(parents, parents)
    elif len(octree) != 1:
        raise InputError("an octree is damaged: it has not as many nodes as its bits say")
    return _children(masks[places], codes)[1]


def _walk(octree: bytes, level: int) -> list[tuple[int, int]]:
    """The place and code of each node at that level."""
    found, waiting, place = [], [(0, 0)], 0
    while waiting and place < len(octree):
        own_level, code = waiting.pop()
        children = _CHILDREN[octree[place]]
        if own_level == level:
            found.append((place, code))
            place += len(children)
        else:
            waiting += [(own_level + 1, code << 3 | child) for child in reversed(children)]
        place += 1
    if waiting or place != len(octree):
        raise InputError("an octree is damaged: it has not as many nodes as its bits say")
    return found


def _children(masks: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bits = np.flatnonzero(np.unpackbits(masks, bitorder="little"))
    return bits >> 3, codes[bits >> 3] << 3 | bits & 7
