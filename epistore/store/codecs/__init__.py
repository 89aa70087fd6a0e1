"""One object for each encoding. To add one, subclass `base.Codec` and list it in `registry`."""
