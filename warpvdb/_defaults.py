"""The options that the library and the command line share, and their defaults. It loads no Warp."""

from typing import Final, Literal, TypeAlias, get_args

Sign: TypeAlias = Literal["auto", "scene", "winding", "flood", "shell"]
SIGNS: Final = get_args(Sign)
Layout: TypeAlias = Literal["default", "dora", "hunyuan3d"]
LAYOUTS: Final = get_args(Layout)
Method: TypeAlias = Literal["marching", "sharp", "fitted"]
METHODS: Final = get_args(Method)

RESOLUTION: Final = 256
UNIT_BOUNDS: Final = (-0.5, 0.5)
ENCODING_RESOLUTION: Final = 512  # for the command; the function has no default
SIGN: Final = "auto"
METHOD: Final = "marching"
BAND: Final = 3.0  # voxels
SHELL_THICKNESS: Final = 2.0  # voxels

SAMPLE_COUNT: Final = 250_000  # for the command; the function has no default
NEAR: Final = 0.8
NOISE: Final = 0.01
SEED: Final = 0

MAX_PARTS: Final = 32
MAX_PART_VERTICES: Final = 64  # this and the next are what PhysX takes on a GPU
MAX_PART_POLYGONS: Final = 64
COLLIDER_ERROR: Final = 0.01  # of the longest side
COLLIDER_RESOLUTION: Final = 128
DENSITY: Final = 1000.0

CONNECTIVITY: Final = 26  # of dilation and erosion

PREVIEW_SIZE: Final = 512
PREVIEW_UP: Final = "y"
PREVIEW_BACKGROUND: Final = "white"

TIMEOUT: Final = 600.0  # seconds for each file of a folder run
