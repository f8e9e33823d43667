"""A 3MF file's build as one mesh. Each mesh object that it places is a part."""

from collections import Counter
from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element

import numpy as np

from warpvdb._errors import InputError, LimitError
from warpvdb._io.meshes.data import MeshData, NegativeParts, left_out
from warpvdb._io.meshes.frames import THREE_MF
from warpvdb._io.meshes.instances import Group
from warpvdb._io.meshes.parts import with_faces
from warpvdb._io.meshes.scene import join, require_room_for_scene, require_rows
from warpvdb._io.meshes.side_files import SideFiles, broken_reference
from warpvdb._io.meshes.stated import structure_notes, with_stated_frame
from warpvdb._io.meshes.three_mf.package import Model, Package, whole_number
from warpvdb._io.meshes.three_mf.properties import Properties
from warpvdb._io.meshes.three_mf.slicers import Piece, Role, Settings, read_settings
from warpvdb._limits import MAX_3MF_COMPONENTS

_METRES = {"micron": 1e-6, "millimeter": 1e-3, "centimeter": 1e-2, "inch": 0.0254, "foot": 0.3048, "meter": 1.0}
# Bambu Studio gives its modifiers the type "other".
_ROLES = {"other": Role.MODIFIER, "support": Role.SUPPORT, "solidsupport": Role.SUPPORT}


def read(content: bytes, side: SideFiles) -> MeshData:
    try:
        return _Build(Package(content), side).read()
    except RecursionError:
        raise LimitError("its parts are nested too deeply") from None


@dataclass
class _Object:
    role: Role  # by its own type. A slicer's settings have the last word
    solid: Group = field(default_factory=Group)
    negative: Group = field(default_factory=Group)
    name: str = ""
    mesh_count: int = 0  # with those of its components

    def place_in(self, owner: "_Object", matrix: np.ndarray, role: Role, name: str = "") -> None:
        """An object of one mesh is one part, under the outermost name that it has."""
        part_name = (name or self.name) if self.mesh_count == 1 else None
        if role == Role.NEGATIVE:
            owner.negative.add(self.solid, matrix, part_name)
            return
        owner.solid.add(self.solid, matrix, part_name)
        owner.negative.add(self.negative, matrix)
        owner.mesh_count += self.mesh_count
        if owner.mesh_count > MAX_3MF_COMPONENTS:
            raise LimitError(f"it places more than {MAX_3MF_COMPONENTS:,} components, which is the limit")


