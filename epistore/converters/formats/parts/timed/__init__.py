"""Recordings whose tables and cameras have their own times, and so are not joined row by row."""
