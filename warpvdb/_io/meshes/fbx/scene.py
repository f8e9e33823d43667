"""An FBX scene as one mesh, in the pose in which it was saved. Run it with `native.read_apart`."""

import ctypes
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np
import ufbx

from warpvdb._errors import InputError
from warpvdb._io.meshes.colors import to_linear, with_alpha
from warpvdb._io.meshes.corners import Polygons, as_opacity, make_part, table
from warpvdb._io.meshes.data import CornerValues, MeshData, left_out
from warpvdb._io.meshes.instances import Group
from warpvdb._io.meshes.materials import Material, Texture
from warpvdb._io.meshes.native import bounded_memory, one_line
from warpvdb._io.meshes.side_files import SideFiles
from warpvdb._io.meshes.stated import structure_notes, with_stated_frame

Item = TypeVar("Item")

_FIRST_WITH_FLAGS = 6100  # the version from which every property has flags before its value
_AXES = ("x", "-x", "y", "-y", "z", "-z", "unknown")  # as ufbx numbers them
_LOST_MAPS = {
    "ambient_occlusion": "occlusion",
    "specular_color": "specular map",
    "specular_factor": "specular map",
    "glossiness": "glossiness map",
    "displacement_map": "displacement",
    "transmission_factor": "transmission",
    "coat_factor": "clearcoat",
    "sheen_color": "sheen",
}
_LOST_CLASSIC_MAPS = {"bump": "bump map", "ambient_color": "ambient map", "reflection_color": "reflection map"}


def _held(elements: Iterable[Item]) -> list[Item]:
    """For every list of elements: ufbx 0.0.5 hands them out without counting the reference, and then crashes."""
    items = list(elements)
    for each in items:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))
    return items


def read(content: bytes, side: SideFiles) -> MeshData:
    scene = _load(content, keep_text=False)
    if scene.metadata.version < _FIRST_WITH_FLAGS:
        scene = _load(content, keep_text=True)
    return _Scene(scene, side).flattened()


def _load(content: bytes, *, keep_text: bool) -> ufbx.Scene:
    try:
        with bounded_memory(len(content)):
            scene = ufbx.load_memory(
                content,
                file_format=ufbx.FileFormat.FBX,
                evaluate_skinning=True,
                ignore_animation=True,
                retain_dom=keep_text,
                use_blender_pbr_material=True,
            )
    except ufbx.UfbxError as error:
        raise InputError(f"it is not an FBX file, or is damaged or cut short ({one_line(error)})") from None
    _held([scene, *scene.elements])  # freeing any of them is not safe either
    return scene


