"""Making the errors of a scan more helpful."""
