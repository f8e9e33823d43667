"""A closed surface in; seeded points for training out."""
