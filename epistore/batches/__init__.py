"""Batches as NumPy arrays."""
