"""Where a source's episodes terminate, and what follows their last step: what a value function must know."""

from collections.abc import Iterable

import numpy as np

from epistore.converters.assembly.keys.naming import TERMINALS
from epistore.prep.blocks import read_blocks
from epistore.schemas.episodes import TERMINATED, UNKNOWN
from epistore.schemas.fields import Array, Field, Ints, next_name
from epistore.schemas.source import Source


def terminal_rows(source: Source) -> Ints:
    """The sorted rows of the steps after which no reward follows.

    An episode's ending decides for its last step. Where that is unknown, and inside an episode, flags do.
    """
    episodes = source.episodes
    has_steps = episodes.lengths > 0
    last, endings = episodes.ends[has_steps] - 1, episodes.endings[has_steps]
    undecided = np.setdiff1d(_flagged_terminal(source), last[endings != UNKNOWN])
    return np.union1d(undecided, last[endings == TERMINATED])


def have_final(source: Source, fields: Iterable[Field]) -> Array:
    """For each episode, whether all these fields have a row after its last step."""
    complete = np.ones(len(source.episodes), bool)
    for field in fields:
        if next_name(field.name) not in source.fields:
            complete &= source.episodes.finals.get(field.name, False)
    return complete


def _flagged_terminal(source: Source) -> Ints:
    """A flag that is named for termination comes first. A plain `done` counts unless it is a timeout."""
    flags = {name: f for name, f in source.fields.items() if f.kind == "array" and f.width == 1}
    for name, field in flags.items():
        if name != "truncated" and (field.source_name or name).lower() in TERMINALS:
            return _rows_set(source, name)
    if "done" not in flags:
        return np.arange(0)
    if "truncated" not in flags:
        return _rows_set(source, "done")
    return np.setdiff1d(_rows_set(source, "done"), _rows_set(source, "truncated"))


def _rows_set(source: Source, name: str) -> Ints:
    found = [start + np.flatnonzero(values > 0.5) for start, values in read_blocks(source, name)]
    return np.concatenate([np.arange(0), *found])
