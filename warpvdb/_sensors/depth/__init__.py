"""Fusing depth images into truncated signed distances (Curless and Levoy 1996), on hashed leaves (Nießner et al. 2013).

In: a `Frame` at a time. Out: a `SparseField`. `volume.py` lists the steps.
"""
