"""Opens a USD stage from layers that we have read ourselves, so that USD never looks for a file."""

import posixpath
import re
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pxr import Pcp, Sdf, Tf, Usd, UsdGeom, UsdShade

from warpvdb._errors import Error, InputError, LimitError
from warpvdb._io.archives import open_zip, require_unpacked_size
from warpvdb._io.meshes.materials import Texture
from warpvdb._io.meshes.native import bounded_memory, one_line
from warpvdb._io.meshes.side_files import SideFiles, broken_reference
from warpvdb._io.paths import read_bytes
from warpvdb._io.text import without_padding
from warpvdb._limits import MAX_USD_COPIED_PRIMS

_BYTES_PER_PRIM = 2**14  # a generous bound on what composing one takes
_STAND_IN = re.compile(r"missing-layer-\d+\.usda")
_BROKEN_ARCS = (Pcp.ErrorInvalidAssetPath, Pcp.ErrorInvalidSublayerPath, Pcp.ErrorUnresolvedPrimPath, Pcp.ErrorArcCycle)


class _Place(NamedTuple):
    """A file, or a member of the package in that file."""

    path: Path
    package: zipfile.ZipFile | None = None
    member: str = ""

    def sibling(self, name: str) -> "_Place | None":
        """The member of the same package that a name stands for."""
        if self.package:
            is_anchored = name.startswith(("./", "../"))  # USD looks for any other from the package's root too
            for folder in [posixpath.dirname(self.member)] + [""] * (not is_anchored):
                member = posixpath.normpath(posixpath.join(folder, name.replace("\\", "/")))
                if member in self.package.NameToInfo:
                    return self._replace(member=member)
        return None

    def content(self) -> bytes:
        return self.package.read(self.member) if self.package else read_bytes(self.path)