class _Scene:
    def __init__(self, scene: ufbx.Scene, side: SideFiles) -> None:
        self.scene, self.side = scene, side
        self.notes: list[str] = []
        self.skipped: Counter[str] = Counter()
        self.materials: dict[tuple[int, tuple[str, ...]], Material] = {}
        self.images: dict[str, Texture | None] = {}

    def flattened(self) -> MeshData:
        if any(each.type == ufbx.WarningType.INDEX_CLAMPED for each in self.scene.metadata.warnings):
            self.notes.append("Some of the file's indices are out of range; the nearest valid ones were used.")
        whole, parts = Group(), {}
        visible = self._visible()
        for node, mesh in visible:
            key = mesh.typed_id, *(each.typed_id for each in _held(node.materials))
            if key not in parts:
                parts[key] = Group(self._part(mesh, node))
            whole.add(parts[key], _matrix(node.geometry_to_world) if mesh.skinned_is_local else None, node.name)
        self.skipped["NURBS surface"] = len(self.scene.nurbs_surfaces)
        self.skipped["curve"] = len(self.scene.line_curves) + len(self.scene.nurbs_curves)
        self.notes += [note for noun, count in self.skipped.items() for note in left_out(count, noun)]
        self.notes += structure_notes(
            hierarchy=any(node.node_depth > 1 for node, _ in visible),
            rig=len(self.scene.skin_deformers) > 0,
            morphs=len(self.scene.blend_deformers) > 0,
            animation=len(self.scene.anim_curves) > 0,
        )
        settings = self.scene.settings
        flat = whole.flattened(list(dict.fromkeys(self.notes)))
        return with_stated_frame(flat, settings.unit_meters, _AXES[int(settings.axes.up)])

    def _visible(self) -> list[tuple[ufbx.Node, ufbx.Mesh]]:
        in_hidden_layers = {
            node.typed_id for each in _held(self.scene.display_layers) if not each.visible for node in _held(each.nodes)
        }
        found, waiting = [], [(self.scene.root_node, "")]
        while waiting:
            node, reason = waiting.pop()
            if not reason and (_is_hidden(node) or node.typed_id in in_hidden_layers):
                reason = "hidden part"
            if node.mesh and reason:
                self.skipped[reason] += 1
            elif node.mesh and node.mesh.num_faces:
                found.append((node, node.mesh))
            has_levels = node.attrib_type == ufbx.ElementType.LOD_GROUP
            children = [
                (child, reason or ("coarser level of detail" if has_levels and k else ""))
                for k, child in enumerate(_held(node.children))
            ]
            waiting += reversed(children)
        return found

    def _part(self, mesh: ufbx.Mesh, node: ufbx.Node) -> MeshData:
        sizes = np.array(mesh.faces)[:, 1].astype(np.int64)
        position = mesh.skinned_position
        polygons = Polygons(np.array(position.values), sizes, _integers(position.indices))
        self.skipped["one- or two-cornered face"] += int((sizes < 3).sum())

        def values(of: ufbx.VertexVec2 | ufbx.VertexVec3 | ufbx.VertexVec4, what: str) -> CornerValues | None:
            if not of.exists or not len(of.values):
                return None
            # A corner that has no value has the index -1, where ufbx keeps zeros.
            rows = _integers(of.indices)[polygons.places].astype(np.int32) + 1
            return table(np.pad(np.array(of.values), ((1, 0), (0, 0))), rows, what, self.notes)

        colors = values(mesh.vertex_color, "colours")
        set_names = tuple(each.name for each in mesh.uv_sets)
        return make_part(
            polygons.vertices,
            polygons.faces,
            [values(each.vertex_uv, "texture coordinates") for each in mesh.uv_sets],
            values(mesh.skinned_normal, "normals") if mesh.vertex_normal.exists else None,
            colors and CornerValues(with_alpha(colors.values), colors.rows),
            [self._material(each, set_names) for each in _held(node.materials)],
            _integers(mesh.face_material)[polygons.owners] if len(mesh.face_material) else None,
        )

    def _material(self, source: ufbx.Material, set_names: tuple[str, ...]) -> Material:
        key = source.typed_id, set_names if len(set_names) > 1 else ()
        if key in self.materials:
            return self.materials[key]
        pbr = source.pbr
        base, metallic, rough, glow, normal, opacity = (
            self._texture(each, set_names)
            for each in (pbr.base_color, pbr.metalness, pbr.roughness, pbr.emission_color, pbr.normal_map, pbr.opacity)
        )
        for holder, lost in ((pbr, _LOST_MAPS), (source.fbx, _LOST_CLASSIC_MAPS)):
            self.side.lost_channels |= {channel for name, channel in lost.items() if getattr(holder, name).texture}
        opacity = opacity or self._texture(source.fbx.transparency_color, set_names)
        # A texture takes the place of its value. Blender and physical materials store linear light, and others sRGB.
        by_blender = self.scene.metadata.exporter in (ufbx.Exporter.BLENDER_BINARY, ufbx.Exporter.BLENDER_ASCII)

        def color(of: ufbx.MaterialMap, default: float) -> np.ndarray:
            rgb = np.nan_to_num(of.value_vec4[:3]).clip(0) if of.has_value else np.full(3, default)
            return rgb if by_blender or source.features.pbr.enabled else to_linear(rgb)

        alpha = 1.0 if opacity else _opacity(source)
        emission = (np.ones(3) if glow else color(pbr.emission_color, 0.0)) * _number(pbr.emission_factor, 1.0)
        self.materials[key] = Material(
            source.name,
            (*(np.ones(3) if base else color(pbr.base_color, 1.0).clip(0, 1)).tolist(), alpha),
            base,
            None if not opacity or (base and opacity.source is base.source) else as_opacity(opacity),
            "blend" if opacity or alpha < 1 else "opaque",
            metallic=1.0 if metallic else _number(pbr.metalness, 0.0),
            metallic_texture=metallic,
            roughness=1.0 if rough else _number(pbr.roughness, 1.0),
            roughness_texture=rough,
            emission=tuple(emission.tolist()),
            emission_texture=glow,
            normal_texture=normal,
            double_sided=source.features.double_sided.enabled,
        )
        return self.materials[key]

    def _texture(self, of: ufbx.MaterialMap, set_names: tuple[str, ...]) -> Texture | None:
        if not of.texture or not (files := _held(of.texture.file_textures)):
            return None
        if len(files) > 1:
            self.notes.append("Of a layered texture, only the first image was read.")
        source = files[0]
        name = source.relative_filename or source.absolute_filename or source.filename
        key = name or str(source.typed_id)
        if key not in self.images:
            if source.content:
                self.images[key] = self.side.embedded_texture(name.replace("\\", "/").split("/")[-1], source.content)
            else:
                # The relative name may start from a folder that only the author had.
                names = [each for each in (name, source.absolute_filename) if each and self.side.wants_textures]
                found = next((each for each in names if self.side.find(each, "texture")), name)
                self.images[key] = self.side.texture(found) if found else None
        if not (image := self.images[key]):
            return None
        u, v = _matrix(source.texture_to_uv)[:2, [0, 1, 3]].tolist()
        clamp = ufbx.WrapMode.CLAMP
        return replace(
            image,
            uv_set=set_names.index(source.uv_set) if source.uv_set in set_names else 0,
            transform=(tuple(u), tuple(v)),
            wrap=("clamp" if source.wrap_u == clamp else "repeat", "clamp" if source.wrap_v == clamp else "repeat"),
        )


