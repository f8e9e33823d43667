"""Which file extensions stand for what. Quick to import, for the command line's help."""

from pathlib import PurePath

WRITTEN_MESHES = (".ply", ".obj", ".stl", ".off", ".glb", ".gltf", ".3mf", ".usd", ".usda", ".usdc", ".usdz")
MESHES = (*WRITTEN_MESHES, ".fbx", ".dae")
READ_MESHES = (*MESHES, *(f"{each}.gz" for each in MESHES))
POINT_TABLES = (".xyz", ".xyzn", ".xyzrgb", ".pts", ".asc", ".csv", ".tsv", ".txt")
POINTS = (".ply", *POINT_TABLES, ".npy", ".pcd")
STREAMED_POINTS = (".las", ".laz", ".e57")
READ_POINTS = (*POINTS, *STREAMED_POINTS, *(f"{each}.gz" for each in POINTS))
VOLUMES = (".npz", ".nvdb", ".vdb", ".npy", ".binvox")

_FROM_CAD = "export a mesh (STL, 3MF or glTF) from your CAD program, or convert it with FreeCAD or Gmsh"
_FROM_EDITOR = "export glTF, FBX or USD from {}"
_CONVERSIONS = {
    **dict.fromkeys((".step", ".stp", ".iges", ".igs", ".brep", ".x_t", ".x_b", ".sat", ".jt", ".3dm"), _FROM_CAD),
    **dict.fromkeys((".sldprt", ".sldasm", ".ipt", ".iam", ".f3d", ".fcstd", ".catpart", ".dwg", ".dxf"), _FROM_CAD),
    **dict.fromkeys((".ma", ".mb"), _FROM_EDITOR.format("Maya")),
    **dict.fromkeys((".3ds", ".x3d", ".wrl", ".abc", ".lwo", ".amf"), "convert it to glTF with Blender or Assimp"),
    **dict.fromkeys((".zip", ".7z", ".rar", ".tar", ".tar.gz", ".tgz"), "unpack it first"),
    ".ptx": "convert it to E57 with CloudCompare",
    ".blend": _FROM_EDITOR.format("Blender (File > Export)"),
    ".max": _FROM_EDITOR.format("3ds Max"),
    ".c4d": _FROM_EDITOR.format("Cinema 4D"),
    ".skp": "export STL or DAE from SketchUp",
    ".scad": "convert it with `openscad -o model.3mf model.scad`",
}


def extension_of(name: str | PurePath) -> str:
    """In lower case. That of a gzipped file has two parts, as in ".obj.gz"."""
    path = PurePath(str(name).lower())
    return PurePath(path.stem).suffix + ".gz" if path.suffix == ".gz" else path.suffix


def why_not_read(name: str | PurePath, known: tuple[str, ...]) -> str:
    """For a file whose extension is not among the known ones."""
    extension = extension_of(name)
    if advice := _CONVERSIONS.get(extension.removesuffix(".gz")) or _CONVERSIONS.get(extension):
        return f"warpvdb does not read {extension} files; {advice}"
    return f"its extension is not one of {listed(known)}"


def listed(extensions: tuple[str, ...]) -> str:
    plain = [each for each in extensions if not each.endswith(".gz")]
    packed = " (all but the last three also as .gz)" if extensions == READ_POINTS else " (meshes also as .gz)"
    return ", ".join(plain) + packed * (len(plain) < len(extensions))
