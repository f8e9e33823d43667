"""The default scene of a .gltf or .glb file, as one mesh."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np

from warpvdb._errors import Error, InputError
from warpvdb._io.meshes.data import MeshData, left_out
from warpvdb._io.meshes.frames import GLTF
from warpvdb._io.meshes.gltf.buffers import DRACO, MESHOPT, Document, Json
from warpvdb._io.meshes.gltf.materials import Materials
from warpvdb._io.meshes.gltf.nodes import Nodes
from warpvdb._io.meshes.gltf.primitives import FAN, POINTS, STRIP, TRIANGLES, declared_size, read_primitive
from warpvdb._io.meshes.materials import Material
from warpvdb._io.meshes.scene import join, place_parts, require_room_for_scene
from warpvdb._io.meshes.side_files import SideFiles
from warpvdb._io.meshes.stated import structure_notes

_DAMAGE = (AttributeError, LookupError, OverflowError, TypeError, ValueError)
_KNOWN_EXTENSIONS = {
    DRACO,
    *MESHOPT,
    "EXT_mesh_gpu_instancing",
    "EXT_texture_webp",
    "KHR_lights_punctual",
    "KHR_materials_emissive_strength",
    "KHR_materials_pbrSpecularGlossiness",
    "KHR_materials_unlit",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_transform",
}


def read(content: bytes, side: SideFiles) -> MeshData:
    try:
        return _Scene(Document(content, side), side).read()
    except Error:
        raise
    except _DAMAGE as error:
        raise InputError(f"it is not valid glTF ({type(error).__name__}: {error})") from None


class _Scene:
    def __init__(self, document: Document, side: SideFiles) -> None:
        self._document, self._side = document, side
        self._nodes, self._materials = Nodes(document), Materials(document, side)
        self._skipped = Counter[str]()
        self._unknown = [name for name in document.tree.get("extensionsRequired", ()) if name not in _KNOWN_EXTENSIONS]
        self._primitives = cache(self._primitives_with_triangles)

    def read(self) -> MeshData:
        tree, nodes = self._document.tree, [each for each in self._nodes.of_scene() if "mesh" in each[0]]
        shown = [(node, transform) for node, transform, shows in nodes if shows]
        self._require_room([node for node, _ in shown])
        placed, names, face_counts, shape = [], [], [], cache(self._shape)
        for node, transform in shown:
            entry = self._document.item("meshes", node["mesh"])
            weights = tuple(node.get("weights") or entry.get("weights", ()))
            # The joints place a skinned mesh, and its own node has no say.
            posed, rigid = shape(node["mesh"], weights, node.get("skin"))
            own = [(posed, np.eye(4)[None])] if posed else []
            own += [(rigid, transform @ self._nodes.instances(node))] if rigid else []
            placed += own
            names.append(str(node.get("name") or entry.get("name") or ""))
            face_counts.append(sum(len(part.faces) * len(transforms) for part, transforms in own))

        self._skipped["hidden node"] = len(nodes) - len(shown)
        self._skipped["unplaced mesh definition"] = len(tree.get("meshes", ())) - len(
            {each[0]["mesh"] for each in nodes}
        )
        self._skipped["other scene"] = max(len(tree.get("scenes", ())) - 1, 0)
        notes = [note for noun, count in self._skipped.items() for note in left_out(count, noun)]
        notes += structure_notes(
            hierarchy=any(node.get("children") for node in tree.get("nodes", ())),
            rig=bool(tree.get("skins")),
            morphs=any("targets" in each for node, _ in shown for each in self._primitives(node["mesh"])),
            animation=bool(tree.get("animations")),
        )
        if "KHR_materials_variants" in tree.get("extensions", ()):
            self._side.lost_channels.add("variants")
        notes += [f"It requires the extension {str(name)[:60]!r}, which was left out." for name in self._unknown]
        mesh = place_parts(placed, notes)
        look = mesh.appearance.with_parts(names, np.arange(len(names)).repeat(face_counts))
        return replace(mesh, appearance=look, frame=GLTF)

    def _require_room(self, nodes: list[Json]) -> None:
        copies, vertices, faces = Counter[int](), 0, 0
        for node in nodes:
            copies[node["mesh"]] += self._nodes.instance_count(node)
        for number, count in copies.items():
            for primitive in self._primitives(number):
                size = declared_size(self._document, primitive)
                vertices, faces = vertices + count * size[0], faces + count * size[1]
        require_room_for_scene(vertices, faces)
        self._users = Counter(each["attributes"]["POSITION"] for number in copies for each in self._primitives(number))

    def _primitives_with_triangles(self, number: int) -> list[Json]:
        found = []
        for primitive in self._document.item("meshes", number)["primitives"]:
            mode, position = primitive.get("mode", TRIANGLES), primitive.get("attributes", {}).get("POSITION")
            self._require_known_storage(primitive, position)
            if mode not in (TRIANGLES, STRIP, FAN):
                self._skipped["group of points" if mode == POINTS else "group of lines"] += 1
            elif position is None:
                self._skipped["positionless primitive"] += 1
            else:
                found.append(primitive)
        return found

    def _require_known_storage(self, primitive: Json, position: int | None) -> None:
        """Refuse a primitive whose vertices are kept by a required extension that we do not know."""
        if not self._unknown:
            return
        accessor = {} if position is None else self._document.item("accessors", position)
        holders = [accessor, primitive]
        if "bufferView" in accessor:
            view = self._document.item("bufferViews", accessor["bufferView"])
            holders = [accessor, view, self._document.item("buffers", view["buffer"])]
        elif DRACO in primitive.get("extensions", ()):
            return
        for name in self._unknown:
            if any(name in holder.get("extensions", ()) for holder in holders):
                raise InputError(f"its geometry is stored with the extension {name[:60]!r}; export it without that")

    def _shape(self, number: int, weights: tuple[float, ...], skin: int | None) -> tuple[MeshData | None, ...]:
        """A mesh's primitives that the skin has posed, and the others, each as one part."""
        joints = None if skin is None else self._nodes.joint_matrices(skin)
        posed, rigid = list[MeshData](), list[MeshData]()
        for primitive in self._primitives(number):
            names = primitive["attributes"]
            own = joints if "JOINTS_0" in names else None
            arguments = self._material(primitive), list(weights), own, self._users[names["POSITION"]] > 1
            (rigid if own is None else posed).append(read_primitive(self._document, primitive, *arguments))
        return tuple(join(parts, []) if parts else None for parts in (posed, rigid))

    def _material(self, primitive: Json) -> Material | None:
        try:
            return self._materials.material(primitive["material"]) if "material" in primitive else None
        except (InputError, *_DAMAGE) as error:
            self._side.leave_out("material", str(primitive["material"]), f"it is damaged ({error})")
            return None
