"""Commands, flags and help. A flag that is not given is left out, so its default has one home."""

import argparse
import re
from typing import Any, NoReturn

from warpvdb._defaults import COLLIDER_RESOLUTION, DENSITY, LAYOUTS, MAX_PARTS, METHODS, RESOLUTION, SIGNS, TIMEOUT
from warpvdb._extensions import listed
from warpvdb._jobs.commands import COMMANDS, EXTENSIONS
from warpvdb._version import __version__

_ABOUT = {
    "repair": (
        "make any mesh sound, keeping its own triangles",
        "part.stl sound.stl",
        "plate.3mf sound.3mf --per-part",
    ),
    "remesh": (
        "turn any mesh into a closed, manifold surface",
        "scan.obj closed.ply -r 512",
        "assets/ closed/ --report",
    ),
    "simplify": (
        "fewer faces for any mesh, with its textures",
        "hero.glb light.glb --max-faces 5000",
        "hero.glb light.glb --ratio 0.5 0.25 0.1",
    ),
    "sdf": ("signed distances in a band around a mesh", "part.stl part.vdb --band 5", "assets/ fields/ --format nvdb"),
    "voxelize": ("the voxels that a mesh touches or fills", "chair.glb chair.binvox -r 64 --solid", "assets/ voxels/"),
    "surface": ("the closed surface of a field or of voxels", "part.vdb part.ply", "fields/ meshes/ --format glb"),
    "sample": (
        "points and their signed distances, for training",
        "chair.glb chair.npz -n 100000",
        "assets/ samples/ --layout dora",
    ),
    "encode": (
        "a mesh as the flexible dual grid of TRELLIS.2",
        "chair.glb chair.vxz --materials",
        "assets/ encoded/ --normalize",
    ),
    "collider": (
        "convex parts and mass, for a simulator",
        "mug.obj mug.xml --density 2400 --free",
        "arm.urdf arm_convex.urdf",
        "assets/ bodies/ --format urdf",
    ),
    "reconstruct": (
        "a surface through a point cloud",
        "scan.xyz scan.ply -r 512",
        "site.laz site.ply --open --keep-colors",
        "scans/ meshes/ --max-faces 50000",
    ),
    "info": ("what is wrong with a mesh, or what a grid file holds", "scan.obj", "assets/ --json"),
    "compare": (
        "how near a surface is to its source",
        "scan.obj closed.ply",
        "scan.obj closed.ply --within 0.5 --json",
    ),
    "preview": ("a shaded picture; the backs of faces are red", "scan.obj scan.png --view 0 -1 1", "assets/ pictures/"),
}


def _flag(*names: str, help: str, **details: Any) -> tuple[tuple[str, ...], dict[str, Any]]:
    return names, {"help": help, **details}


def _switch(name: str, help: str) -> tuple[tuple[str, ...], dict[str, Any]]:
    return _flag(name, help=help, action="store_true")


