"""What MJCF and URDF have in common: numbers as text, and mesh files beside the model."""

import io
from dataclasses import replace
from typing import BinaryIO
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike

from warpvdb._io.meshes.companions import Companions
from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.obj import writer as obj


def numbers(values: ArrayLike) -> str:
    return " ".join(f"{each:.10g}" for each in np.ravel(values))


def mesh_file(mesh: MeshData, companions: Companions) -> str:
    """As one object with no vertex colours: some simulators read only the first, or take a colour for damage."""
    if len(mesh.vertices) == 3:  # MuJoCo takes no fewer than four, so a lone triangle gets one that no face uses
        mesh = replace(mesh, vertices=np.vstack([mesh.vertices, mesh.vertices.mean(axis=0)]))
    look = replace(mesh.appearance, part_names=(), face_parts=None)
    obj.write(content := io.BytesIO(), replace(mesh, attributes={}, appearance=look), companions)
    return companions.add(content.getvalue(), ".obj")


def write_xml(file: BinaryIO, root: ElementTree.Element) -> None:
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(file, "utf-8", xml_declaration=True)
