"""One module per outside format, and what they share. Knows nothing of the store."""
