"""Applying a recipe to what was scanned: its episodes, fields and splits."""

import numpy as np

from epistore.converters.assembly.naming import mapped
from epistore.jobs.describe import chat
from epistore.jobs.describe.gamepad import drop_idle
from epistore.jobs.inputs.joined import Joined
from epistore.jobs.transforms.fields import Shaped
from epistore.jobs.transforms.filters import apply_filters
from epistore.prep.observations import default_obs_keys, find_fields
from epistore.prep.splits import split_episodes
from epistore.schemas.errors import DataError, UsageError, unknown_name
from epistore.schemas.fields import short_name
from epistore.schemas.recipe import Recipe, matches
from epistore.schemas.source import Source
from epistore.schemas.wording import choices, counted, listing


def choose_episodes(source: Joined, recipe: Recipe) -> None:
    """Applies the filters, once every `keep` and `drop` is known to name something."""
    seen = source.account.left_out | {
        field.name: field.source_name
        for table in (source.fields, source.episode_fields)
        for field in table.values()
    }
    for option in ("keep", "drop"):
        for pattern in getattr(recipe, option):
            if not any(matches(pattern, *names) for names in seen.items()):
                raise UsageError(f"--{option} '{pattern}' matches no field.", choices(pattern, sorted(seen)))
    for name, target in recipe.mapping.items():
        known = [*(path or field for field, path in seen.items()), *source.account.understood]
        if not any(mapped(path, {name: target}) for path in known):
            raise UsageError(f"--map '{name}={target}' matches nothing in the source.", choices(name, known))
    apply_filters(source, recipe)
    if (key := recipe.filter_key) is not None:
        if key not in source.episodes.splits:
            raise unknown_name("mask or split", key, list(source.episodes.splits))
        if lacking := [part.label for part in source.parts if key not in part.episodes.splits]:
            raise UsageError(
                f"there is no mask named '{key}' in {listing(lacking)}.", "Leave those files out."
            )
        source.select(source.episodes.splits[key])
        source.account.notes.append(
            f"Only the {counted(len(source.episodes), 'episode')} of '{key}' are taken."
        )
    if recipe.drop_idle is not None:
        drop_idle(source, recipe.drop_idle)


def shape(source: Joined, recipe: Recipe) -> Source:
    """The source with its final fields and splits."""
    if not source.episodes.steps:
        reasons = [skipped.reason for skipped in source.account.skipped[:3]]
        raise DataError("no episode has any steps.", "Check the recording, and the filters.", details=reasons)
    shaped = Shaped(source, recipe)
    if not shaped.fields:
        raise UsageError("--keep and --drop leave no field.", "Keep at least one.")
    chat.check_whole(shaped, source.parts)
    episodes, account = shaped.episodes, shaped.account
    if chat.is_mixed(shaped):
        account.note("Preference pairs are mixed with other rows: choose with ChatDataset's pairs=.")
    if not recipe.obs_keys:
        _note_unjoined(shaped)
    if recipe.val_ratio is not None:
        if replaced := [name for name in ("train", "valid") if name in episodes.splits]:
            account.notes.append(f"--val-ratio replaces the source's {' and '.join(replaced)}.")
        items = chat.item_numbers(shaped)
        drawn = split_episodes(int(items[-1]) + 1, recipe.val_ratio, recipe.seed)
        drawn = {name: np.flatnonzero(np.isin(items, members)) for name, members in drawn.items()}
        shaped.episodes = episodes.replace(splits={**episodes.splits, **drawn})
    elif "train" in episodes.splits and (
        lacking := [part.label for part in source.parts if "train" not in part.episodes.splits]
    ):
        remedy = "Add --val-ratio to split all episodes anew."
        account.warn(
            "unsplit", f"'train' has no episode of {listing(lacking, 3)}, which has no such mask. {remedy}"
        )
    return shaped


def _note_unjoined(source: Source) -> None:
    joined = default_obs_keys(source.fields)
    arrays = (f for f in source.fields.values() if f.role == "observation" and f.kind == "array")
    if apart := [f.name for f in arrays if len(f.shape) > 1 and short_name(f.name) not in joined]:
        source.account.note(
            f"Datasets join only vectors into obs. Name these in obs_keys to have them too: {listing(apart)}."
        )


def obs_keys(source: Source, recipe: Recipe) -> tuple[str, ...]:
    if not recipe.obs_keys:
        return default_obs_keys(source.fields)
    return tuple(
        short_name(field.name) for field in find_fields(source.fields, recipe.obs_keys, "array", "--obs-keys")
    )
