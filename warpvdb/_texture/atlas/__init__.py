"""Texture coordinates for a surface. `unwrap` lists the steps."""
