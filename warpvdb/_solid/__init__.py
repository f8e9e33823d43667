"""Triangle meshes in; out come their solids on lattices: which samples are inside, and how far from the surface.

`build.py` chooses by the sign, `auto.py` lists the steps of the usual one, and `thresholds.py` states its rule.
Kernels work in voxel units, with sample `ijk` at the point `ijk`. They take a batch of meshes, each on its own lattice,
and give each what it would get alone.

The folders import only from those before them: `topology`, `walls`, `binning`, `distance`, `sign`, `thin`.
"""
