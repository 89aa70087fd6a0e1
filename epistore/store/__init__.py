"""The Zarr layout: writer, fast reader, integrity. Knows nothing of outside formats."""
