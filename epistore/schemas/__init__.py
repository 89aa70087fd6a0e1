"""Frozen, validated types that every other layer shares. No I/O."""