class Layers:
    def __init__(self, content: bytes, side: SideFiles) -> None:
        self.side = side
        self._opened: dict[_Place, Sdf.Layer | str] = {}  # a layer, or why it cannot be read
        self._missing: dict[str, tuple[str, str]] = {}  # by the path that stands in for it: its name, and why
        self._places: dict[Sdf.Layer, _Place] = {}
        self._images: dict[_Place, Texture | None] = {}
        self._packed, self._unpacked, self._spec_count = len(content), 0, 0
        self._waiting: list[Sdf.Layer] = []
        self.root = self._opened[_Place(side.model)] = self._open(content, _Place(side.model))
        while self._waiting:
            self._redirect(self._waiting.pop())

    def stage(self) -> Usd.Stage:
        count = _PrimCounter().total(self.root)
        if count > self._spec_count + MAX_USD_COPIED_PRIMS:
            raise LimitError(
                f"its references make more than {MAX_USD_COPIED_PRIMS:,} copies of prims, which is the limit; "
                "mark them as instanceable"
            )
        with bounded_memory(self._packed + self._unpacked, _BYTES_PER_PRIM * count):
            stage = Usd.Stage.Open(self.root)
        for error in stage.GetCompositionErrors():  # only of the variants and prims that are in use
            if isinstance(error, _BROKEN_ARCS):
                self._judge(str(error), stage.GetPrimAtPath(error.rootSite.path))
        return stage

    def _judge(self, complaint: str, prim: Usd.Prim) -> None:
        """A reference that cannot be followed is an error, unless it could not have added to the shape."""
        stand_in = _STAND_IN.search(complaint)
        if stand_in:
            name, cause = self._missing[stand_in[0]]
        else:
            for layer, place in self._places.items():
                complaint = complaint.replace(layer.identifier, place.member or place.path.name)
            name, cause = str(prim.GetPath()) if prim else "a prim", one_line(complaint)
        if name.lower().endswith((".mtlx", ".mdl")) or prim and _is_shading(prim):
            self.side.leave_out("material file", name, cause)
        elif prim and _is_unseen(prim):
            self.side.leave_out("layer", name, cause)
        else:
            raise broken_reference(name, cause)

    def texture(self, attribute: Usd.Attribute, time: Usd.TimeCode) -> Texture | None:
        """The image that an attribute names, which is relative to the layer that gives it its value."""
        value = attribute.Get(time)
        if not (name := getattr(value, "path", value)):
            return None
        specs = attribute.GetPropertyStack(time)
        place = self._places[next((each for each in specs if each.HasDefaultValue()), specs[0]).layer]
        if "<UDIM>" in name:
            self.side.leave_out("texture", name, "UDIM tiles are not read")
            return None
        if not (member := place.sibling(name)):
            return self.side.texture(name, place.path)
        if member not in self._images:
            self._images[member] = self.side.embedded_texture(posixpath.basename(name), member.content())
        return self._images[member]

    def _open(self, content: bytes, place: _Place) -> Sdf.Layer:
        while content.startswith(b"PK"):  # a package stands for its first member
            package = open_zip(content)
            self._unpacked += sum(each.file_size for each in package.infolist())
            require_unpacked_size(self._unpacked, self._packed)
            names = [name for name in package.namelist() if name.lower().endswith((".usd", ".usda", ".usdc", ".usdz"))]
            if not names:
                raise InputError("the package holds no USD layer")
            place = _Place(place.path, package, names[0])
            content = place.content()
        content = content.removeprefix(b"\xef\xbb\xbf")
        if not content.startswith((b"PXR-USDC", b"#usda")):
            raise InputError("it is not a USD file")
        handle, copy = tempfile.mkstemp(".usdc" if content.startswith(b"PXR") else ".usda")
        with open(handle, "wb") as file:
            file.write(content if content.startswith(b"PXR") else without_padding(content))
        try:
            with bounded_memory(len(content)):
                layer = Sdf.Layer.FindOrOpen(copy)
        except Tf.ErrorException as error:
            cause = re.sub(rf"@?{re.escape(copy)}@?", "the layer", error.args[0].commentary)
            raise InputError(f"it is damaged or cut short ({one_line(cause)})") from None
        if not layer:
            raise InputError("it is damaged or cut short")
        self._places[layer] = place
        self._waiting.append(layer)
        return layer

    def _redirect(self, layer: Sdf.Layer) -> None:
        """Point each of the layer's sublayers, references and payloads at our copy, or at a file that is not there."""

        def copy_of(name: str) -> str:
            found = self._dependency(name, self._places[layer])
            if not isinstance(found, str):
                return found.identifier
            stand_in = f"missing-layer-{len(self._missing)}.usda"
            self._missing[stand_in] = name, found
            return str(Path(tempfile.gettempdir(), stand_in))

        def moved(arc: Sdf.Reference | Sdf.Payload) -> Sdf.Reference | Sdf.Payload:
            return type(arc)(copy_of(arc.assetPath), arc.primPath, arc.layerOffset) if arc.assetPath else arc

        offsets = dict(zip(map(copy_of, list(layer.subLayerPaths)), list(layer.subLayerOffsets), strict=True))
        layer.subLayerPaths = list(offsets)
        for k, offset in enumerate(offsets.values()):
            layer.subLayerOffsets[k] = offset
        waiting = list(layer.rootPrims)
        while waiting:
            spec = waiting.pop()
            self._spec_count += 1
            waiting += [*spec.nameChildren, *(each for choices in _variants(spec) for each in choices)]
            if spec.HasInfo("references"):
                spec.referenceList.ModifyItemEdits(moved)
            if spec.HasInfo("payload"):
                spec.payloadList.ModifyItemEdits(moved)
            if spec.HasInfo("clips"):
                spec.ClearInfo("clips")
                self.side.leave_out("animation of", spec.name, "value clips are not read")

    def _dependency(self, name: str, named_by: _Place) -> Sdf.Layer | str:
        """The layer, or why it cannot be read."""
        if not (place := named_by.sibling(name)):
            if isinstance(path := self.side.locate(name, "layer", named_by.path), str):
                return path
            place = _Place(path)
        if place not in self._opened:
            try:
                content = place.content()
                self._packed += 0 if place.package else len(content)
                self._opened[place] = self._open(content, place)
            except LimitError:
                raise
            except Error as error:
                self._opened[place] = str(error).partition("': ")[2] or str(error)
        return self._opened[place]


