"""A USD stage as one mesh, as it is drawn at its first frame. Run it with `native.read_apart`."""

from collections import Counter
from dataclasses import replace

import numpy as np
from pxr import Sdf, Tf, Usd, UsdGeom, UsdShade, UsdSkel

from warpvdb._errors import InputError
from warpvdb._io.meshes.colors import to_srgb
from warpvdb._io.meshes.corners import Polygons, make_part, table
from warpvdb._io.meshes.data import CornerValues, MeshData, left_out
from warpvdb._io.meshes.instances import Group, SharedGroups
from warpvdb._io.meshes.materials import Material
from warpvdb._io.meshes.native import one_line
from warpvdb._io.meshes.side_files import SideFiles
from warpvdb._io.meshes.stated import structure_notes, with_stated_frame
from warpvdb._io.meshes.usd.layers import Layers
from warpvdb._io.meshes.usd.shading import Network, Shading

# A point instancer's prototypes may lie below a class or an over, which USD's usual predicate skips.
_CHILDREN = Usd.TraverseInstanceProxies(Usd.PrimIsActive & Usd.PrimHasDefiningSpecifier)
_UV_NAMES = ("st", "st0", "st_0", "uv", "UVMap", "map1")


def read(content: bytes, side: SideFiles) -> MeshData:
    try:
        return _Stage(Layers(content, side)).flattened()
    except Tf.ErrorException as error:  # a binary layer's values are unpacked only when they are asked for
        raise InputError(f"it is damaged: {one_line(error.args[0].commentary)}") from None


