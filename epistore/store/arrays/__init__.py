"""Zarr arrays: their metadata, and how their chunks are written, read and checked."""
