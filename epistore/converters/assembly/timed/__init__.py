"""From streams with their own times to episodes. Formats make `Stream`s and call `timed_source`."""
