"""Defaults that several public signatures share."""

from typing import Final

BAND: Final = 3  # voxels to each side of a surface
METHOD: Final = "marching"
CONNECTIVITY: Final = 26  # of dilation and erosion
PREVIEW_SIZE: Final = 512
PREVIEW_UP: Final = "y"
PREVIEW_BACKGROUND: Final = "white"
