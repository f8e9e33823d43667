"""Surfaces from values on a grid."""
