"""Groups of shapes that hold copies of other groups. Their size is known, and checked, before any copy is made."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.data import MeshData, require_face_count
from warpvdb._io.meshes.scene import place_parts, require_room_for_scene


class _Member(NamedTuple):
    group: Group
    transforms: np.ndarray  # (N, 4, 4)
    name: str | None


class _Placements(NamedTuple):
    transforms: np.ndarray  # (N, 4, 4), to the world
    parts: np.ndarray  # (N,) the part that each belongs to, or -1


class Group:
    def __init__(self, shape: MeshData | None = None) -> None:
        self.shape = shape if shape and len(shape.faces) else None
        self.members: list[_Member] = []
        self.vertex_count = len(self.shape.vertices) if self.shape else 0
        self.face_count = len(self.shape.faces) if self.shape else 0

    def add(self, member: Group, transforms: np.ndarray | None = None, name: str | None = None) -> None:
        """A copy of a finished group for each (4, 4) transform of column vectors, or one that is not moved.

        With a name, the copies together are one of the file's objects, whatever names there are inside them.
        """
        transforms = np.reshape(np.eye(4) if transforms is None else transforms, (-1, 4, 4))
        if member.face_count and len(transforms):
            self.members.append(_Member(member, transforms, name))
            self.vertex_count += member.vertex_count * len(transforms)
            self.face_count += member.face_count * len(transforms)
            require_face_count(self.face_count)

    def flattened(self, notes: list[str]) -> MeshData:
        require_room_for_scene(self.vertex_count, self.face_count)
        owners = self._owners()
        pending = defaultdict(list, {self: [_Placements(np.eye(4)[None], np.array([-1]))]})
        placed: dict[Group, _Placements] = {}
        names: list[str] = []
        for group in TopologicalSorter(owners).static_order():
            transforms, parts = map(np.concatenate, zip(*pending.pop(group), strict=True))
            placed[group] = _Placements(transforms, parts)
            for member in group.members:
                own = parts.copy()
                if member.name is not None:
                    count = np.count_nonzero(parts < 0)
                    own[parts < 0] = len(names) + np.arange(count)
                    names += [member.name] * count
                below = (transforms[:, None] @ member.transforms).reshape(-1, 4, 4)
                pending[member.group].append(_Placements(below, own.repeat(len(member.transforms))))
        shapes = [(group.shape, placed[group]) for group in owners if group.shape]
        whole = place_parts([(shape, where.transforms) for shape, where in shapes], notes)
        if not shapes:
            return whole
        face_parts = np.concatenate([where.parts.repeat(len(shape.faces)) for shape, where in shapes])
        return replace(whole, appearance=whole.appearance.with_parts(names, face_parts))

    def _owners(self) -> dict[Group, list[Group]]:
        """The groups that hold each group, in the file's order."""
        met: dict[Group, list[Group]] = {}
        waiting: list[tuple[Group, list[Group]]] = [(self, [])]
        while waiting:
            group, owner = waiting.pop()
            if group not in met:
                waiting += [(member.group, [group]) for member in reversed(group.members)]
            met.setdefault(group, []).extend(owner)
        return met


class SharedGroups:
    """Builds each group once, however many copies of it there are."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, Group | None] = {}

    def get(self, key: Hashable, build: Callable[[], Group]) -> Group:
        if key not in self._groups:
            self._groups[key] = None
            self._groups[key] = build()
        if (group := self._groups[key]) is None:
            raise InputError("one of its parts holds a copy of itself")
        return group
