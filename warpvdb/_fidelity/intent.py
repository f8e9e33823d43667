"""What a surface was asked to be. Quick to import: it has no kernels."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Intent:
    """The pipeline's options that make a surface differ from its input on purpose."""

    sign: str = "auto"
    offset: float = 0.0
    close_gaps: float = 0.0
    thickness: float = 0.0  # for a shell's default, two voxels
    max_faces: int | None = None

    def shift(self, voxel_size: float) -> float:
        """How far outside the input the surface is meant to lie."""
        return self.offset + (self.thickness or 2 * voxel_size) / 2 * (self.sign == "shell")