class _Stage:
    def __init__(self, layers: Layers) -> None:
        self.layers, self.stage = layers, layers.stage()
        timed = self.stage.HasAuthoredTimeCodeRange()
        self.time = Usd.TimeCode(self.stage.GetStartTimeCode()) if timed else Usd.TimeCode.EarliestTime()
        self.transforms, self.skeletons, self.groups = UsdGeom.XformCache(self.time), UsdSkel.Cache(), SharedGroups()
        self.notes: list[str] = []
        self.skipped: Counter[str] = Counter()
        self.has_hierarchy = self.has_rig = self.has_morphs = self.has_animation = False
        self.shadings: dict[Sdf.Path, Shading | None] = {}
        self.materials: dict[tuple[Material, tuple[int, ...], bool], Material] = {}

    def flattened(self) -> MeshData:
        whole = self._contents(self.stage.GetPseudoRoot())
        self.notes += [note for noun, count in self.skipped.items() for note in left_out(count, noun)]
        self.notes += structure_notes(
            hierarchy=self.has_hierarchy, rig=self.has_rig, morphs=self.has_morphs, animation=self.has_animation
        )
        return with_stated_frame(
            whole.flattened(list(dict.fromkeys(self.notes))),
            UsdGeom.GetStageMetersPerUnit(self.stage),  # centimetres, unless it is stated
            UsdGeom.GetStageUpAxis(self.stage).lower(),
            loads_in=1.0 if UsdGeom.StageHasAuthoredMetersPerUnit(self.stage) else None,
        )

    def _notice_structure(self, prim: Usd.Prim) -> None:
        if prim.IsA(UsdGeom.Gprim):  # one root that only holds the parts is no hierarchy
            above = prim.GetParent()
            is_moved = above.IsA(UsdGeom.Xformable) and UsdGeom.Xformable(above).GetOrderedXformOps()
            self.has_hierarchy |= prim.GetPath().pathElementCount > 2 or bool(is_moved)
        self.has_rig |= prim.IsA(UsdSkel.Skeleton)
        self.has_morphs |= prim.IsA(UsdSkel.BlendShape)
        if not self.has_animation:
            self.has_animation = any(each.ValueMightBeTimeVarying() for each in prim.GetAuthoredAttributes())

    def _placed(self, prim: Usd.Prim) -> Group:
        """The prim and all below it, in its parent's space."""
        group, name = Group(), prim.GetDisplayName() or prim.GetName()
        self._notice_structure(prim)
        if imageable := UsdGeom.Imageable(prim):
            if imageable.GetVisibilityAttr().Get(self.time) == "invisible":
                self.skipped["invisible prim"] += 1
                return group
            if (purpose := imageable.GetPurposeAttr().Get()) in ("guide", "proxy"):
                self.skipped[f"{purpose} prim"] += 1
                return group
        matrix, resets = self.transforms.GetLocalTransformation(prim)
        if resets:
            matrix *= self.transforms.GetParentToWorldTransform(prim).GetInverse()
        if prim.IsA(UsdSkel.Root):
            self.skeletons.Populate(UsdSkel.Root(prim), Usd.TraverseInstanceProxies())

        if prim.IsA(UsdGeom.PointInstancer):
            group.add(self._scattered(UsdGeom.PointInstancer(prim)), np.array(matrix).T, name)
        elif prim.IsInstance():
            # Instances are alike unless they hand down a material or a colour of their own.
            bound, color = _bound_material(prim), _primvar(prim, "displayColor")
            key = (
                prim.GetPrototype().GetPath(),
                bound and _shared_path(bound.GetPrim()),
                color and str(color.Get(self.time)),
            )
            shared = self.groups.get(key, lambda: self._contents(prim))
            group.add(shared, np.array(matrix).T, name)
        else:
            group.add(self._contents(prim), np.array(matrix).T)
        if prim.IsA(UsdGeom.Gprim):  # an instance shares what is below it, and not its own shape
            group.add(Group(self._part(prim)), np.array(matrix).T, name)
        return group

    def _contents(self, prim: Usd.Prim) -> Group:
        group = Group()
        for child in prim.GetFilteredChildren(_CHILDREN):
            if child.GetSpecifier() != Sdf.SpecifierClass and not child.IsA(UsdShade.NodeGraph):
                group.add(self._placed(child))
        return group

    def _scattered(self, instancer: UsdGeom.PointInstancer) -> Group:
        group, chosen = Group(), self._array(instancer.GetProtoIndicesAttr())
        if not len(chosen):
            return group
        matrices = instancer.ComputeInstanceTransformsAtTime(
            self.time, self.time, UsdGeom.PointInstancer.ExcludeProtoXform, UsdGeom.PointInstancer.IgnoreMask
        )
        if len(matrices) != len(chosen):
            raise InputError(f"the arrays of the point instancer {instancer.GetPrim().GetName()!r} do not fit together")
        shown = np.array(instancer.ComputeMaskAtTime(self.time) or np.ones(len(chosen)), bool)
        self.skipped["invisible instance"] += int((~shown).sum())
        transforms = np.array(matrices).transpose(0, 2, 1)
        for k, path in enumerate(instancer.GetPrototypesRel().GetForwardedTargets()):
            if (prototype := self.stage.GetPrimAtPath(path)) and (copies := shown & (chosen == k)).any():
                group.add(self._prototype(prototype), transforms[copies])
        return group

    def _prototype(self, prim: Usd.Prim) -> Group:
        return self.groups.get(prim.GetPath(), lambda: self._placed(prim))

    def _part(self, prim: Usd.Prim) -> MeshData | None:
        mesh, posed = UsdGeom.Mesh(prim), None
        if mesh:
            sizes, corners = self._array(mesh.GetFaceVertexCountsAttr()), self._array(mesh.GetFaceVertexIndicesAttr())
            if not len(sizes):
                return None
            posed = self._posed(mesh)
            polygons = Polygons(self._array(mesh.GetPointsAttr()) if posed is None else posed, sizes, corners)
            self.skipped["one- or two-cornered face"] += int((sizes < 3).sum())
            solid = ~np.isin(polygons.owners, self._array(mesh.GetHoleIndicesAttr()))
            polygons.places, polygons.owners = polygons.places[solid], polygons.owners[solid]
            if mesh.GetOrientationAttr().Get() == "leftHanded":
                polygons.places = polygons.places[:, [0, 2, 1]]
            if mesh.GetSubdivisionSchemeAttr().Get() in ("catmullClark", "loop"):  # the first is USD's default
                self.notes.append("Subdivision surfaces were read as their control meshes.")
        elif built := _simple_solid(prim, self.time):
            polygons = built
        else:
            self.skipped[f"{prim.GetTypeName()} prim"] += 1
            return None

        shadings, slots = [self._shading(prim)], np.zeros(len(polygons.owners), np.int64)
        for subset in UsdShade.MaterialBindingAPI(prim).GetMaterialBindSubsets():
            slots[np.isin(polygons.owners, self._array(subset.GetIndicesAttr()))] = len(shadings)
            shadings.append(self._shading(subset.GetPrim()))
        uv_names = _uv_names(prim, [name for each in shadings if each for name in each.uv_names])
        double_sided = bool(UsdGeom.Gprim(prim).GetDoubleSidedAttr().Get())
        return make_part(
            polygons.vertices,
            polygons.faces,
            [self._values(_primvar(prim, name), polygons, 2, "texture coordinates") for name in uv_names],
            self._normals(mesh, polygons) if mesh and posed is None else None,
            self._colors(prim, polygons, shadings, slots),
            [each and self._material(each, uv_names, double_sided) for each in shadings],
            slots,
        )

    def _posed(self, mesh: UsdGeom.Mesh) -> np.ndarray | None:
        """The points as a skeleton places them, if one does."""
        prim = mesh.GetPrim()
        if not (skin := self.skeletons.GetSkinningQuery(prim)) or not skin.HasJointInfluences():
            return None
        if not (skeleton := UsdSkel.BindingAPI(prim).GetInheritedSkeleton()):
            return None
        joints = self.skeletons.GetSkelQuery(skeleton).ComputeSkinningTransforms(self.time)
        points = mesh.GetPointsAttr().Get(self.time)
        if not joints or not skin.ComputeSkinnedPoints(joints, points, self.time):
            return None
        to_world = self.transforms.GetLocalToWorldTransform
        to_mesh = np.array(to_world(skeleton.GetPrim()) * to_world(prim).GetInverse())
        return np.array(points) @ to_mesh[:3, :3] + to_mesh[3, :3]

    def _normals(self, mesh: UsdGeom.Mesh, polygons: Polygons) -> CornerValues | None:
        if primvar := _primvar(mesh.GetPrim(), "normals"):
            return self._values(primvar, polygons, 3, "normals")
        if not len(normals := self._array(mesh.GetNormalsAttr())):
            return None
        return table(normals, _rows(polygons, mesh.GetNormalsInterpolation()), "normals", self.notes)

    def _colors(
        self, prim: Usd.Prim, polygons: Polygons, shadings: list[Shading | None], slots: np.ndarray
    ) -> CornerValues | None:
        """A material takes the place of the display colour, unless it reads that."""
        names = [each.color_name if each else "displayColor" for each in shadings]
        name = next((names[k] for k in np.unique(slots) if names[k]), "")
        if not name or not (rgb := self._values(_primvar(prim, name), polygons, 3, "colours")):
            return None
        colors = np.pad(rgb.at_corners(), ((0, 0), (0, 0), (0, 1)), constant_values=1)
        if alpha := self._values(_primvar(prim, "displayOpacity"), polygons, 1, "opacities"):
            colors[..., 3:] = alpha.at_corners()
        colors = to_srgb(colors.clip(0, 1))
        colors[np.array(names)[slots] != name] = 1
        return CornerValues.of(colors)

    def _values(
        self, primvar: UsdGeom.Primvar | None, polygons: Polygons, width: int, what: str
    ) -> CornerValues | None:
        if not primvar or (values := primvar.ComputeFlattened(self.time)) is None or not np.size(values):
            return None
        values = np.array(values, np.float32)
        values = values.reshape(len(values) if primvar.GetTypeName().isArray else 1, -1)
        if values.shape[1] < width:
            return None
        return table(values[:, :width], _rows(polygons, primvar.GetInterpolation()), what, self.notes)

    def _shading(self, prim: Usd.Prim) -> Shading | None:
        if not (bound := _bound_material(prim)):
            return None
        if (path := _shared_path(bound.GetPrim())) not in self.shadings:
            self.shadings[path] = Network(self.layers, self.time).shading(bound)
        return self.shadings[path]

    def _material(self, shading: Shading, uv_names: list[str], double_sided: bool) -> Material:
        """The material for a mesh that has these sets of texture coordinates."""
        sets = tuple(uv_names.index(name) if name in uv_names else 0 for name in shading.uv_names)
        if (key := (shading.material, sets, double_sided)) not in self.materials:
            material = replace(shading.material, double_sided=double_sided)
            for name, texture in shading.material._textures():
                material = replace(material, **{name: replace(texture, uv_set=sets[texture.uv_set])})  # type: ignore[arg-type]
            self.materials[key] = material
        return self.materials[key]

    def _array(self, attribute: Usd.Attribute) -> np.ndarray:
        return np.zeros(0, np.int64) if (values := attribute.Get(self.time)) is None else np.array(values)


