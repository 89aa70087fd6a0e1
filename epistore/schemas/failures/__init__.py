"""What turns a failure or an interrupt into one of the errors of `errors.py`."""