def _unit(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


_OPTIONS = {
    "unit": _flag(
        "--unit",
        type=_unit,
        metavar="U",
        help="the input's, where it does not say or is wrong: m, cm, mm, in or metres",
    ),
    "asset_root": _flag("--asset-root", metavar="DIR", help="textures may lie anywhere below it (in a folder run, IN)"),
    "normalize": _switch("--normalize", "fit each input into the cube from -0.5 to 0.5 first; the matrix back is kept"),
    "bounds": _flag(
        "--bounds", type=float, nargs="+", metavar="X", help="a fixed box for the voxels: LOW HIGH, or two triples"
    ),
    "max_parts": _flag(
        "--max-parts",
        type=int,
        metavar="N",
        help=f"at most N convex parts ({MAX_PARTS}; with --tolerance, as many as it takes)",
    ),
    "max_vertices": _flag("--max-vertices", type=int, metavar="N", help="of each part ({default})"),
    "density": _flag("--density", type=float, metavar="D", help=f"in kg per cubic metre ({DENSITY:g}: water)"),
    "mass": _flag("--mass", type=float, metavar="M", help="in kg, instead of --density"),
    "free": _switch("--free", "a body that moves; otherwise it stays where it is put"),
    "layout": _flag("--layout", choices=LAYOUTS, help="named arrays: ours, or those that a project's loader reads"),
    "materials": _switch("--materials", "also base colour, metallic, roughness and alpha"),
    "resolution": _flag("-r", "--resolution", type=int, metavar="R", help="voxels along the longest side ({default})"),
    "voxel_size": _flag("--voxel-size", type=float, metavar="H", help="in world units, instead of -r"),
    "sign": _flag("--sign", choices=SIGNS, help="what counts as inside ({default})"),
    "fill_cavities": _switch("--fill-cavities", "also fill the voids that were modelled"),
    "close_gaps": _flag(
        "--close-gaps",
        type=float,
        metavar="N",
        help="with --sign auto or scene: fill spaces that are reached only through openings narrower than N voxels; "
        "with flood: seal slits up to N voxels",
    ),
    "thickness": _flag("--thickness", type=float, metavar="T", help="with --sign shell: in world units (two voxels)"),
    "offset": _flag("--offset", type=float, metavar="D", help="grow by D world units, or shrink if negative"),
    "method": _flag("--method", choices=METHODS, help="how the surface is made ({default})"),
    "max_faces": _flag("--max-faces", type=int, metavar="N", help="at most N faces, still closed and manifold"),
    "tolerance": _flag(
        "--tolerance",
        type=float,
        metavar="D",
        help="as few faces as stay within D world units; with no -r or --voxel-size, remesh is then repair",
    ),
    "min_part": _flag("--min-part", type=float, metavar="S", help="drop pieces shorter than this share of the model"),
    "ratio": _flag("--ratio", type=float, nargs="+", metavar="R", help="at most this share of the faces"),
    "lock_boundary": _switch("--lock-boundary", "keep boundaries vertex for vertex, so that tiles still meet"),
    "per_part": _switch("--per-part", "repair each of the file's objects by itself"),
    "keep_colors": _switch("--keep-colors", "carry the input's colours over to the new vertices"),
    "open": _switch("--open", "a surface only where there are points; otherwise it is closed"),
    "viewpoint": _flag(
        "--viewpoint", type=float, nargs=3, metavar=("X", "Y", "Z"), help="where the scanner stood (the file's)"
    ),
    "texture_size": _flag(
        "--texture-size", type=int, metavar="N", help="bake materials and normals into N x N textures"
    ),
    "band": _flag("--band", type=float, metavar="N", help="voxels to each side of the surface ({default:g})"),
    "solid": _switch("--solid", "also the voxels inside"),
    "iso": _flag("--iso", type=float, metavar="V", help="the field's value on the surface ({default:g})"),
    "name": _flag("--name", help="which grid, in a file that holds several"),
    "count": _flag("-n", "--count", type=int, metavar="N", help="how many points ({default})"),
    "near": _flag("--near", type=float, metavar="S", help="the share of points near the surface ({default})"),
    "noise": _flag("--noise", type=float, metavar="S", help="their spread, as a share of the longest side ({default})"),
    "seed": _flag("--seed", type=int, metavar="N", help="of the random points ({default})"),
    "size": _flag("--size", type=int, metavar="N", help="pixels a side ({default})"),
    "view": _flag("--view", type=float, nargs=3, metavar=("X", "Y", "Z"), help="direction from the object to the eye"),
    "up": _flag("--up", choices=tuple("yz"), help="the input's upward axis, where it does not say or is wrong"),
    "axis": _flag(
        "--axis", choices=tuple("xyz"), help="without --view, a field is sliced across this axis ({default})"
    ),
}
# Where a flag means something else to one command.
_OWN_OPTIONS: dict[tuple[str, str], dict[str, Any]] = {
    ("preview", "up"): {"choices": tuple("xyz"), "help": "the axis that points up (the file's, else y)"},
    ("remesh", "method"): {"help": "how the surface is made (marching, or fitted if a closed part is thin)"},
    ("sample", "method"): {"help": "label against this surface from voxels, and not against the repaired mesh"},
    ("collider", "tolerance"): {
        "help": "how far the parts may reach from the solid, in the input's units (1%% of its longest side); "
        "without --max-parts it is met, or the command fails"
    },
    ("collider", "resolution"): {
        "help": f"voxels along the longest side, for --offset, --close-gaps and --sign shell ({COLLIDER_RESOLUTION})"
    },
    ("collider", "thickness"): {
        "help": "of the walls that sheets become, in world units (a 1,000th of the model; two voxels with --sign shell)"
    },
    ("collider", "asset_root"): {"help": "textures and a URDF's packages may lie below it (in a folder run, IN)"},
    ("simplify", "max_faces"): {
        "nargs": "+",
        "help": "at most N faces. Several values, here or in --ratio, write OUT_lod1, OUT_lod2 and so on",
    },
    ("simplify", "tolerance"): {"help": "as few faces as stay within D world units of the input"},
    ("repair", "thickness"): {"help": "of the walls that sheets become, in world units (a 1,000th of the model)"},
    ("repair", "tolerance"): {"help": "as few faces as stay within D world units of the input"},
    ("repair", "close_gaps"): {
        "help": "fill spaces that are reached only through openings under N 256ths of the model"
    },
}
_METHOD_FLAGS = {"sharp": "keep edges and corners", "fitted": "also draw the surface onto the input mesh"}
FOLDER_FLAGS = {
    "format": _flag("--format", metavar="EXT", help="the outputs' extension"),
    "workers": _flag("--workers", type=int, metavar="N", help="processes for each device"),
    "timeout": _flag("--timeout", type=float, metavar="S", help=f"seconds for each file ({TIMEOUT:g})"),
    "force": _switch("--force", "also redo what is up to date"),
    "overwrite": _switch("--overwrite", "also replace files that this command did not write from this input"),
    "report": _flag("--report", nargs="?", const=True, metavar="FILE", help="write a page (OUT/report.html)"),
    "ray": _flag("--ray", metavar="ADDRESS", help="run on a Ray cluster; 'local' starts one"),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **details: Any) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=layout, argument_default=argparse.SUPPRESS, allow_abbrev=False, **details)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # argparse takes -1e-3 for a flag

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"warpvdb: {' '.join(message.splitlines())}; see `{self.prog} --help`\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="warpvdb",
        description="Any mesh to a closed surface, voxels or distances, on the GPU or the CPU.",
        epilog=_examples("remesh") + "\n\nexit status: 0 done, 1 some input failed, 2 wrong call",
    )
    parser.add_argument("--version", action="version", version=f"warpvdb {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (about, *_) in _ABOUT.items():
        description = f"{about[0].upper()}{about[1:]}."
        command = commands.add_parser(name, help=about, description=description, epilog=_examples(name))
        if name == "compare":
            _add_comparison_arguments(command)
        else:
            _add_arguments(command, name)
        _add_common_flags(command)
    return parser


def _examples(command: str) -> str:
    return "\n  ".join(["examples:", *(f"warpvdb {command} {each}" for each in _ABOUT[command][1:])])


def _add_arguments(parser: argparse.ArgumentParser, name: str) -> None:
    command = COMMANDS.get(name)
    reads = listed(EXTENSIONS[command.reads if command else "either"])
    robots = "; or one robot's .urdf" * (name == "collider")
    parser.add_argument("source", metavar="IN", help=f"a file or a folder of them: {reads}{robots}")
    if command:
        parser.add_argument(
            "target", metavar="OUT", help=f"a file ({' '.join(EXTENSIONS[command.writes])}) or a folder"
        )
        folders = parser.add_argument_group(f"when IN is a folder (outputs are {command.default_format} by default)")
        for key, (names, details) in FOLDER_FLAGS.items():
            folders.add_argument(*names, dest=key, **details)
    for key in command.defaults if command else ["name", "asset_root", "unit", "up"]:
        names, details = _OPTIONS[key]
        details = details | _OWN_OPTIONS.get((name, key), {})
        default = command and command.defaults[key]
        about = details["help"].format(default=RESOLUTION if key == "resolution" and not default else default)
        parser.add_argument(*names, dest=key, **(details | {"help": about}))
        for method, effect in _METHOD_FLAGS.items() if key == "method" else ():
            parser.add_argument(f"--{method}", dest=key, action="store_const", const=method, help=effect)


def _add_comparison_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help=f"a mesh file: {listed(EXTENSIONS['mesh'])}")
    parser.add_argument("target", metavar="SURFACE", help="the mesh file that was made from it")
    about = "area farther than D world units is new or lost (1%% of the source's longest side)"
    parser.add_argument("--within", type=float, metavar="D", default=None, help=about)


def _add_common_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default=None, help="cpu or cuda:N (a GPU if there is one; for a folder, all)")
    parser.add_argument("--json", action="store_true", default=False, help="print the result as JSON")
    parser.add_argument("-q", "--quiet", action="store_true", default=False, help="print only failures")
