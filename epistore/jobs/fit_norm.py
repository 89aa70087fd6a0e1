"""`fit-norm`: statistics of a store or a source, in the form that a trainer reads."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from epistore.converters.trainers import TRAINERS, files
from epistore.converters.trainers.fit import Fit
from epistore.converters.trainers.trainer import Trainer
from epistore.jobs.convert.commit import shared_metadata
from epistore.jobs.domains import domain_of
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.discover import PathArgument
from epistore.jobs.inputs.opening import Sources, find_sources, open_sources
from epistore.jobs.inputs.recipes import RecipeArgument
from epistore.jobs.outputs import check_output, write_output
from epistore.jobs.stats.action_chunks import fit_chunks
from epistore.jobs.stats.chunk_options import choose_chunks, choose_pooling, choose_window
from epistore.jobs.stats.conventions import adapt_source, choose_convention, convention_warnings
from epistore.jobs.stats.fitting import fit_stats, has_stats
from epistore.jobs.stats.warnings import blow_up_warnings, left_out_warnings, order_warnings, state_warnings
from epistore.jobs.transforms.columns.select import named_field
from epistore.prep.actions.deltas import name_mismatch
from epistore.prep.episodes.splits import fitting_split
from epistore.prep.observations import chosen_obs_keys
from epistore.schemas.chunking import ActionChunks, Dimensions, Pooling, dimensions
from epistore.schemas.errors import DataError, UsageError, unknown_name
from epistore.schemas.failures import interrupts
from epistore.schemas.failures.full_disk import writing
from epistore.schemas.fields import camera_fields, short_name
from epistore.schemas.options.edits import field_selections
from epistore.schemas.options.keywords import FitKeywords
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.schemas.stats import Stats
from epistore.schemas.windows import whole_number
from epistore.store.reader import Store
from epistore.store.remote.location import Location, resolved
from epistore.store.stats import check_new_name, write_stats


class Fitted(NamedTuple):
    """What `fit_norm` made.

    Attributes:
        document: What the trainer's file holds, as JSON values.
        stats: The statistics of each field.
        obs_keys: The observations that are joined, in order.
        warnings: What was left out, and what will normalize badly.
        beside: The documents of further files that the trainer needs, by their names.
        written: The files that were written.
        state_keys: The fields that make up the state, for a trainer that has one.
    """

    document: dict[str, Any]
    stats: Stats
    obs_keys: tuple[str, ...]
    warnings: list[str]
    beside: dict[str, dict[str, Any]]
    written: list[Path]
    state_keys: list[str]

    def by_file(self) -> dict[str, Any]:
        """The document, or where the trainer needs several files, each one's under its name."""
        return {"stats.json": self.document, **self.beside} if self.beside else self.document


@interrupts.watched()
def fit_norm(
    path: Sources,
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
    convention: str | None = None,
    name: str | None = None,
    obs_keys: str | Sequence[str] | None = None,
    config: RecipeArgument = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[FitKeywords],
) -> Fitted:
    """Fits statistics, and gives them in the form that a trainer reads.

    Example:
        >>> fitted = epistore.fit_norm("reach.zarr", "assets/", trainer="openpi", horizon=50)

    Args:
        path: A store, or any sources that `convert` takes.
        output: The file to write, or a folder for the trainer's usual file name.
        trainer: Whose form to write; `epistore fit-norm --help` lists them.
        split: The episodes to fit on. The default is `train` where it has episodes; "all" takes all.
        save: Also add the statistics to the store, under this name.
        image_stats: Fit each channel of the cameras too.
        horizon: Fit the actions as chunks of this many steps.
        delta: The dimensions of the action that are taken relative to the state, such as "0-5".
        state_keys: The fields that make up the state.
        leave_alone: The dimensions of the action that are not normalized. The default is none,
            but for OpenVLA the gripper.
        pooling: Which slots of which chunks count: "repeat", "complete", "windows" or "per-offset".
        obs_horizon: The observed steps of a window, for the pooling "windows".
        action_horizon: The executed steps of a window, for the pooling "windows".
        mode: The trainer's way of normalizing, to check the statistics against.
        convention: For a trainer that is used in several ways, the one to write for, such as "aloha".
        name: The dataset's name, for trainers that record one.
        obs_keys: The observations to join, in order. The default is the store's.
        config: A `Recipe`, or the path of a recipe file.
        workers: How many cores to use. The default is all.
        progress: An object that is told how far the work is.
        **options: Fields of `Recipe`, which choose and change the episodes as they do in `convert`.

    Returns:
        The document, the statistics and any warnings.
    """
    if trainer not in TRAINERS:
        raise unknown_name("trainer", trainer, list(TRAINERS))
    own = TRAINERS[trainer]
    if mode is not None and mode not in own.modes:
        raise unknown_name(f"mode of {trainer}", mode, list(own.modes))
    chosen = choose_convention(trainer, convention, save is not None)
    has_pads = obs_horizon is not None or action_horizon is not None
    pooling = choose_pooling(pooling, trainer, has_pads, save)
    if horizon is None and (delta is not None or has_pads):
        raise UsageError("deltas and windows are of chunks of actions.", "Add the trainer's --horizon.")
    progress = progress or Progress()
    threads = Executor(workers).workers

    with open_sources(find_sources(path, config, options), workers, progress) as (source, recipe, paths, _):
        target = output_file(output, own, paths)
        store = None if save is None else _store_to_save_in(source, save)
        if "action" not in source.fields and not (horizon is None and leave_alone is None):
            raise UsageError("there are no actions to fit.", "Name them with --action-keys or --map.")
        states = Recipe.of({"obs_keys": state_keys}).obs_keys
        width = source.fields["action"].width if "action" in source.fields else 0
        left_alone = dimensions("--leave-alone", leave_alone, width)
        chunks = None
        if horizon is not None:
            window = choose_window(
                whole_number("--horizon", horizon), pooling, obs_horizon, action_horizon, recipe
            )
            chunks = choose_chunks(source, window, delta, states, pooling)

        adapted = adapt_source(source, own, chosen, states)
        stats = _fit_columns(adapted, split, image_stats, threads, progress)
        unnormalized = own.never_normalizes.get(width, ()) if leave_alone is None else left_alone
        fit = Fit(
            source=adapted,
            stats=replace(stats, chunking=chunks, left_alone=unnormalized),
            obs_keys=_obs_keys(source, recipe, obs_keys),
            state_keys=states,
            action_keys=_action_keys(source, recipe),
            name=name or (dataset_name(paths[0]) if paths else "episodes"),
            mode=mode or next(iter(own.modes)),
            convention=chosen,
            metadata=shared_metadata(source.origins),
        )
        if chunks is not None:
            _fit_actions(fit, chunks, pooling == "per-offset", threads, progress)
        if not obs_keys:
            fit.warnings += order_warnings(source, fit.obs_keys)
        if own.observes == "state":
            fit.warnings += state_warnings(fit)
        fit.warnings += convention_warnings(fit, own, convention is not None)

        fitted = _write(fit, trainer, mode, target)
        if store is not None and save is not None:
            with writing(store.path), interrupts.publishing():
                write_stats(store.files, save, replace(fit.stats, left_alone=left_alone))
        return fitted