def _simple_solid(prim: Usd.Prim, time: Usd.TimeCode) -> Polygons | None:
    from warpvdb._io.meshes.usd.shapes import shape  # few files have any, and trimesh is slow to import

    return shape(prim, time)


def _rows(polygons: Polygons, interpolation: str) -> np.ndarray:
    if interpolation == "faceVarying":
        return polygons.places
    if interpolation == "uniform":
        return np.repeat(polygons.owners[:, None], 3, axis=1)
    return np.zeros_like(polygons.places) if interpolation == "constant" else polygons.faces


def _primvar(prim: Usd.Prim, name: str) -> UsdGeom.Primvar | None:
    primvar = UsdGeom.PrimvarsAPI(prim).FindPrimvarWithInheritance(name)
    return primvar if primvar and primvar.HasAuthoredValue() else None


def _uv_names(prim: Usd.Prim, wanted: list[str]) -> list[str]:
    """The primvars that hold texture coordinates, with the usual name first."""
    primvars = UsdGeom.PrimvarsAPI(prim).GetPrimvarsWithAuthoredValues()
    marked = [each.GetPrimvarName() for each in primvars if each.GetTypeName().role == "TextureCoordinate"]
    present = {each.GetPrimvarName() for each in primvars}
    return [name for name in dict.fromkeys([*_UV_NAMES, *wanted, *marked]) if name in present]


def _bound_material(prim: Usd.Prim) -> UsdShade.Material | None:
    return UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial("preview")[0] or None


def _shared_path(prim: Usd.Prim) -> Sdf.Path:
    """A path that is the same for the prim's twins in other instances."""
    return (prim.GetPrimInPrototype() if prim.IsInstanceProxy() else prim).GetPath()
