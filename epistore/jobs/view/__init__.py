"""`view`: the report as a page on this machine, which plays every episode and saves marks as edits."""
