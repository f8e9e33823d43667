"""USD's cubes, spheres, cylinders, cones, capsules and planes as polygons."""

import numpy as np
import trimesh
from pxr import Usd

from warpvdb._io.meshes.corners import Polygons

_SEGMENTS = 128  # around the axis; a sphere then lacks 0.1% of its volume


def shape(prim: Usd.Prim, time: Usd.TimeCode) -> Polygons | None:
    """None if the prim is none of these."""
    kind = prim.GetTypeName()

    def value(*names: str) -> float:
        return next(float(prim.GetAttribute(name).Get(time)) for name in names if prim.HasAttribute(name))

    if kind == "Cube":
        box = trimesh.creation.box()
        return _polygons(box.vertices * value("size"), box.faces)
    axis = "XYZ".index(prim.GetAttribute("axis").Get(time)) if prim.HasAttribute("axis") else 2
    if kind == "Plane":
        # The width lies along x and the length along y, but z takes the place of the one that is the plane's axis.
        half = np.array([value("width"), value("length"), value("width" if axis == 0 else "length")]) / 2
        square = np.roll([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], axis + 1, axis=1)
        return Polygons(square * half, np.array([4]), np.arange(4))
    if kind not in ("Sphere", "Cone", "Cylinder", "Cylinder_1", "Capsule", "Capsule_1"):
        return None

    low, high = value("radiusBottom", "radius"), value("radiusTop", "radius")
    half_height = 0.0 if kind == "Sphere" else value("height") / 2
    if kind == "Cone":
        outline = np.array([[0, -half_height], [low, -half_height], [0, half_height]])
    elif kind.startswith("Cylinder"):
        outline = np.array([[0, -half_height], [low, -half_height], [high, half_height], [0, half_height]])
    else:
        # The caps meet the side where it touches them both.
        seam = np.arcsin(np.clip((low - high) / (2 * half_height), -1, 1)) if half_height else 0.0
        below, above = (
            np.linspace(-np.pi / 2, seam, _SEGMENTS // 4 + 1),
            np.linspace(seam, np.pi / 2, _SEGMENTS // 4 + 1),
        )
        bottom = np.stack([low * np.cos(below), low * np.sin(below) - half_height], axis=1)
        top = np.stack([high * np.cos(above), high * np.sin(above) + half_height], axis=1)
        outline = np.concatenate([bottom, top if half_height else top[1:]])
    return _turned(outline, axis)


def _turned(outline: np.ndarray, axis: int) -> Polygons:
    """The surface of (radius, height) points that run from the lower pole to the upper."""
    size = np.abs(outline).max(axis=0).clip(1e-300)  # trimesh merges what is closer than a fixed distance
    solid = trimesh.creation.revolve(outline / size, sections=_SEGMENTS)
    return _polygons(np.roll(solid.vertices * size[[0, 0, 1]], axis + 1, axis=1), solid.faces)


def _polygons(vertices: np.ndarray, faces: np.ndarray) -> Polygons:
    return Polygons(np.array(vertices), np.full(len(faces), 3), np.array(faces).ravel())
