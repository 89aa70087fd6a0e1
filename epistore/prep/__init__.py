"""Pure array code: windows, returns, statistics, normalizers, splits, rotations. No I/O."""
