"""The versions of the package and of the store format."""

__version__ = "0.1.0"

FORMAT_VERSION = 2  # the newest. A store has the oldest version that has all its encodings.
