"""`fit-norm`: statistics of a store or a source, in the form that a trainer reads."""

import json
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from epistore.jobs import scan
from epistore.jobs.discover import PathArgument
from epistore.jobs.executor import Executor
from epistore.jobs.recipe_file import RecipeArgument, make_recipe
from epistore.jobs.statistics import fit_stats, has_stats
from epistore.prep.normalizer import Normalizer
from epistore.prep.observations import find_fields
from epistore.prep.splits import fitting_split
from epistore.schemas.errors import DataError, UsageError, unknown_name
from epistore.schemas.fields import Field, short_name
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.schemas.stats import Stats
from epistore.schemas.wording import counted
from epistore.store.manifest import raw_manifest
from epistore.store.reader import Store
from epistore.store.stats import check_new_name, write_stats


class Fitted(NamedTuple):
    """`document` is what the file holds. `warnings` tell of what was left out of the fit."""

    document: dict[str, Any]
    stats: Stats
    obs_keys: tuple[str, ...]
    warnings: list[str]


def _native(source: Source, stats: Stats, obs_keys: Sequence[str]) -> dict[str, Any]:
    fields = {name: of.to_json() for name, of in stats.fields.items()}
    return {
        "split": stats.split,
        "episodes": len(stats.episodes),
        "obs_keys": list(obs_keys),
        "fields": fields,
    }


def _minmax(source: Source, stats: Stats, obs_keys: Sequence[str]) -> dict[str, Any]:
    return Normalizer.fit(source.fields, stats, obs_keys, "minmax").state_dict()


TRAINERS: dict[str, Callable[[Source, Stats, Sequence[str]], dict[str, Any]]] = {
    "native": _native,
    "minmax": _minmax,
}


def fit_norm(
    path: PathArgument | Sequence[PathArgument],
    output: PathArgument | None = None,
    *,
    trainer: str = "native",
    split: str | None = None,
    save: str | None = None,
    image_stats: bool = False,
    obs_keys: str | Sequence[str] | None = None,
    config: RecipeArgument = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Fitted:
    """Fits statistics on `split`: by default `train` where it has episodes, else all; "all" for all.

    Writes them to `output` if given, and with `save` adds them to the store under that name.
    """
    if trainer not in TRAINERS:
        raise unknown_name("trainer", trainer, list(TRAINERS))
    recipe, progress = make_recipe(config, options), progress or Progress()
    with scan.opened(path, recipe, workers, progress) as (source, paths):
        if output is not None:
            _check_output(Path(output), paths)
        if save is not None:
            if not isinstance(source, Store):
                raise UsageError(
                    "--save keeps statistics in a store, so it needs one store and no flag that selects.",
                    "Convert the data first, or write a file with -o.",
                )
            check_new_name(source.path, save)
        keys = _obs_keys(source, recipe, obs_keys)
        fields = [f for f in source.fields.values() if has_stats(f) or (image_stats and _is_camera(f))]
        if not fields:
            raise UsageError("there are no numbers to fit.", "For cameras, add --image-stats.", file=paths[0])
        groups = [
            [source.fields[name] for name in names] for names in source.read_groups([f.name for f in fields])
        ]
        threads = Executor(workers).workers
        stats = fit_stats(source.read, groups, source.episodes, _split(source, split), threads, progress)
        stats = Stats(stats.split, stats.episodes, {field.name: stats[field.name] for field in fields})
        fitted = Fitted(TRAINERS[trainer](source, stats, keys), stats, keys, _warnings(source, stats))
        if output is not None:
            _write(Path(output), fitted.document)
        if save is not None and isinstance(source, Store):
            write_stats(source.files, save, stats)
        return fitted


def _is_camera(field: Field) -> bool:
    return field.kind == "image" and field.role != "next_observation"


def _obs_keys(source: Source, recipe: Recipe, given: str | Sequence[str] | None) -> tuple[str, ...]:
    if keys := Recipe.of({"obs_keys": given}).obs_keys:
        return tuple(
            short_name(field.name) for field in find_fields(source.fields, keys, "array", "--obs-keys")
        )
    return source.manifest.obs_keys if isinstance(source, Store) else scan.obs_keys(source, recipe)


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


def _warnings(source: Source, stats: Stats) -> list[str]:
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


def _check_output(output: Path, sources: Sequence[Path]) -> None:
    target = output.resolve()
    if any(target == source.resolve() for source in sources) or any(map(raw_manifest, target.parents)):
        raise UsageError("the output would change a source or a store.", "Choose another file.", file=output)
    if target.is_dir():
        raise UsageError("the output is a folder.", "Name a file, such as stats.json.", file=output)


def _write(output: Path, document: dict[str, Any]) -> None:
    text = json.dumps(document, indent=1, allow_nan=False) + "\n"
    if output.exists() and not output.is_file():  # a pipe or a device must not be renamed over
        output.write_text(text)
        return
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    partial = output.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_text(text)
        partial.replace(output)
    finally:
        partial.unlink(missing_ok=True)
