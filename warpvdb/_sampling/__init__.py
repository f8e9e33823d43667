"""From triangles to a solid on a lattice: which samples are inside, and how far each is from the surface.

Kernels here work in voxel units, with sample `ijk` at the point `ijk`. docs/architecture.md follows the steps.
"""