def _is_hidden(node: ufbx.Node) -> bool:
    """ufbx rounds a visibility down. In the oldest files, where it is 100, it finds no value and takes that for 0."""
    stated = next((each for each in node.props.props if each.name == "Visibility"), None)
    if node.visible or stated is None:
        return not node.visible
    if stated.flags & ufbx.PropFlags.VALUE_REAL:
        return stated.value_vec4[0] <= 0
    sections = _held(node.dom_node.children) if node.dom_node else []
    lines = [_held(line.values) for each in sections if each.name == "Properties60" for line in _held(each.children)]
    last = next((values[-1] for values in lines if values and values[0].value_str == "Visibility"), None)
    return last is not None and last.type == ufbx.DomValueType.NUMBER and last.value_float <= 0


def _opacity(source: ufbx.Material) -> float:
    """Programs disagree on the transparency's colour and factor, but those that use them also write their result."""
    if source.pbr.opacity.has_value:
        return _number(source.pbr.opacity, 1.0)
    stated = [each.value_vec4[0] for each in source.props.props if each.name == "Opacity"]
    return float(np.clip(stated[0], 0, 1)) if stated else 1.0


def _number(of: ufbx.MaterialMap, default: float) -> float:
    return float(np.nan_to_num(of.value_vec4[0]).clip(0, 1)) if of.has_value else default


def _matrix(columns: ufbx.Matrix) -> np.ndarray:
    return np.vstack([np.array(columns).T, [0, 0, 0, 1]])


def _integers(values: ufbx.Uint32List) -> np.ndarray:
    return np.fromiter(values, np.int64, len(values))
