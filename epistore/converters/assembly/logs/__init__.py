"""Step logs: lists and dicts in any of the shapes that people save, whatever file they came from."""
