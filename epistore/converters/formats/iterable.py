"""Episodes given as Python dicts of arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

from epistore.converters.assembly.ends.cutting import Marks
from epistore.converters.assembly.episodic import name_columns
from epistore.converters.assembly.spool import EpisodeSpool
from epistore.converters.assembly.tables import to_table
from epistore.converters.containers.budget import Budget
from epistore.converters.containers.values import brief
from epistore.schemas.errors import DataError
from epistore.schemas.source import Account, Origin, ScanContext, Source

LABEL = "<iterable>"


def is_frame(value: Any) -> bool:
    """Whether a value is a pandas or polars frame. Neither is imported to tell."""
    return any(kind.__name__ == "DataFrame" for kind in type(value).__mro__)


def spool_episodes(episodes: Iterable[Any], context: ScanContext, origin: Origin) -> Source:
    """A source of episodes that can be parsed only in order. They wait on disk until they are written.

    Args:
        episodes: Dicts of arrays, or pandas or polars frames, with a row for each step. Single values become
            attributes, of which `name` and `task` are the episode's. Each is on disk before the next is asked
            for, so buffers may be reused. A `DataError` in place of a dict is raised, or with `skip_bad`
            listed as skipped.
        context: What the format's `scan` was given.
        origin: The file that they come from, with the format's name.
    """
    spool = EpisodeSpool(origin.path, context, Account())
    gathered: dict[str, tuple[str, ...]] = {}
    for index, episode in enumerate(episodes):
        try:
            if isinstance(episode, DataError):
                raise episode
            if is_frame(episode):
                from epistore.converters.formats.table import frames  # polars is slow to import

                episode = frames.as_episode(episode, context.recipe, gathered)
            if not isinstance(episode, Mapping):
                raise DataError(f"expected a dict of arrays, but found {brief(episode)}.")
            table = to_table(episode, context.recipe, Budget(), pictures=True)
            spool.add(table.text("name") or f"episode_{index}", table, Marks.of(table).last_ending())
        except DataError as error:
            spool.refuse(f"episode_{index}", error)
    source = spool.source(origin)
    name_columns(source, gathered)
    return source
