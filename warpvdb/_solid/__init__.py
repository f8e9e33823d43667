"""From triangles to a solid on a lattice: which samples are inside, and how far each is from the surface.

Kernels here work in voxel units, with sample `ijk` at the point `ijk`. They take a batch of meshes, each on its own
lattice, and give each what it would get alone. docs/architecture.md follows the steps.
"""
