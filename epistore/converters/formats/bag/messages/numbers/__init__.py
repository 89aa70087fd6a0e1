"""Messages as rows of named numbers."""
