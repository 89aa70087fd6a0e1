"""Episodes given as Python dicts of arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

from epistore.converters.assembly.cutting import Marks
from epistore.converters.assembly.spool import EpisodeSpool
from epistore.converters.assembly.tables import to_table
from epistore.converters.containers.budget import Budget
from epistore.converters.containers.values import brief
from epistore.schemas.errors import DataError
from epistore.schemas.source import Account, Origin, ScanContext, Source

_LABEL = "<iterable>"


def scan(episodes: Iterable[Any], context: ScanContext) -> Source:
    """Consumes `episodes` once. Each is on disk before the next is asked for, so buffers may be reused."""
    spool = EpisodeSpool(_LABEL, context, Account())
    for index, episode in enumerate(episodes):
        try:
            if not isinstance(episode, Mapping):
                raise DataError(f"expected a dict of arrays, but found {brief(episode)}.")
            table = to_table(episode, context.recipe, Budget())
            spool.add(table.text("name") or f"episode_{index}", table, Marks.of(table).last_ending())
        except DataError as error:
            spool.refuse(f"episode_{index}", error)
    return spool.source(Origin(_LABEL, "iterable"))
