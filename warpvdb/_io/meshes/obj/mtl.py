"""Reading MTL files, with the common extension for metallic and roughness."""

import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from warpvdb._io.meshes.colors import from_floats, to_linear
from warpvdb._io.meshes.materials import Material, Texture, has_alpha
from warpvdb._io.meshes.side_files import SideFiles
from warpvdb._io.paths import read_bytes
from warpvdb._io.text import plain_text, without_comments

_LIBRARY = re.compile(rb"\n *mtllib +([^\n]*)", re.IGNORECASE)
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
# A number is an option's only if something follows it: the file's name may be a number too.
_OPTION = re.compile(
    rf"-(?:([ost])((?: +{_NUMBER}(?= )){{1,3}})|(mm)((?: +{_NUMBER}(?= )){{1,2}})|"
    r"(bm|boost|texres|blend[uv]|cc|clamp|imfchan|type|colorspace)( +\S+)) +",
    re.IGNORECASE,
)
_CHANNELS = {"r": 0, "g": 1, "b": 2, "m": 3}
_LOST_MAPS = {
    "map_ka": "ambient map",
    "map_ks": "specular map",
    "map_ns": "shininess map",
    "map_ps": "sheen",
    "disp": "displacement",
    "map_disp": "displacement",
    "decal": "decal",
    "refl": "reflection map",
    "map_refl": "reflection map",
}
_LOST_VALUES = {"ps": "sheen", "pc": "clearcoat", "aniso": "anisotropy"}


@dataclass
class Definition:
    """One material's statements. Its images are read only if a face uses it."""

    name: str
    library: Path
    side: SideFiles
    statements: dict[str, str] = field(default_factory=dict)

    def material(self, with_textures: bool) -> Material:
        def texture(*keywords: str) -> Texture | None:
            given = next(filter(None, map(self.statements.get, keywords)), None)
            return self._texture(given) if given and with_textures else None

        self.side.lost_channels |= {name for keyword, name in _LOST_MAPS.items() if keyword in self.statements}
        self.side.lost_channels |= {name for keyword, name in _LOST_VALUES.items() if self._share(keyword, 0.0)}
        color_map, alpha_map, emission_map = texture("map_kd"), texture("map_d"), texture("map_ke")
        metallic_map, roughness_map = texture("map_pm"), texture("map_pr")
        if alpha_map and has_alpha(alpha_map) and "-imfchan" not in self.statements["map_d"]:
            alpha_map = replace(alpha_map, channel=3)
        elif not alpha_map and color_map and has_alpha(color_map):
            alpha_map = replace(color_map, channel=3)
        # Exporters disagree on which end of the scale is clear, and none means a part that cannot be seen.
        alpha = self._share("d", 1 - self._share("tr", 0.0)) or 1.0
        # A bump map holds heights, but Blender writes its normal maps under that keyword.
        bumps = [key for key in ("map_bump", "bump") if re.search("no?rm|_n\\.", self.statements.get(key, "").lower())]
        if not bumps and self.statements.keys() & {"map_bump", "bump"}:
            self.side.lost_channels.add("bump map")
        shininess = min(max([*_numbers(self.statements.get("ns", "")), 0.0][0], 0.0), 1000.0)
        emission = self._color("ke", 0.0)
        return Material(
            self.name,
            (*((1.0, 1.0, 1.0) if color_map else self._color("kd", 1.0)), alpha),
            color_map,
            alpha_map,
            "blend" if alpha_map or alpha < 1 else "opaque",
            metallic=1.0 if metallic_map else self._share("pm", 0.0),
            metallic_texture=metallic_map,
            roughness=1.0 if roughness_map else self._share("pr", 1 - math.sqrt(shininess / 1000)),
            roughness_texture=roughness_map,
            emission=(1.0, 1.0, 1.0) if emission_map and not any(emission) else emission,
            emission_texture=emission_map,
            normal_texture=texture("norm", "map_kn", *bumps),
        )

    def _share(self, keyword: str, default: float) -> float:
        return min(max([*_numbers(self.statements.get(keyword, "")), default][0], 0.0), 1.0)

    def _color(self, keyword: str, default: float) -> tuple[float, ...]:
        numbers = _numbers(self.statements.get(keyword, ""))[:3]
        given = np.broadcast_to(numbers if len(numbers) in (1, 3) else default, 3)
        return tuple(to_linear(from_floats(given))[:3].tolist())

    def _texture(self, statement: str) -> Texture | None:
        options: dict[str, str] = {}
        while option := _OPTION.match(statement):
            key, value = filter(None, option.groups())
            options[key.lower()], statement = value.strip().lower(), statement[option.end() :]
        name = statement.strip('"')
        if "#" in name and self.side.wants_textures and not self.side.find(name, "texture", self.library):
            name = name.partition("#")[0].strip()
        # Programs disagree on whether a name starts from the MTL file or from the model.
        beside_library = not self.side.wants_textures or self.side.find(name, "texture", self.library)
        if (texture := self.side.texture(name, self.library if beside_library else None)) is None:
            return None
        scale, offset = [*_numbers(options.get("s", "")), 1.0, 1.0], [*_numbers(options.get("o", "")), 0.0, 0.0]
        return replace(
            texture,
            channel=_CHANNELS.get(options.get("imfchan", "r"), 0),
            transform=((scale[0], 0.0, offset[0]), (0.0, scale[1], offset[1])),
            wrap=("clamp", "clamp") if options.get("clamp") == "on" else ("repeat", "repeat"),
        )


def read_libraries(source: bytes, side: SideFiles) -> dict[str, Definition]:
    """The materials of all files that an OBJ file's text names."""
    definitions: dict[str, Definition] = {}
    for line in dict.fromkeys(_LIBRARY.findall(source)):
        whole = line.strip().decode().strip('"')  # one name with spaces, or several names
        several = plain_name(without_comments(line)).split()
        is_several = not side.find(whole, "material file") and any(side.find(name, "material file") for name in several)
        for name in several if is_several else [whole]:
            if isinstance(library := side.locate(name, "material file", None), str):
                side.leave_out("material file", name, library)
            elif library.stat().st_size:
                definitions |= _parse(library, side)
    return definitions


def _parse(library: Path, side: SideFiles) -> dict[str, Definition]:
    definitions, current = {}, Definition("", library, side)
    for line in plain_text(read_bytes(library)).split(b"\n"):
        keyword, _, rest = line.strip().partition(b" ")
        if keyword.lower() == b"newmtl":
            current = definitions[plain_name(rest)] = Definition(plain_name(rest), library, side)
        else:
            current.statements[keyword.lower().decode()] = rest.strip().decode()
    return definitions


def _numbers(text: str) -> list[float]:
    return [float(each) for each in re.findall(_NUMBER, text.partition("#")[0].replace(",", "."), re.IGNORECASE)]


def plain_name(written: bytes) -> str:
    return " ".join(written.decode().split())
