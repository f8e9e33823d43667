"""Rigid bodies and robots as simulators read them: MJCF, URDF and USD Physics. `files.py` is the way in."""
