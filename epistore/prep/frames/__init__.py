"""Changing the pixels of frames."""
