"""Hints: what may spoil an episode, found by comparing it with the rest."""
