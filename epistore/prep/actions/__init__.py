"""Arithmetic on actions: deltas, rotations and packed gamepad controls."""
