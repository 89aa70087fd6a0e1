"""Step logs: values nested in any way, as JSON, pickles or NumPy files."""
