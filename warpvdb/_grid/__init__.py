"""Sets of voxels as sorted tables of 8³ leaves, and the algebra on their masks."""
