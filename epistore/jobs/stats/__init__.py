"""Fitting statistics on a source."""
