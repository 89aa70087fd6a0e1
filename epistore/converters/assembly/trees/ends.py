"""Where the episodes within a run end."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from epistore.converters.assembly.ends.bounds import names_bounds
from epistore.converters.assembly.ends.cutting import Marks, add_done, is_mark, is_not_done
from epistore.converters.assembly.ends.segments import Cuts
from epistore.converters.assembly.tables import Table
from epistore.converters.assembly.trees.runs import Run
from epistore.converters.containers.arrays.trees import Tree
from epistore.schemas.source import Account


def flags_of(run: Run, names: Mapping[str, str], length: int, tree: Tree, account: Account) -> Table:
    """The arrays that may mark ends. They count in any group, as `meta/episode_ends` does."""
    table = Table(length)
    for part in run.parts:
        name, last_level = names[part.key], part.key.rpartition("/")[2]
        if not part.shape or part.size != part.shape[0] or part.picture:
            continue
        if is_not_done(name):
            table.arrays[name, part.key] = part.read(tree)
        elif is_mark(name, last_level) or names_bounds(last_level):
            table.arrays[name, last_level] = part.read(tree)
    add_done(table, account)
    return table


def cuts_of(run: Run, flags: Table, split_on: str, account: Account) -> Cuts:
    marks, steps = Marks.of(flags), flags.length
    # A recorder may leave `done` set from the success to the end, which makes no further episodes.
    first = int(marks.terminal.argmax()) if steps else 0
    if first < steps - 1 and marks.terminal[first:].all():
        account.note("A done flag that stays set to the end is read as the end of one episode.")
        marks = replace(marks, terminal=np.arange(steps) == steps - 1)
    cuts = Cuts.of(marks, split_on)
    if not run.name:
        account.note(marks.describe(split_on))
    elif len(cuts.ends) > 1:
        account.note(f"{marks.describe(split_on)} Add --split-on none to keep each group whole.")
    return cuts
