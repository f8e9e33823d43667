"""A COLLADA scene as one mesh, in the pose in which it was saved."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import groupby
from xml.etree.ElementTree import Element

import numpy as np
from collada.common import DaeError
from collada.controller import Skin
from collada.geometry import Geometry
from collada.polygons import Polygons as PolygonSet
from collada.polylist import Polylist
from collada.source import FloatSource, Source
from collada.triangleset import TriangleSet

from warpvdb._errors import Error, InputError, LimitError
from warpvdb._io.meshes.collada.document import Document, numbers
from warpvdb._io.meshes.collada.effects import read_material
from warpvdb._io.meshes.colors import with_alpha
from warpvdb._io.meshes.corners import Polygons, make_part, table
from warpvdb._io.meshes.data import CornerValues, MeshData, left_out
from warpvdb._io.meshes.instances import Group, SharedGroups
from warpvdb._io.meshes.materials import Material
from warpvdb._io.meshes.native import one_line
from warpvdb._io.meshes.polygons import cut_around_holes
from warpvdb._io.meshes.side_files import SideFiles
from warpvdb._io.meshes.stated import structure_notes, with_stated_frame

_LOADERS = {
    "triangles": TriangleSet,
    "tristrips": TriangleSet,
    "trifans": TriangleSet,
    "polylist": Polylist,
    "polygons": PolygonSet,
}
_SHAPES = ("instance_geometry", "instance_controller")
# pycollada lets these through when an element lacks something.
_FAULTS = (DaeError, ValueError, LookupError, AttributeError, TypeError, ArithmeticError)


def read(content: bytes, side: SideFiles) -> MeshData:
    try:
        with np.errstate(all="ignore"):
            return _Scene(Document(content, side)).flattened()
    except Error:
        raise
    except RecursionError:
        raise LimitError("its parts are nested too deeply") from None
    except _FAULTS as error:
        raise InputError(f"it is damaged: {one_line(error)}") from None


class _Scene:
    def __init__(self, document: Document) -> None:
        self.document, self.notes, self.groups = document, document.notes, SharedGroups()
        self.skipped: Counter[str] = Counter()
        self.materials: dict[tuple[Element, tuple[tuple[str, int], ...]], Material | None] = {}
        self.sources: dict[Element, dict[str, Source]] = {}

    def flattened(self) -> MeshData:
        root, whole = self.document.root, Group()
        chosen = root.find("scene/instance_visual_scene")
        scene = None if chosen is None else self.document.find("visual_scene", chosen.get("url"))
        if scene is not None or (scene := root.find("library_visual_scenes/visual_scene")) is not None:
            whole = self._node(scene)
        else:
            for geometry in root.iterfind("library_geometries/geometry"):
                whole.add(self._geometry(geometry, Element("none")), name=_name(geometry))
        self.notes += [note for noun, count in self.skipped.items() for note in left_out(count, noun)]
        self.notes += structure_notes(
            hierarchy=any(root.find(path) is not None for path in (".//node/node", ".//node/instance_node")),
            rig=root.find("library_controllers/controller/skin") is not None,
            morphs=root.find("library_controllers/controller/morph") is not None,
            animation=root.find("library_animations//channel") is not None,
        )
        unit = root.find("asset/unit")
        metres = 1.0 if unit is None else float(unit.get("meter", "1").replace(",", "."))
        axis = root.findtext("asset/up_axis", "").strip().lower()[:1] or "y"
        return with_stated_frame(whole.flattened(list(dict.fromkeys(self.notes))), metres, axis)

    def _node(self, node: Element) -> Group:
        """The node and all below it, in its parent's space."""
        return self.groups.get(node, lambda: self._build(node))

    def _build(self, node: Element) -> Group:
        group, matrix = Group(), _transform(node)
        if node.findtext("extra/technique/visibility", "").strip() in ("0", "false"):
            self.skipped["hidden node"] += 1
            return group
        for is_shape, children in groupby(node, lambda child: child.tag in _SHAPES):
            if is_shape:
                shapes, name = self._shapes(node, list(children))
                group.add(shapes, matrix, name)
                continue
            for child in children:
                if child.tag == "node":
                    group.add(self._node(child), matrix)
                elif child.tag == "instance_node":
                    group.add(self._node(self.document.shape("node", child.get("url"))), matrix)
        return group

    def _shapes(self, node: Element, uses: list[Element]) -> tuple[Group, str]:
        """A node's geometries as one part, and its name."""
        group = Group()
        for use in uses:
            target = self.document.shape(use.tag.removeprefix("instance_"), use.get("url"))
            group.add(self._geometry(target, use) if target.tag == "geometry" else self._posed(target, use, node))
        return group, _name(node) or _name(target)

    def _geometry(
        self, geometry: Element, use: Element, move: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> Group:
        bindings = {each.get("symbol"): each for each in use.iter("instance_material")}
        looks = tuple((symbol, *(tuple(part.items()) for part in each.iter())) for symbol, each in bindings.items())
        return self.groups.get((geometry, looks, move), lambda: self._parts(geometry, bindings, move))

    def _parts(
        self, geometry: Element, bindings: dict[str | None, Element], move: Callable[[np.ndarray], np.ndarray] | None
    ) -> Group:
        group = Group()
        if (mesh := geometry.find("mesh")) is None:
            self.skipped["spline or other geometry"] += 1
            return group
        if mesh not in self.sources:
            self.sources[mesh] = self.document.sources(mesh)
        for element in mesh:
            if element.tag in ("lines", "linestrips"):
                self.skipped["set of lines"] += 1
            elif element.tag in _LOADERS:
                if any((each.text or "").strip() for each in element.iter("p")):
                    group.add(Group(self._part(mesh, element, bindings.get(element.get("material")), move)))
        return group

    def _part(
        self, mesh: Element, element: Element, binding: Element | None, move: Callable[[np.ndarray], np.ndarray] | None
    ) -> MeshData:
        inputs: dict[str, list[tuple[int, np.ndarray, str]]] = {}
        for each in element.iterfind("input"):
            for one in mesh.iterfind("vertices/input") if each.get("semantic") == "VERTEX" else [each]:
                if (source := self.sources[mesh].get(one.attrib["source"].removeprefix("#"))) is not None:
                    entry = int(each.attrib["offset"]), source.data, one.get("set", "0")
                    inputs.setdefault(one.attrib["semantic"], []).append(entry)
        if "POSITION" not in inputs:
            raise InputError("one of its meshes has no positions")
        offset, positions, _ = inputs["POSITION"][0]
        if positions.shape[1] < 3:
            raise InputError("one of its meshes has positions with fewer than three coordinates")
        sizes, index = self._index(element)
        if holed := [_cut_holed(each, positions, offset, index.shape[1]) for each in element.iterfind("ph")]:
            index = np.concatenate([index, *holed])
            sizes = np.concatenate([sizes, np.full(sum(map(len, holed)) // 3, 3)])
        # A mesh's primitives share its positions, and each takes those that it uses.
        if index[:, offset].min() < 0 or index[:, offset].max() >= len(positions):
            raise InputError(f"one of its meshes uses a vertex that is out of range: it has {len(positions):,}")
        used, corners = np.unique(index[:, offset], return_inverse=True)
        polygons = Polygons((move(positions[:, :3]) if move else positions)[used, :3], sizes, corners)
        self.skipped["one- or two-cornered face"] += int((sizes < 3).sum())

        def tables(semantic: str, least: int, most: int, what: str) -> list[CornerValues | None]:
            return [
                table(values[:, :most], index[polygons.places, offset].clip(0), what, self.notes)  # -1 stands for none
                for offset, values, _ in inputs.get(semantic, ())
                if values.shape[1] >= least
            ]

        normals, colors = (*tables("NORMAL", 3, 3, "normals"), None)[0], (*tables("COLOR", 3, 4, "colours"), None)[0]
        return make_part(
            polygons.vertices,
            polygons.faces,
            tables("TEXCOORD", 2, 2, "texture coordinates"),
            None if move else normals,
            colors and CornerValues(with_alpha(colors.values), colors.rows),
            [self._material(element, binding, [number for _, _, number in inputs.get("TEXCOORD", ())])],
        )

    def _index(self, element: Element) -> tuple[np.ndarray, np.ndarray]:
        """A primitive's polygon sizes, and for each corner a row of each input."""
        # pycollada is shown one input that any row fits, since it refuses sources that it does not expect.
        last = max(int(each.attrib["offset"]) for each in element.iterfind("input"))
        shown = Element(element.tag)
        shown.append(Element("input", semantic="VERTEX", source="#any", offset=str(last)))
        shown.extend(each for each in element if each.tag in ("p", "vcount") and (each.text or "").strip())
        if len(shown) == 1:  # all its polygons have holes
            return np.zeros(0, np.int64), np.zeros((0, last + 1), np.int64)
        if element.tag == "triangles" and len(shown) > 2:
            shown.tag = "polygons"  # some exporters write each triangle on its own
        anything = FloatSource("any", np.zeros(3), ("X", "Y", "Z"), shown)
        anything.data = np.broadcast_to(anything.data, (2**31, 3))
        loaded = _LOADERS[shown.tag].load(self.document.loader, {"any": anything}, shown)
        index = loaded.index.reshape(-1, last + 1)
        return loaded.vcounts if isinstance(loaded, Polylist) else np.full(len(index) // 3, 3), index

    def _material(self, element: Element, binding: Element | None, set_numbers: list[str]) -> Material | None:
        if binding is None:
            source, bound = self.document.find("material", element.get("material")), []
        else:
            source, bound = (
                self.document.target("material", binding.get("target")),
                binding.findall("bind_vertex_input"),
            )
        if source is None:
            return None
        sets = {
            each.get("semantic", ""): set_numbers.index(each.attrib["input_set"])
            for each in bound
            if each.get("input_set") in set_numbers[1:]
        }
        if (key := (source, tuple(sets.items()))) not in self.materials:
            self.materials[key] = read_material(self.document, source, sets)
        return self.materials[key]

    def _posed(self, controller: Element, use: Element, node: Element) -> Group:
        skin, base = controller.find("skin"), controller
        for _ in range(2):  # a skin may be of a morph, and a morph is read as its base
            if (step := base.find("*[@source]")) is not None and base.tag == "controller":
                found = self.document.find("geometry", step.get("source"))
                base = self.document.shape("controller", step.get("source")) if found is None else found
        if skin is None:
            return self._geometry(base, use)
        bind_shape = np.reshape(numbers(skin.find("bind_shape_matrix")).tolist() or np.eye(4), (4, 4))
        try:
            matrices = np.linalg.inv(self._to_world(node)) @ self._skinning(controller, skin, use) @ bind_shape
        except _FAULTS:
            self.document.side.leave_out("pose of", controller.get("id", ""), "its skin or its joints are incomplete")
            matrices = bind_shape[None]

        def move(points: np.ndarray) -> np.ndarray:
            each = matrices if len(matrices) == len(points) else bind_shape[None]
            return (each[:, :3, :3] @ points[..., None])[..., 0] + each[:, :3, 3]

        return self._geometry(base, use, move)

    def _skinning(self, controller: Element, element: Element, use: Element) -> np.ndarray:
        """(V, 4, 4): what the joints do to each vertex."""
        loader, name = self.document.loader, element.attrib["source"][1:]
        loader.geometries = [Geometry(loader, name, name, {}, xmlnode=element)]
        skin = Skin.load(loader, self.document.sources(element), element, controller)
        named = [self.document.find("node", each.text) for each in use.iterfind("skeleton")]
        roots = [each for each in named if each is not None] + self.document.root.findall("library_visual_scenes")
        # A joint goes by its sid below the skeleton's roots. Failing that, it is looked for more widely.
        joints = {
            each.get(key): each for key in ("name", "id", "sid") for at in roots[::-1] for each in at.iter("node")
        }
        names = skin.weight_joints.data.ravel().tolist()
        poses = [self._to_world(joints[name]) @ skin.joint_matrices[name] for name in names]
        influences = np.concatenate(skin.index)
        weights = skin.weights.data[influences[:, skin.offsets[1]], 0]
        matrices = np.zeros((len(skin.index), 4, 4))
        weighted = np.array([*poses, np.eye(4)])[influences[:, skin.offsets[0]]] * weights[:, None, None]
        np.add.at(matrices, np.repeat(np.arange(len(matrices)), skin.vcounts), weighted)
        matrices[matrices[:, 3, 3] == 0] = np.eye(4)
        return matrices / matrices[:, 3:, 3:]

    def _to_world(self, node: Element) -> np.ndarray:
        return self._to_world(self._parents[node]) @ _transform(node) if node.tag == "node" else np.eye(4)

    @cached_property
    def _parents(self) -> dict[Element, Element]:
        return {child: parent for parent in self.document.root.iter() for child in parent.iterfind("node")}


def _name(element: Element) -> str:
    return element.get("name") or element.get("id", "")


def _cut_holed(polygon: Element, positions: np.ndarray, offset: int, inputs: int) -> np.ndarray:
    """A polygon with holes as triangles: for each of their corners, a row of each input."""
    rings = [numbers(each).astype(np.int64).reshape(-1, inputs) for tag in "ph" for each in polygon.iterfind(tag)]
    index = np.concatenate(rings)
    return index[cut_around_holes(positions[index[:, offset], :3], [len(ring) for ring in rings]).ravel()]


def _transform(node: Element) -> np.ndarray:
    matrix = np.eye(4)
    for element in node:
        if element.tag not in ("matrix", "translate", "scale", "rotate", "lookat"):
            continue
        step, values = np.eye(4), numbers(element)
        if element.tag == "matrix":
            step = values.reshape(4, 4)
        elif element.tag == "translate":
            step[:3, 3] = values
        elif element.tag == "scale":
            step[:3, :3] *= values
        elif element.tag == "lookat":
            eye, interest, up = values.reshape(3, 3)
            side = np.cross(up, eye - interest)
            axes = np.array([side, np.cross(eye - interest, side), eye - interest])
            step[:3] = np.vstack([axes / np.linalg.norm(axes, axis=1, keepdims=True), eye]).T
        elif values[:3].any():
            turn, angle = np.cross(np.eye(3), values[:3] / np.linalg.norm(values[:3])), np.radians(values[3])
            step[:3, :3] += np.sin(angle) * turn + (1 - np.cos(angle)) * turn @ turn
        matrix = matrix @ step
    return matrix
