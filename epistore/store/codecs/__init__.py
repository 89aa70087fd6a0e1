"""One object for each encoding.

To add one, subclass `base.Codec`, name it in `schemas.manifest.Encoding`, and have `registry` choose it.
"""
