"""glTF's node hierarchy: which nodes show, and where they, their instances and their joints stand."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from warpvdb._errors import InputError
from warpvdb._io.meshes.gltf.buffers import Document, Json

_INSTANCE_WIDTHS = {"TRANSLATION": 3, "ROTATION": 4, "SCALE": 3}


class Nodes:
    def __init__(self, document: Document) -> None:
        self._document = document

    def of_scene(self) -> Iterator[tuple[Json, np.ndarray, bool]]:
        """Each node of the default scene, depth first, with its 4×4 transform to the world and whether it shows."""
        tree = self._document.tree
        if not tree.get("nodes"):
            return (({"mesh": number}, np.eye(4), True) for number in range(len(tree.get("meshes", ()))))
        scene = self._document.item("scenes", tree.get("scene", 0)) if tree.get("scenes") else {"nodes": self._roots}
        return (each[1:] for each in self._below(scene.get("nodes", [])))

    def joint_matrices(self, skin_number: int) -> np.ndarray:
        """(J, 4, 4): from the mesh as stored to the world, for each joint in its resting place."""
        skin = self._document.item("skins", skin_number)
        joints = np.array([self._places[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" not in skin:
            return joints
        bound = self._document.array(skin["inverseBindMatrices"], 16)[: len(joints)]
        return joints @ bound.reshape(-1, 4, 4).transpose(0, 2, 1)

    def instance_count(self, node: Json) -> int:
        return max((self._document.count(accessor) for accessor in _instancing(node).values()), default=1)

    def instances(self, node: Json) -> np.ndarray:
        """(N, 4, 4), relative to the node."""
        if not (arrays := _instancing(node)):
            return np.eye(4)[None]
        read = self._document.array
        return _matrices(
            *(read(arrays[name], size) if name in arrays else None for name, size in _INSTANCE_WIDTHS.items())
        )

    @cached_property
    def _roots(self) -> list[int]:
        nodes = self._document.tree["nodes"]
        children = {child for node in nodes for child in node.get("children", ())}
        return [number for number in range(len(nodes)) if number not in children]

    @cached_property
    def _places(self) -> dict[int, np.ndarray]:
        """Of all nodes, since a joint need not be in the scene."""
        return {number: transform for number, _, transform, _ in self._below(self._roots)}

    def _below(self, roots: list[int]) -> Iterator[tuple[int, Json, np.ndarray, bool]]:
        waiting, seen = [(root, np.eye(4), True) for root in reversed(roots)], set()
        while waiting:
            number, transform, shows = waiting.pop()
            node = self._document.item("nodes", number)
            if number in seen:
                raise InputError(f"node {number} is in a loop or has two parents, which glTF does not allow")
            seen.add(number)
            if "matrix" in node:
                transform = transform @ np.array(node["matrix"], np.float64).reshape(4, 4).T
            elif "rotation" in node:
                transform = transform @ _matrices(node.get("translation"), node["rotation"], node.get("scale"))[0]
            elif "translation" in node or "scale" in node:
                own = np.diag([*node.get("scale", (1, 1, 1)), 1.0])
                own[:3, 3] = node.get("translation", 0)
                transform = transform @ own
            shows = shows and node.get("extensions", {}).get("KHR_node_visibility", {}).get("visible", True)
            yield number, node, transform, shows
            waiting += [(child, transform, shows) for child in reversed(node.get("children", ()))]


def _instancing(node: Json) -> Json:
    arrays = node.get("extensions", {}).get("EXT_mesh_gpu_instancing", {}).get("attributes", {})
    return {name: arrays[name] for name in _INSTANCE_WIDTHS if name in arrays}


def _matrices(translation: ArrayLike | None, rotation: ArrayLike | None, scale: ArrayLike | None) -> np.ndarray:
    """(N, 4, 4) from rows of translations, xyzw quaternions and scales; None is no change."""
    shift, turn, stretch = (
        np.array(default if given is None else given, np.float64).reshape(-1, len(default))
        for given, default in ((translation, [0, 0, 0]), (rotation, [0, 0, 0, 1]), (scale, [1, 1, 1]))
    )
    lengths = np.linalg.norm(turn, axis=1, keepdims=True)
    x, y, z, w = (turn / np.where(lengths > 0, lengths, 1)).T
    swept = np.array([[0 * x, -z, y], [z, 0 * x, -x], [-y, x, 0 * x]]).transpose(2, 0, 1)
    linear = (np.eye(3) + 2 * (w[:, None, None] * swept + swept @ swept)) * stretch[:, None, :]
    matrices = np.zeros((max(len(linear), len(shift)), 4, 4))
    matrices[:, :3, :3], matrices[:, :3, 3], matrices[:, 3, 3] = linear, shift, 1
    return matrices
