"""One module for each command. It declares the flags, calls one job, and prints the result."""
