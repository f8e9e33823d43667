"""USD's cubes, spheres, cylinders, cones, capsules and planes as polygons."""

import numpy as np
from pxr import Usd

from warpvdb._io.meshes.corners import Polygons

_SEGMENTS = 128  # around the axis; a sphere then lacks 0.1% of its volume


def shape(prim: Usd.Prim, time: Usd.TimeCode) -> Polygons | None:
    """None if the prim is none of these."""
    kind = prim.GetTypeName()

    def value(*names: str) -> float:
        return next(float(prim.GetAttribute(name).Get(time)) for name in names if prim.HasAttribute(name))

    if kind == "Cube":
        corners = (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5) * value("size")
        sides = [0, 1, 3, 2, 4, 6, 7, 5, 0, 4, 5, 1, 2, 3, 7, 6, 0, 2, 6, 4, 1, 5, 7, 3]
        return Polygons(corners, np.full(6, 4), np.array(sides))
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
    angles = np.linspace(0, 2 * np.pi, _SEGMENTS, endpoint=False)
    radii, heights = outline[1:-1, :1], outline[1:-1, 1:]
    rings = np.stack(np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), heights), -1).reshape(-1, 3)
    vertices = np.concatenate([[[0, 0, outline[0, 1]]], rings, [[0, 0, outline[-1, 1]]]])
    rows = np.arange(1 - _SEGMENTS, len(rings) + _SEGMENTS + 1).clip(0, len(rings) + 1).reshape(-1, _SEGMENTS)
    ahead = np.roll(rows, -1, axis=1)
    lower = np.stack([rows[1:-1], ahead[1:-1], ahead[2:]], -1).reshape(-1, 3)
    upper = np.stack([rows[:-2], ahead[1:-1], rows[1:-1]], -1).reshape(-1, 3)
    faces = np.concatenate([lower, upper])
    return Polygons(np.roll(vertices, axis + 1, axis=1), np.full(len(faces), 3), faces.ravel())