def _is_shading(prim: Usd.Prim) -> bool:
    return prim.IsA(UsdShade.NodeGraph) or prim.IsA(UsdShade.Shader)


def _is_unseen(prim: Usd.Prim) -> bool:
    if not prim.IsActive():
        return True
    if prim.IsPseudoRoot():
        return False
    drawn = UsdGeom.Imageable(prim)
    return drawn.ComputeVisibility() == "invisible" or drawn.ComputePurpose() in ("guide", "proxy")


class _PrimCounter:
    """About how many prims USD would compose, which it does all at once and with no limit."""

    def __init__(self) -> None:
        self._counts: dict[tuple[Sdf.Layer, Sdf.Path], int] = {}
        self._prototypes: dict[tuple[Sdf.Layer, Sdf.Path], int] = {}
        self._stacks: dict[Sdf.Layer, list[Sdf.Layer]] = {}

    def total(self, root: Sdf.Layer) -> int:
        return self._count(root, Sdf.Path.absoluteRootPath) + sum(self._prototypes.values())

    def _stack(self, root: Sdf.Layer) -> list[Sdf.Layer]:
        if root not in self._stacks:
            self._stacks[root] = [root]
            below = [self._stack(layer) for layer in map(Sdf.Layer.Find, root.subLayerPaths) if layer]
            if sum(map(len, below)) > MAX_USD_COPIED_PRIMS // 100:
                raise LimitError(f"it has more than {MAX_USD_COPIED_PRIMS // 100:,} sublayers, which is the limit")
            self._stacks[root] = [root, *(layer for stack in below for layer in stack)]
        return self._stacks[root]

    def _specs(self, root: Sdf.Layer, path: Sdf.Path) -> list[Sdf.PrimSpec]:
        return [spec for layer in self._stack(root) if (spec := layer.GetPrimAtPath(path))]

    def _count(self, root: Sdf.Layer, path: Sdf.Path) -> int:
        if (root, path) in self._counts:
            return self._counts[root, path]
        self._counts[root, path] = count = 1  # USD breaks a cycle too
        specs = self._specs(root, path)
        targets = [target for spec in specs for target in _targets(spec, root)]
        shared = any(spec.instanceable for spec in specs + [each for at in targets for each in self._specs(*at)])
        for target in targets:
            if shared:
                self._prototypes[target] = self._count(*target)
            else:
                count += self._count(*target)
        for child in {each.path for spec in specs for each in spec.nameChildren}:
            count += self._count(root, child)
        for choices in (choices for spec in specs for choices in _variants(spec)):
            count += max((self._count(root, each.path) for each in choices), default=0)
        self._counts[root, path] = count
        return count


def _variants(spec: Sdf.PrimSpec) -> list[list[Sdf.PrimSpec]]:
    return [[each.primSpec for each in choices.variantList] for choices in spec.variantSets.values()]


def _targets(spec: Sdf.PrimSpec, root: Sdf.Layer) -> Iterator[tuple[Sdf.Layer, Sdf.Path]]:
    if spec.path == Sdf.Path.absoluteRootPath:
        return
    for arc in (*spec.referenceList.GetAppliedItems(), *spec.payloadList.GetAppliedItems()):
        layer = Sdf.Layer.Find(arc.assetPath) if arc.assetPath else root
        if layer and (path := arc.primPath or layer.GetDefaultPrimAsPath()):
            yield layer, path
    for path in (*spec.inheritPathList.GetAppliedItems(), *spec.specializesList.GetAppliedItems()):
        yield root, path
