"""What a surface was asked to be. Quick to import: it has no kernels."""

from dataclasses import dataclass

from warpvdb._solid.options import SolidOptions


@dataclass(frozen=True)
class Intent:
    """The pipeline's options that make a surface differ from its input on purpose."""

    solid: SolidOptions
    max_faces: int | None
    method: str = "marching"
    tolerance: float | None = None
    exact: bool = False
    """Whether the surface is the repaired input, so that voxels had no say in where it lies."""
