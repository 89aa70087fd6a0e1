"""Descriptions of a source, for reports."""
