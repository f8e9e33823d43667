"""Groups of parts that hold copies of other groups. Their size is known, and checked, before any copy is made."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from graphlib import TopologicalSorter

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.data import MeshData, require_face_count
from warpvdb._io.meshes.scene import place_parts, require_room_for_scene


class Group:
    def __init__(self, part: MeshData | None = None) -> None:
        self.part = part if part and len(part.faces) else None
        self.members: list[tuple[Group, np.ndarray]] = []
        self.vertex_count = len(self.part.vertices) if self.part else 0
        self.face_count = len(self.part.faces) if self.part else 0

    def add(self, member: Group, transforms: np.ndarray | None = None) -> None:
        """A copy of a finished group for each (4, 4) transform of column vectors, or one that is not moved."""
        transforms = np.reshape(np.eye(4) if transforms is None else transforms, (-1, 4, 4))
        if member.face_count and len(transforms):
            self.members.append((member, transforms))
            self.vertex_count += member.vertex_count * len(transforms)
            self.face_count += member.face_count * len(transforms)
            require_face_count(self.face_count)

    def flattened(self, scale: float, notes: list[str]) -> MeshData:
        require_room_for_scene(self.vertex_count, self.face_count)
        # Parts are joined in the order in which they are met here, which is the file's.
        owners: dict[Group, list[Group]] = defaultdict(list)
        met: dict[Group, None] = {}
        waiting = [self]
        while waiting:
            if (group := waiting.pop()) not in met:
                met[group] = None
                for member, _ in reversed(group.members):
                    owners[member].append(group)
                    waiting.append(member)

        pending = defaultdict(list, {self: [np.diag([scale, scale, scale, 1.0])[None]]})
        parts = {}
        for group in TopologicalSorter({self: [], **owners}).static_order():
            placements = np.concatenate(pending.pop(group))
            if group.part:
                parts[group] = group.part, placements
            for member, transforms in group.members:
                pending[member].append((placements[:, None] @ transforms).reshape(-1, 4, 4))
        return place_parts([parts[group] for group in met if group in parts], notes)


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


def unit_note(scale: float, unit: str) -> str:
    if scale == 1:
        return f"Coordinates are in {unit}, the file's unit."
    return f"Coordinates were converted to {unit}: the file's unit is {scale:.6g} {unit}."


def metres_per_unit(stated: float, notes: list[str]) -> float:
    """The scale for a unit that a file states, with its note."""
    if not 0 < stated < np.inf:
        notes.append(f"The file's unit, {stated:.6g} metres, was ignored.")
        return 1.0
    notes.append(unit_note(stated, "metres"))
    return stated
