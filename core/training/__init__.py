"""Sparse training of TopK and BatchTopK dictionaries."""
