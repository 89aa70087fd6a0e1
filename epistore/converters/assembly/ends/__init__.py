"""Where episodes end in a run of steps."""
