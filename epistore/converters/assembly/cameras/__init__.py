"""Cameras whose frames lie in files of their own: pictures, or videos."""
