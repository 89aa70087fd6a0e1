"""`fit-norm`: statistics of a store or a source, in the form that a trainer reads."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

from epistore.converters.trainers import TRAINERS, Trainer, files
from epistore.converters.trainers.fit import Fit
from epistore.converters.trainers.formulas import blow_ups
from epistore.jobs.convert.commit import shared_metadata
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs import scan
from epistore.jobs.inputs.discover import PathArgument
from epistore.jobs.inputs.recipes import RecipeArgument, make_recipe
from epistore.jobs.outputs import check_output, write_output
from epistore.jobs.stats.action_chunks import fit_chunks
from epistore.jobs.stats.fitting import fit_stats, has_stats
from epistore.jobs.transforms import pipeline
from epistore.prep.actions.deltas import delta_keys, name_mismatch
from epistore.prep.observations import find_fields
from epistore.prep.splits import fitting_split
from epistore.schemas.chat import is_chat
from epistore.schemas.chunking import ActionChunks, Dimensions, Pooling, dimensions
from epistore.schemas.errors import DataError, UsageError, unknown_name
from epistore.schemas.fields import short_name
from epistore.schemas.limits import MAX_STAT_DIMS
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.schemas.stats import Stats
from epistore.schemas.windows import WindowSpec, whole_number
from epistore.schemas.wording import counted
from epistore.store.reader import Store
from epistore.store.remote.location import Location, resolved
from epistore.store.stats import check_new_name, write_stats


class Fitted(NamedTuple):
    """`document` is what the file holds, as JSON values, and `beside` has those of further files."""

    document: dict[str, Any]
    stats: Stats
    obs_keys: tuple[str, ...]
    warnings: list[str]
    beside: dict[str, dict[str, Any]]
    written: list[Path]
    state_keys: list[str]


def fit_norm(
    path: scan.Paths,
    output: PathArgument | None = None,
    *,
    trainer: str = "native",
    split: str | None = None,
    save: str | None = None,
    image_stats: bool = False,
    horizon: int | None = None,
    delta: Dimensions = None,
    state_keys: str | Sequence[str] | None = None,
    leave_alone: Dimensions = None,
    pooling: Pooling | None = None,
    obs_horizon: int | None = None,
    action_horizon: int | None = None,
    mode: str | None = None,
    name: str | None = None,
    obs_keys: str | Sequence[str] | None = None,
    config: RecipeArgument = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Fitted:
    """Fits statistics on `split`: by default `train` where it has episodes, else all; "all" for all.

    Writes them to `output`, a file or a folder, and with `save` adds them to the store under that name.
    """
    if trainer not in TRAINERS:
        raise unknown_name("trainer", trainer, list(TRAINERS))
    own, recipe, progress = TRAINERS[trainer], make_recipe(config, options), progress or Progress()
    if mode is not None and mode not in own.modes:
        raise unknown_name(f"mode of {trainer}", mode, list(own.modes))
    has_pads = obs_horizon is not None or action_horizon is not None
    pooling = pooling or ("windows" if has_pads or (save and trainer == "native") else own.pooling)
    if pooling not in get_args(Pooling) or (pooling == "per-offset" and (trainer != "gr00t" or save)):
        raise UsageError(
            f"--pooling is '{pooling}'.", "Choose repeat, complete or windows. per-offset is gr00t's."
        )
    if horizon is None and (delta is not None or has_pads):
        raise UsageError("deltas and windows are of chunks of actions.", "Add the trainer's --horizon.")
    with scan.opened(path, recipe, workers, progress) as (source, paths):
        target = _target(output, own, paths)
        if save is not None:
            if not isinstance(source, Store):
                cause = "--save keeps statistics in a store, so it needs one store and no flag that selects."
                raise UsageError(cause, "Convert the data first, or write a file with -o.")
            check_new_name(source.files, save)
        if "action" not in source.fields and not (horizon is None and leave_alone is None):
            raise UsageError("there are no actions to fit.", "Name them with --action-keys or --map.")
        states = Recipe.of({"obs_keys": state_keys}).obs_keys
        width = getattr(source.fields.get("action"), "width", 0)
        alone = dimensions("--leave-alone", leave_alone, width)
        chunking = None
        threads = Executor(workers).workers
        if horizon is not None:
            relative = dimensions("--delta", delta, width)
            usual = source.manifest.recipe if isinstance(source, Store) else recipe
            window = _window(whole_number("--horizon", horizon), pooling, obs_horizon, action_horizon, usual)
            chunking = ActionChunks(
                window,
                window.pad_before,
                relative,
                delta_keys(source.fields, states, relative, "--state-keys"),
            )
            if pooling == "per-offset" and horizon * width > MAX_STAT_DIMS:
                raise UsageError(
                    f"--horizon times the action's width is past {MAX_STAT_DIMS:,}.", "Shorten it."
                )
        stats = replace(
            _fit_columns(source, split, image_stats, threads, progress), chunking=chunking, left_alone=alone
        )
        name = name or resolved(paths[0]).name.partition(".")[0]
        keys, metadata = _obs_keys(source, recipe, obs_keys), shared_metadata(source.origins)
        fit = Fit(source, stats, keys, states, name, mode or next(iter(own.modes)), metadata)
        if chunking is not None:
            chunks = fit_chunks(source, stats.episodes, chunking, pooling == "per-offset", threads, progress)
            if pooling == "per-offset":
                fit.per_offset = chunks
            else:
                fit.stats = replace(stats, fields={**stats.fields, "action": chunks})
            fit.warnings += name_mismatch(source.fields, chunking)
        document = own.document(fit)
        beside = files.plain(fit.beside)
        warnings = _left_out(source, stats) + fit.warnings + _blow_ups(fit, trainer, mode)
        fitted = Fitted(
            files.plain(document),
            fit.stats,
            keys,
            warnings,
            beside,
            [],
            [short_name(f.name) for f in fit.states] if own.observes == "state" else [],
        )
        if target is not None:
            contents = {target.with_name(file): files.encode(more, file) for file, more in fit.beside.items()}
            for file, data in ({target: files.encode(document, own.file)} | contents).items():
                write_output(file, data)
                fitted.written.append(file)
        if save is not None and isinstance(source, Store):
            write_stats(source.files, save, fit.stats)
        return fitted


def _target(output: PathArgument | None, trainer: Trainer, sources: Sequence[Location]) -> Path | None:
    if output is None:
        return None
    is_folder = Path(output).is_dir() or os.fspath(output).endswith("/")
    check_output(target := Path(output, trainer.file) if is_folder else Path(output), sources)
    return target


def _window(
    horizon: int, pooling: Pooling, observed: int | None, acted: int | None, usual: Recipe
) -> WindowSpec:
    if pooling != "windows":
        return WindowSpec(horizon, 0, horizon - 1 if pooling == "repeat" else 0)
    observed = min(usual.obs_horizon, horizon) if observed is None else observed
    return WindowSpec.from_horizons(horizon, observed, usual.action_horizon if acted is None else acted)


def _fit_columns(source: Source, split: str | None, images: bool, threads: int, progress: Progress) -> Stats:
    cameras = [
        f for f in source.fields.values() if images and f.kind == "image" and f.role != "next_observation"
    ]
    if not (names := [name for name, field in source.fields.items() if has_stats(field) or field in cameras]):
        raise UsageError(
            "there are no numbers to fit.",
            "Tokens need no statistics." if is_chat(source.fields) else "For cameras, add --image-stats.",
        )
    groups = [[source.fields[name] for name in group] for group in source.read_groups(names)]
    stats = fit_stats(source.read, groups, source.episodes, _split(source, split), threads, progress)
    return replace(stats, fields={name: stats[name] for name in names})


def _blow_ups(fit: Fit, trainer: str, mode: str | None) -> list[str]:
    """For every mode that the trainer may use, unless one is named. Ours is minmax unless told."""
    own, fields = TRAINERS[trainer], fit.source.fields
    modes = own.modes if mode is None and trainer != "native" else {fit.mode: own.modes[fit.mode]}
    observed = [f for f in fields.values() if f.role == "observation" and f.kind == "array"]
    if own.observes != "all":
        observed = (
            fit.states
            if own.observes == "state"
            else find_fields(fields, fit.obs_keys, "array", "--obs-keys")
        )
    judged = [(field, fit.stats[field.name]) for field in observed if field.name in fit.stats.fields]
    judged += [(fields["action"], fit.action)] if "action" in fit.stats.fields else []
    return [warning for field, stats in judged for warning in blow_ups(trainer, modes, field, stats)]


def _obs_keys(source: Source, recipe: Recipe, given: str | Sequence[str] | None) -> tuple[str, ...]:
    if (own := Recipe.of({"obs_keys": given})).obs_keys:
        return pipeline.obs_keys(source, own)
    return source.manifest.obs_keys if isinstance(source, Store) else pipeline.obs_keys(source, recipe)


def _split(source: Source, name: str | None) -> str | None:
    episodes = source.episodes
    if name is None:
        return fitting_split(episodes.splits, episodes.lengths)
    if name not in episodes.splits:
        if name == "all":
            return None
        raise unknown_name("split", name, [*episodes.splits, "all"])
    if not episodes.lengths[episodes.splits[name]].any():
        raise DataError(f"the split '{name}' has no steps to fit on.", "Choose another --split.")
    return name


def _left_out(source: Source, stats: Stats) -> list[str]:
    found = [finding.message for finding in source.account.findings]
    found += [f"Skipped {skip.file} {skip.episode or ''}: {skip.reason}" for skip in source.account.skipped]
    for name, field in source.fields.items():
        if name in stats.fields:
            values = stats[name].count * field.width
            if missing := values - int(stats[name].finite.sum()):
                where = "`epistore inspect` tells where"
                found.append(f"{name} has NaN or infinity in {counted(missing, 'value')}, left out; {where}.")
        elif field.kind == "array" and field.role != "next_observation":
            found.append(f"{name} has {field.width:,} dimensions, too many for statistics.")
    return found
