"""Several datasets of steps as one."""
