"""From a bag to its episodes."""

from pathlib import Path
from typing import Any

import numpy as np

from epistore.converters.assembly.keys.naming import STEP_LANGUAGE_KEYS
from epistore.converters.assembly.timed.source import timed_source
from epistore.converters.formats.bag.episodes import note_pauses, spans_of, tasks_of
from epistore.converters.formats.bag.folders import has_metadata
from epistore.converters.formats.bag.reading import read_streams
from epistore.converters.formats.bag.recording import Recording, open_recording
from epistore.converters.formats.bag.topic_fields import choose
from epistore.prep.alignment import rate_of
from epistore.schemas.errors import EpistoreError
from epistore.schemas.source import Account, Origin, ScanContext, Source


def scan_bag(path: Path, context: ScanContext) -> Source:
    account = Account()
    recording, faults = open_recording(path, context)
    if path.is_dir() and not has_metadata(path):
        account.note("A folder's files that a recorder split are one recording. A glob takes them singly.")
    try:
        for fault in faults:
            account.skip_or_raise(fault, context.recipe)
        return _episodes(path, recording, context, account)
    except EpistoreError as error:
        if context.only_looking or error.row is None:  # with a row, it is about one message
            table = recording.table(briefly=not context.only_looking) or ["none"]
            error.details += ["Its topics:", *(f"  {line}" for line in table)]
            error.lists_contents = True
        raise error.at(file=path) from None
    finally:
        recording.close()


def _episodes(path: Path, recording: Recording, context: ScanContext, account: Account) -> Source:
    recipe = context.recipe
    choices = choose(recording, recipe, account)
    streams, lead = read_streams(recording, choices, context, account, str(path))
    spans = spans_of(recording, streams, lead, recipe, account)
    note_pauses(streams, recipe, account)
    origin = Origin(str(path), "bag", metadata=_metadata(recording))
    name = path.resolve().name if path.is_dir() else Path(path.name.removesuffix(".zstd")).stem
    source = timed_source(streams, name, origin, account, recipe, spans)
    tasks = tasks_of(recording, source, lead, recipe, account)
    source.episodes = source.episodes.replace(tasks=[task or _task(recording) for task in tasks])
    return source


def _metadata(recording: Recording) -> dict[str, Any]:
    topics = {
        name: {"type": topic.type, "count": len(topic), "rate": round(rate_of(np.sort(topic.times)), 3)}
        for name, topic in recording.topics.items()
    }
    return {"topics": topics} | ({"custom_data": recording.metadata} if recording.metadata else {})


def _task(recording: Recording) -> str | None:
    """A key may have its recorder's name in front, as `lerobot.operator_prompt` has."""
    texts = {
        key.lower().rpartition(".")[2].removeprefix("operator_"): text
        for key, text in recording.metadata.items()
    }
    return next((texts[key] for key in STEP_LANGUAGE_KEYS if texts.get(key)), None)
