"""Triangles in; out come the leaves near them, each with its faces. Also masks of samples on those leaves."""