class _Build:
    def __init__(self, package: Package, side: SideFiles) -> None:
        self._package = package
        self._root = package.root_model()
        self._settings = read_settings(package)
        self._properties = Properties(package, side)
        self._objects: dict[Element, _Object | None] = {}
        self._skipped: Counter[str] = Counter()
        self._has_hierarchy = False

    def read(self) -> MeshData:
        plain, with_negatives = _Object(Role.SOLID), list[_Object]()
        for item in self._root.root.iterfind("build/item"):
            source = self._object(self._root, item)
            if source.role != Role.SOLID:
                self._skipped[source.role.value] += 1
            elif source.negative.face_count:  # they cut this item alone, so it is kept apart
                with_negatives.append(_Object(Role.SOLID))
                source.place_in(with_negatives[-1], _matrix(item), Role.SOLID)
            else:
                source.place_in(plain, _matrix(item), Role.SOLID)
        notes = [note for noun, count in self._skipped.items() for note in left_out(count, noun)]
        mesh = _joined(plain, with_negatives, notes + structure_notes(hierarchy=self._has_hierarchy))
        if (unit := self._root.root.get("unit", "millimeter").lower()) not in _METRES:
            raise InputError(f"its unit, {unit[:40]!r}, is not one of 3MF's: {', '.join(_METRES)}")
        return with_stated_frame(mesh, _METRES[unit], "z", loads_in=THREE_MF.unit)

    def _object(self, model: Model, reference: Element) -> _Object:
        """That which a build item or a component names. Each is built once."""
        path, number = reference.get("path") or model.name, whole_number(reference.get("objectid"))
        if (home := self._package.model(path)) is None:
            raise broken_reference(path, "it is not in the package")
        if (source := home.objects.get(number)) is None:
            raise broken_reference(f"object {reference.get('objectid')}", f"it is not in {home.name[-80:]!r}")
        if source not in self._objects:
            self._objects[source] = None
            is_described = home is self._root or reference.tag == "item"
            settings = self._settings.get(number, Settings()) if is_described else Settings()
            self._objects[source] = self._build(home, source, settings)
        if (built := self._objects[source]) is None:
            raise InputError("one of its parts holds a copy of itself")
        return built

    def _build(self, model: Model, source: Element, settings: Settings) -> _Object:
        built = _Object(_ROLES.get(source.get("type", ""), Role.SOLID), name=settings.name or source.get("name", ""))
        if (mesh := source.find("mesh")) is not None:
            require_rows(model.meshes[mesh].faces, len(model.meshes[mesh].vertices))
            self._skipped["lattice beam"] += len(mesh.findall("beamlattice/beams/beam"))
            self._add_faces(built, self._properties.dressed(model, source, model.meshes[mesh]), settings.pieces)
        elif components := source.findall("components/component"):
            self._add_components(built, model, components, settings.pieces)
        else:
            self._skipped["level set or other shape"] += any(
                each.tag != "metadatagroup" and len(each.attrib) for each in source
            )
        return built

    def _add_faces(self, owner: _Object, mesh: MeshData, pieces: tuple[Piece, ...]) -> None:
        proper = (mesh.faces != np.roll(mesh.faces, 1, axis=1)).all(axis=1)
        self._skipped["one- or two-cornered face"] += int((~proper).sum())
        kept = proper.copy()
        for piece in pieces:
            if piece.faces and piece.role != Role.SOLID:
                kept[piece.faces] = False
                if piece.role == Role.NEGATIVE:
                    rows = np.arange(len(kept))[piece.faces]
                    owner.negative.add(Group(with_faces(mesh, rows[proper[rows]])), name=piece.name)
                else:
                    self._skipped[piece.role.value] += 1
        owner.solid = Group(mesh if kept.all() else with_faces(mesh, kept))
        owner.mesh_count = int(kept.any())

    def _add_components(
        self, owner: _Object, model: Model, components: list[Element], pieces: tuple[Piece, ...]
    ) -> None:
        # Pieces that share a mesh share its id, so each id's pieces are taken in turn.
        waiting: dict[int, list[Piece]] = {}
        for each in reversed(pieces):
            waiting.setdefault(each.component, []).append(each)
        names = []
        for component in components:
            member = self._object(model, component)
            described = waiting.get(whole_number(component.get("objectid")))
            piece = described.pop() if described else Piece(member.role, "", -1, None)
            if piece.role in (Role.SOLID, Role.NEGATIVE):
                member.place_in(owner, _matrix(component), piece.role, piece.name)
                names += [piece.name or member.name] * (piece.role == Role.SOLID and member.mesh_count > 0)
            else:
                self._skipped[piece.role.value] += 1
        self._has_hierarchy |= owner.mesh_count > 1
        owner.name = owner.name or (names[0] if names else "")


def _joined(plain: _Object, with_negatives: list[_Object], notes: list[str]) -> MeshData:
    if not with_negatives:
        return plain.solid.flattened(notes)
    groups = [group for each in (plain, *with_negatives) for group in (each.solid, each.negative)]
    require_room_for_scene(sum(each.vertex_count for each in groups), sum(each.face_count for each in groups))
    meshes, negatives, start = [], [], 0
    for each in (plain, *with_negatives):
        if each.solid.face_count:
            mesh = each.solid.flattened([])
            if not mesh.appearance.part_names:  # negative parts need a part to belong to, even one without a name
                look = replace(mesh.appearance, part_names=("",), face_parts=np.zeros(len(mesh.faces), np.int32))
                mesh = replace(mesh, appearance=look)
            parts = range(start, start + len(mesh.appearance.part_names))
            negatives += [NegativeParts(each.negative.flattened([]), parts)] if each.negative.face_count else []
            meshes.append(mesh)
            start = parts.stop
    return replace(join(meshes, notes), negative_parts=tuple(negatives))


def _matrix(reference: Element) -> np.ndarray:
    matrix = np.eye(4)
    if text := reference.get("transform", "").strip():
        try:
            matrix[:3] = np.array(text.split(), np.float32).reshape(4, 3).T
        except ValueError:
            raise InputError(f"the transform {text[:80]!r} is not twelve numbers") from None
    return matrix
