"""The names with which another package adds a format.

It names a `Format` under the entry point group `epistore.formats`, and declares the format's flags as an
`Options` class. The format's `scan` returns a `Source`: from `spool_episodes`, or a subclass of its own.
"""

from epistore.converters.formats.iterable import spool_episodes
from epistore.converters.registry import Format
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Field
from epistore.schemas.options.base import Options, option
from epistore.schemas.source import Account, Origin, ScanContext, Source

__all__ = [
    "Account",
    "Episodes",
    "Field",
    "Format",
    "Options",
    "Origin",
    "ScanContext",
    "Source",
    "option",
    "spool_episodes",
]
