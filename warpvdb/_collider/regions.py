"""For each leaf of the tree, the points whose hull is that of the solid within it."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from warpvdb._collider.tree import Node

_ROUNDING = 1e-9


def points_by_region(
    root: Node, vertices: np.ndarray, faces: np.ndarray, inside: Callable[[np.ndarray], np.ndarray]
) -> list[np.ndarray]:
    """The surface's vertices, the corners of its faces where planes cut them, and the region's corners in the solid."""
    leaves = list(_leaves(root, vertices, np.arange(len(vertices)), []))
    numbers = np.empty(len(vertices), np.int32)
    for number, (rows, _) in enumerate(leaves):
        numbers[rows] = number
    at_corners = numbers[faces]
    cut = faces[(at_corners[:, 0] != at_corners[:, 1]) | (at_corners[:, 0] != at_corners[:, 2])]
    corners = [_corners(np.reshape(planes, (-1, 4))) for _, planes in leaves]
    solid = np.split(inside(np.concatenate(corners)), np.cumsum([len(each) for each in corners]))
    kinds = zip(leaves, _pieces(root, vertices[cut]), corners, solid, strict=False)
    return [
        np.concatenate([vertices[own], pieces.reshape(-1, 3), each[kept]]) for (own, _), pieces, each, kept in kinds
    ]


def _heights(points: np.ndarray, plane: np.ndarray) -> np.ndarray:
    return np.einsum("...k,k->...", points, plane[:3]) - plane[3]


def _leaves(
    node: Node, vertices: np.ndarray, rows: np.ndarray, planes: list[np.ndarray]
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Each leaf's vertices, and the planes that it lies below."""
    if node.children is None or node.plane is None:
        yield rows, planes
        return
    above = _heights(vertices[rows], node.plane) > 0
    yield from _leaves(node.children[0], vertices, rows[~above], [*planes, node.plane])
    yield from _leaves(node.children[1], vertices, rows[above], [*planes, -node.plane])


def _pieces(node: Node, triangles: np.ndarray) -> Iterator[np.ndarray]:
    """(N, 3, 3) triangles cut up among the leaves."""
    if node.children is None or node.plane is None:
        yield triangles
        return
    heights = _heights(triangles, node.plane)
    count = (heights > 0).sum(axis=1)
    mixed = np.flatnonzero(count % 3)
    lone_is_above = count[mixed] == 1
    lone = ((heights[mixed] > 0) == lone_is_above[:, None]).argmax(axis=1)
    (a, b, c), (ha, hb, hc) = ([each[mixed, (lone + k) % 3] for k in range(3)] for each in (triangles, heights))
    ab, ac = a + (b - a) * (ha / (ha - hb))[:, None], a + (c - a) * (ha / (ha - hc))[:, None]
    tips, bases = np.stack([a, ab, ac], axis=1), (np.stack([ab, b, c], axis=1), np.stack([ab, c, ac], axis=1))
    for child, whole, has_tip in zip(
        node.children, (count == 0, count == 3), (~lone_is_above, lone_is_above), strict=True
    ):
        yield from _pieces(
            child, np.concatenate([triangles[whole], tips[has_tip], *(each[~has_tip] for each in bases)])
        )


def _corners(planes: np.ndarray) -> np.ndarray:
    """Where three of a region's planes meet on its boundary."""
    triples = planes[np.array(list(itertools.combinations(range(len(planes)), 3)), int).reshape(-1, 3)]
    triples = triples[np.abs(np.linalg.det(triples[..., :3])) > _ROUNDING]
    points = np.linalg.solve(triples[..., :3], triples[..., 3:])[..., 0]
    return points[(points @ planes[:, :3].T <= planes[:, 3] + _ROUNDING).all(axis=1)]
