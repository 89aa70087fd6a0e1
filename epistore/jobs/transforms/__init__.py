"""Small steps from a source to a source."""
