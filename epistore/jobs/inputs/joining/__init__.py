"""Making one source of several."""