def dataset_name(path: PathArgument | Location) -> str:
    return resolved(path).name.partition(".")[0]


def _store_to_save_in(source: Source, name: str) -> Store:
    if not isinstance(source, Store):
        cause = "--save keeps statistics in a store, so it needs one store and no flag that selects."
        raise UsageError(cause, "Convert the data first, or write a file with -o.")
    check_new_name(source.files, name)
    return source


def _fit_actions(fit: Fit, chunks: ActionChunks, per_offset: bool, threads: int, progress: Progress) -> None:
    stats = fit_chunks(fit.source, fit.stats.episodes, chunks, per_offset, threads, progress)
    if per_offset:
        fit.per_offset = stats
    else:
        fit.stats = replace(fit.stats, fields={**fit.stats.fields, "action": stats})
    fit.warnings += name_mismatch(fit.source.fields, chunks)


def _write(fit: Fit, trainer: str, mode: str | None, target: Path | None) -> Fitted:
    own = TRAINERS[trainer]
    document = own.document(fit)
    contents = {}
    if target is not None:
        contents[target] = files.encode(document, own.file)
        contents |= {target.with_name(file): files.encode(more, file) for file, more in fit.beside.items()}
    fitted = Fitted(
        document=files.plain(document),
        stats=fit.stats,
        obs_keys=fit.obs_keys,
        warnings=left_out_warnings(fit.source, fit.stats)
        + fit.warnings
        + blow_up_warnings(fit, trainer, mode),
        beside=files.plain(fit.beside),
        written=list(contents),
        state_keys=[short_name(field.name) for field in fit.states] if own.observes == "state" else [],
    )
    for file, data in contents.items():
        write_output(file, data)
    return fitted


def output_file(output: PathArgument | None, trainer: Trainer, sources: Sequence[Location]) -> Path | None:
    if output is None:
        return None
    is_folder = Path(output).is_dir() or os.fspath(output).endswith("/")
    target = Path(output, trainer.file) if is_folder else Path(output)
    check_output(target, sources)
    return target


def _fit_columns(source: Source, split: str | None, images: bool, threads: int, progress: Progress) -> Stats:
    cameras = camera_fields(source.fields) if images else []
    names = [name for name, field in source.fields.items() if has_stats(field) or field in cameras]
    if not names:
        raise UsageError("there are no numbers to fit.", domain_of(source).advice_without_numbers)
    groups = [[source.fields[name] for name in group] for group in source.read_groups(names)]
    stats = fit_stats(source.read, groups, source.episodes, _split(source, split), threads, progress)
    return replace(stats, fields={name: stats[name] for name in names})


def _obs_keys(source: Source, recipe: Recipe, given: str | Sequence[str] | None) -> tuple[str, ...]:
    keys = Recipe.of({"obs_keys": given}).obs_keys
    if not keys and isinstance(source, Store):
        return source.manifest.obs_keys
    return chosen_obs_keys(source.fields, keys or recipe.obs_keys)


def _action_keys(source: Source, recipe: Recipe) -> tuple[str, ...] | None:
    """Those that the action is joined from, whether by this job or when a store was converted."""
    stores = [member for member in source.members() if isinstance(member, Store)]
    for own in (recipe, *(store.manifest.recipe for store in stores)):
        selected = (named_field(source.fields, key) for key in field_selections(own.select))
        if any(field and field.name == "action" for field in selected):
            return None
    if stores and not recipe.action_keys:
        recipe = stores[0].manifest.recipe
    return () if recipe.action_from_next else recipe.action_keys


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
