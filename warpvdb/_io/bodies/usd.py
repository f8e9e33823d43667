"""A body as a USD Physics asset: one rigid body with its mass, its visual mesh and its collision shapes."""

import re
import shutil
import tempfile
from pathlib import Path
from typing import BinaryIO, get_args

import numpy as np
from pxr import Gf, Sdf, Usd, UsdGeom, UsdPhysics
from scipy.spatial.transform import Rotation

from warpvdb._io.bodies.body import Body, Kind, Primitive
from warpvdb._io.meshes.companions import Companions
from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.usd.writer import add_mesh


def write(file: BinaryIO, body: Body, companions: Companions) -> None:
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    UsdGeom.SetStageUpAxis(stage, "Z")
    UsdPhysics.SetStageKilogramsPerUnit(stage, 1.0)
    root = "/" + re.sub(r"^(?=\d)", "_", re.sub(r"\W", "_", body.plain_name, flags=re.ASCII))
    prim = UsdGeom.Xform.Define(stage, root).GetPrim()
    stage.SetDefaultPrim(prim)
    UsdPhysics.RigidBodyAPI.Apply(prim).CreateKinematicEnabledAttr(not body.free)
    moments, axes = body.principal_inertia()
    mass = UsdPhysics.MassAPI.Apply(prim)
    mass.CreateMassAttr(body.mass)
    mass.CreateCenterOfMassAttr(Gf.Vec3f(*body.center))
    mass.CreateDiagonalInertiaAttr(Gf.Vec3f(*moments))
    mass.CreatePrincipalAxesAttr(_quaternion(axes))

    add_mesh(stage, f"{root}/visual", body.visual(), companions.add_image)
    UsdGeom.Xform.Define(stage, f"{root}/collision")
    for number, shape in enumerate(body.shapes(get_args(Kind))):
        path = f"{root}/collision/part_{number}"
        made = _primitive(stage, path, shape) if isinstance(shape, Primitive) else _hull(stage, path, shape)
        made.CreatePurposeAttr("guide")  # renderers pass over it
        UsdPhysics.CollisionAPI.Apply(made.GetPrim())

    with tempfile.TemporaryDirectory(prefix="warpvdb-") as folder:
        layer = Path(folder, "body.usda" if companions.model.suffix.lower() == ".usda" else "body.usdc")
        if not stage.GetRootLayer().Export(str(layer)):
            raise OSError("USD could not write the layer")
        with layer.open("rb") as written:
            shutil.copyfileobj(written, file)


def _quaternion(axes: np.ndarray) -> Gf.Quatf:
    x, y, z, w = Rotation.from_matrix(axes).as_quat()
    return Gf.Quatf(w, x, y, z)


def _hull(stage: Usd.Stage, path: str, mesh: MeshData) -> UsdGeom.Gprim:
    made = UsdGeom.Mesh.Define(stage, path)
    made.CreatePointsAttr(mesh.vertices.astype(np.float32))
    made.CreateFaceVertexCountsAttr([3] * len(mesh.faces))
    made.CreateFaceVertexIndicesAttr(mesh.faces.ravel().tolist())
    made.CreateSubdivisionSchemeAttr("none")
    made.CreateExtentAttr([Gf.Vec3f(*end.tolist()) for end in (mesh.vertices.min(axis=0), mesh.vertices.max(axis=0))])
    UsdPhysics.MeshCollisionAPI.Apply(made.GetPrim()).CreateApproximationAttr("convexHull")
    return made


def _primitive(stage: Usd.Stage, path: str, shape: Primitive) -> UsdGeom.Gprim:
    kinds = {"box": UsdGeom.Cube, "sphere": UsdGeom.Sphere, "capsule": UsdGeom.Capsule, "cylinder": UsdGeom.Cylinder}
    made = kinds[shape.kind].Define(stage, Sdf.Path(path))
    made.AddTranslateOp().Set(Gf.Vec3d(*shape.center))
    made.AddOrientOp().Set(_quaternion(shape.axes))
    if shape.kind == "box":
        made.CreateSizeAttr(2.0)
        made.AddScaleOp().Set(Gf.Vec3f(*shape.half_sizes))
    else:
        made.CreateRadiusAttr(float(shape.half_sizes[0]))
    if shape.kind in ("capsule", "cylinder"):
        made.CreateAxisAttr("Z")
        made.CreateHeightAttr(2 * float(shape.half_sizes[2]))
    made.CreateExtentAttr(UsdGeom.Boundable.ComputeExtentFromPlugins(made, Usd.TimeCode.Default()))
    return made
