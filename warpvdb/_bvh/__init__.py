"""Queries that stand on their own: the BVH, dense flood fill and the hash table."""
