"""Reading octrees stored depth first, with a byte for each inner node. Its bit `4x + 2y + z` is that child."""

import numpy as np

from warpvdb._errors import InputError

_CHILDREN = [[child for child in range(8) if mask >> child & 1] for mask in range(256)]
_COUNTS = np.array([len(children) for children in _CHILDREN], np.uint8)


def coordinates_of(codes: np.ndarray, depth: int) -> np.ndarray:
    ijk = np.zeros((3, len(codes)), np.int32)
    codes = codes.astype(np.int32)
    for level in range(depth):
        for axis in range(3):
            ijk[axis] |= (codes >> (3 * level + 2 - axis) & 1) << level
    return ijk.T


def voxel_count(octree: bytes) -> int:
    """Every set bit is a voxel or a node, and every node but the root is a set bit."""
    return int(_COUNTS[np.frombuffer(octree, np.uint8)].sum(dtype=np.int64)) - len(octree) + 1


def codes_of(octree: bytes, depth: int) -> np.ndarray:
    masks = np.frombuffer(octree, np.uint8)
    places = np.zeros(1, np.int64)
    codes = np.zeros(1, np.int64)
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
    found = []
    waiting = [(0, 0)]
    place = 0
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
