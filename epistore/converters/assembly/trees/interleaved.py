"""Arrays in which the steps of several episodes take turns, and an id tells them apart."""

import numpy as np

from epistore.converters.assembly.ends.cutting import is_episode_id
from epistore.converters.assembly.trees.runs import Reading, Run, action_of, field_names
from epistore.converters.containers.arrays.trees import Tree
from epistore.schemas.recipe import Recipe


def by_ids(run: Run, tree: Tree, recipe: Recipe) -> Reading | None:
    """A run for each id, or None if the ids do not take turns."""
    action = action_of(run.parts, recipe)
    if action is None or not action.shape or recipe.split_on == "none":
        return None
    length = action.shape[0]
    names = field_names([part.key for part in run.parts], recipe)
    timed = [part for part in run.parts if part.shape[:1] == (length,)]
    columns = [part for part in timed if part.size == length and not part.picture]
    id_part = next((part for part in columns if is_episode_id(names[part.key].rpartition("/")[2])), None)
    if id_part is None:
        return None
    ids, codes = np.unique(id_part.read(tree).ravel(), return_inverse=True)
    changes = codes[1:] != codes[:-1]
    if changes.sum() < max(len(ids), 1):  # no id comes back
        return None
    is_end = np.zeros(length, bool)
    for part in columns:
        if names[part.key] in ("done", "truncated") and part.is_series:
            is_end |= part.read(tree).ravel() > 0.5
    # Ids also come back where several recordings lie end to end, but then only after whole episodes.
    unflagged = (changes & ~is_end[:-1]).sum()
    if 2 * unflagged <= (changes.sum() if is_end.any() else len(changes)):
        return None
    stem = f"{run.name}/" if run.name else ""
    rows_of_ids = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    runs = [
        Run(f"{stem}episode_{own}", run.home, [part.picked(rows) for part in timed])
        for own, rows in zip(ids.tolist(), rows_of_ids, strict=True)
    ]
    return Reading(runs, f"Rows with the same {id_part.key} are brought together, in the order of the ids.")
