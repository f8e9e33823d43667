"""COLLADA's common effects as materials."""

from dataclasses import replace
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np

from warpvdb._io.meshes.collada.document import Document, numbers
from warpvdb._io.meshes.colors import to_linear
from warpvdb._io.meshes.corners import as_opacity
from warpvdb._io.meshes.materials import Material, Texture, Wrap

_WRAPS: dict[str, Wrap] = {"MIRROR": "mirror", "CLAMP": "clamp", "BORDER": "clamp", "NONE": "clamp"}


def read_material(document: Document, source: Element, uv_sets: dict[str, int]) -> Material | None:
    """`uv_sets` has the set that each of the effect's names for texture coordinates stands for."""
    name, use = source.get("name") or source.get("id", ""), source.find("instance_effect")
    if use is None or (effect := document.target("effect", use.get("url"))) is None:
        return None
    models = effect.iterfind("profile_COMMON/technique/*")
    if (
        model := next((each for each in models if each.tag in ("phong", "blinn", "lambert", "constant")), None)
    ) is None:
        document.side.leave_out("material", name, "it has no common profile")
        return None
    parameters = {each.get("sid"): each for each in effect.iter("newparam")}
    by_blender = "Blender" in document.root.findtext("asset/contributor/authoring_tool", "")

    def value(slot: str, default: list[float]) -> np.ndarray:
        holder = model.find(slot)
        if (reference := model.find(f"{slot}/param")) is not None:
            holder = parameters.get(reference.get("ref"))
        found = [] if holder is None else [each for each in holder if each.tag.startswith(("color", "float"))]
        stated = np.nan_to_num(numbers(found[0] if found else None))[: len(default)]
        return np.concatenate([stated, default[len(stated) :]])

    def color(slot: str, default: float) -> list[float]:
        rgb = value(slot, [default] * 3).clip(0, 1)
        return (rgb if by_blender else to_linear(rgb)).tolist()  # Blender stores linear light, and others sRGB

    def texture(use: Element | None) -> Texture | None:
        return None if use is None else _texture(document, use, parameters, uv_sets)

    lost = {
        f"{slot} map" for slot in ("ambient", "specular", "reflective") if model.find(f"{slot}/texture") is not None
    }
    lost |= {"bump map" for each in effect.iter("bump") if each.get("bumptype") != "NORMALMAP"}
    document.side.lost_channels |= lost
    shown = "emission" if model.tag == "constant" else "diffuse"
    base, glow = texture(model.find(f"{shown}/texture")), texture(model.find("emission/texture"))
    mask, alpha = texture(model.find("transparent/texture")), 1.0
    if not mask and (transparent := model.find("transparent")) is not None:
        mode, through = transparent.get("opaque", "A_ONE"), value("transparent", [1.0] * 4)
        level = (through[3] if mode.startswith("A") else through[:3].mean()) * value("transparency", [1.0])[0]
        # Exporters that have the scale backwards write 0 for a material that is opaque.
        alpha = float(np.clip(level if mode.endswith("ONE") else 1 - level, 0, 1)) or 1.0
    return Material(
        name,
        (*color(shown, 1.0), alpha),
        base,
        None if not mask or (base and mask.source is base.source) else as_opacity(mask),
        "blend" if mask or alpha < 1 else "opaque",
        roughness=float((2 / (2 + max(value("shininess", [0.0])[0], 0))) ** 0.25),
        emission=(1.0, 1.0, 1.0) if glow else tuple(color("emission", 0.0)),
        emission_texture=glow,
        normal_texture=texture(effect.find(".//bump[@bumptype='NORMALMAP']/texture")),
        double_sided=effect.findtext(".//double_sided", "").strip() in ("1", "true"),
    )


def _texture(
    document: Document, use: Element, parameters: dict[str | None, Element], uv_sets: dict[str, int]
) -> Texture | None:
    # The way to the image is through a sampler and a surface, but exporters skip either.
    name = use.get("texture", "")
    sampler = parameters.get(name, Element("none"))
    if (direct := sampler.find("*/instance_image")) is not None:
        name = direct.get("url", "")
    else:
        name = sampler.findtext("*/source", name).strip()
        name = parameters.get(name, Element("none")).findtext("surface/init_from", name)
    if (element := document.target("image", name)) is None:
        return None
    if digits := element.findtext("init_from/hex") or element.findtext("data"):
        image = document.side.embedded_texture(name, bytes.fromhex("".join(digits.split())))
    else:
        path = (element.findtext("init_from/ref") or element.findtext("init_from", "")).strip().removeprefix("file://")
        image = document.side.texture(
            path if document.side.wants_textures and document.side.find(path, "texture") else unquote(path)
        )
    if not image:
        return None

    def placement(tag: str, default: float) -> float:
        return float(use.findtext(f"extra/technique/{tag}") or default)

    u, v = (_WRAPS.get(sampler.findtext(f"*/{tag}", "").strip(), "repeat") for tag in ("wrap_s", "wrap_t"))
    return replace(
        image,
        uv_set=uv_sets.get(use.get("texcoord", ""), 0),
        transform=(
            (placement("repeatU", 1), 0.0, placement("offsetU", 0)),
            (0.0, placement("repeatV", 1), placement("offsetV", 0)),
        ),
        wrap=(u, v),
        nearest=sampler.findtext("*/magfilter", "").strip() == "NEAREST",
    )
