"""One pass over the messages of the chosen topics, which gives their streams."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from epistore.converters.assembly.spool import Spool
from epistore.converters.assembly.timed.streams import Stream
from epistore.converters.formats.bag.recording import Recording, Topic
from epistore.converters.formats.bag.topic_fields import HOW_TO_MAP, Choice
from epistore.converters.formats.bag.topic_reader import TopicReader
from epistore.prep.alignment import SECOND
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, ScanContext
from epistore.schemas.wording import listing


def read_streams(
    recording: Recording, choices: Sequence[Choice], context: ScanContext, account: Account, file: str
) -> tuple[list[Stream], int]:
    """The streams, and by how many nanoseconds their clock is ahead of log time."""
    recipe = context.recipe
    by_topic: dict[Topic, list[Choice]] = {}
    for choice in choices:
        by_topic.setdefault(choice.topic, []).append(choice)
    readers = []
    for topic, own in by_topic.items():
        reader = TopicReader(topic, own, recipe, account)
        if reader.begin(recording):
            readers.append(reader)
    for place, message, data in recording.messages([reader.topic for reader in readers]):
        readers[place].add(message, data)
    spool = Spool(context.scratch)
    streams = [stream for reader in readers for stream in reader.finish(spool, file)]
    if not streams and (reasons := [found.message for found in account.findings if found.kind == "left_out"]):
        raise DataError("none of its topics makes a field.", HOW_TO_MAP, details=reasons)
    streams = _with_distinct_action_columns(streams)
    _warn_of_skew(readers, recipe, account, file)
    leads = [np.array(reader.leads) for reader in readers if reader.leads and recipe.clock == "header"]
    return streams, int(np.median(np.concatenate(leads))) if leads else 0


def _with_distinct_action_columns(streams: list[Stream]) -> list[Stream]:
    """Two arms call their joints alike, so their columns begin with the names of the action's parts."""
    parts = [stream for stream in streams if stream.field.name.startswith("action/")]
    columns = [column for part in parts for column in part.field.columns or ()]
    if len(set(columns)) == len(columns):
        return streams
    renamed = []
    for stream in streams:
        field = stream.field
        if field.name.startswith("action/") and field.columns:
            prefix = field.name.removeprefix("action/")
            field = field.replace(columns=tuple(f"{prefix}.{column}" for column in field.columns))
        renamed.append(dataclasses.replace(stream, field=field))
    return renamed


def _warn_of_skew(readers: Sequence[TopicReader], recipe: Recipe, account: Account, file: str) -> None:
    skews = []
    for reader in readers:
        worst = max(reader.leads, key=abs, default=0)
        if abs(worst) > SECOND:
            skews.append(
                f"{reader.topic.name} ({abs(worst) / SECOND:,.1f} s {'ahead' if worst > 0 else 'behind'})"
            )
    if skews:
        account.warn(
            "clock_skew",
            f"{file}: header stamps are over a second from log time in {listing(skews)}. "
            f"All streams use --clock {recipe.clock}.",
        )
