"""Patches in; out come the walls of the solid, the way that each faces, and caps over their holes."""
