"""Writing LeRobot datasets."""
