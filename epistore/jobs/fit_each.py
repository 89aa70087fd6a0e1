"""`fit-norm --each`: statistics of their own for each dataset of a mixture."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from epistore.converters.trainers import TRAINERS, files
from epistore.jobs.fit_norm import Fitted, dataset_name, fit_norm, output_file
from epistore.jobs.outputs import write_output
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.wording import counted
from epistore.store import reader
from epistore.store.remote.location import locate


class FittedEach(NamedTuple):
    document: dict[str, Any]  # an entry for each name
    parts: dict[str, Fitted]
    written: Path | None  # the one file of all parts


def fit_each(
    paths: Sequence[str],
    output: str | None,
    *,
    trainer: str = "native",
    name: str | None = None,
    **options: Any,
) -> FittedEach:
    """Fits each path by itself. A trainer whose file holds one dataset gets a folder for each."""
    if trainer not in TRAINERS:
        raise unknown_name("trainer", trainer, list(TRAINERS))
    is_nested = _nests_by_name(trainer, options.get("convention"))
    folder, target = None, None
    if is_nested or trainer == "native":
        target = output_file(output, TRAINERS[trainer], [locate(path) for path in paths])
    elif output is not None:
        folder = _folder(output, trainer)

    parts, document = {}, {}
    for own, path in zip(_names(paths, name), paths, strict=True):
        own_folder = None if folder is None else f"{folder / own}/"
        fitted = parts[own] = fit_norm(path, own_folder, trainer=trainer, name=own, **options)
        document[own] = fitted.document[own] if is_nested else fitted.by_file()
    if target is not None:
        write_output(target, files.encode(document, TRAINERS[trainer].file))
    return FittedEach(document, parts, target)


def is_mixture(paths: Sequence[str], options: dict[str, Any]) -> bool:
    """Whether these are stores that cannot be pooled, for a file that has room for an entry each."""
    if not _nests_by_name(options.get("trainer", "native"), options.get("convention")):
        return False
    if len(paths) < 2 or "name" in options or not all(map(reader.is_store, paths)):
        return False
    fields = [reader.open(path).fields for path in paths]
    has_other_actions = len({own["action"].shape for own in fields if "action" in own}) > 1
    return has_other_actions and not {"action_keys", "action_from_next", "select"} & set(options)


def _nests_by_name(trainer: str, convention: str | None) -> bool:
    return trainer in TRAINERS and (convention or TRAINERS[trainer].usual_convention) == "checkpoint"


def _folder(output: str, trainer: str) -> Path:
    if not Path(output).is_dir() and not output.endswith("/"):
        cause = f"this file for {trainer} holds one dataset, so --each writes a folder for each."
        raise UsageError(cause, "Give -o a folder, such as assets/.")
    return Path(output)


def _names(paths: Sequence[str], given: str | None) -> list[str]:
    names = [dataset_name(path) for path in paths] if given is None else given.split(",")
    names = [name.strip() for name in names]
    remedy = "Give each path a name of its own, in order, with --name A,B."
    if len(names) != len(paths):
        raise UsageError(
            f"--name has {counted(len(names), 'name')} for {counted(len(paths), 'path')}.", remedy
        )
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"several datasets are named '{name}'.", remedy)
        if name in ("", ".", "..") or os.sep in name:
            raise UsageError(f"'{name}' cannot name a dataset.", remedy)
    return names
