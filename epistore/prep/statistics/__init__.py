"""Statistics that are gathered block by block."""
