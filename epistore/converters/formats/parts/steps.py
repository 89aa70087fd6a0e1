"""Folders with one file for each step."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from epistore.converters.assembly.keys.guessing import Held, hints_at_action
from epistore.converters.assembly.logs import keys
from epistore.converters.containers import compression
from epistore.converters.containers.values import deep_outline, outline
from epistore.converters.formats.parts import reading
from epistore.converters.formats.parts.names import role_in, stem_and_suffix
from epistore.converters.formats.parts.ranges import episode_of_each, ranges_among
from epistore.converters.registry import NUMPY, PICKLES
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_COUNTER = re.compile(r"\d+(?:[-:._T]\d+)*(?=\D*$)")  # the last number, or a date and time
_EPISODE = re.compile(r"(?<![a-z])(ep|episode|traj|trajectory|demo|rollout|run|part)[_-]?$", re.IGNORECASE)
_FRAMES = re.compile(r"depth|rgb|im(g|age)|frame|cam|point|cloud|mask", re.IGNORECASE)
_LARGEST_STEP = 32 << 20  # bytes
_WIDEST_ACTION = 32  # where nothing else tells a vector from an episode of single numbers
_LOOKED_AT = 3


def runs_of_steps(files: Sequence[Path], recipe: Recipe) -> list[tuple[str, list[Path]]]:
    """The runs of numbered files that hold one step each, in order, with the rest of their name."""
    if recipe.items == "episodes":
        return []
    runs: dict[tuple[str, str, str], list[Path]] = {}
    for file in files:
        stem, suffix = stem_and_suffix(file)
        if suffix in (*NUMPY, *PICKLES, ".json") and (counter := _COUNTER.search(stem)):
            runs.setdefault((stem[: counter.start()], stem[counter.end() :], suffix), []).append(file)
    found = []
    for (before, after, _), run in runs.items():
        key = f"{before.rstrip('_-. ')}{after}".strip("_-. ")
        counts_episodes = _EPISODE.search(before) and not ranges_among(files)
        if len(run) > 1 and not counts_episodes and _are_steps(run, key, recipe):
            found.append((key, sorted(run, key=_numbers)))
        elif role_in(key) == "action":
            return []  # the numbers in this folder count episodes
    return found


def is_one_array(file: Path) -> bool:
    return stem_and_suffix(file)[1] == ".npy" and b"'|O'" not in compression.head(file, 128)


def read_steps(files: Sequence[Path], recipe: Recipe, ranges: Path | None = None) -> reading.Contents:
    """The list of the files' values. With a file of `ranges`, each step gets an `episode_index`."""
    if ranges is None:
        _check_complete(files)
    contents = [reading.read(file, recipe) for file in files]
    values = [_scalars(own.value) for own in contents]
    if ranges is not None:
        episodes = episode_of_each([int(_numbers(file)[-1]) for file in files], ranges, recipe)
        values = [
            {**value, "episode_index": episode} if isinstance(value, Mapping) else value
            for value, episode in zip(values, episodes, strict=True)
        ]
    unread = {words for own in contents for words in own.unread}
    return reading.Contents(values, sum(c.size for c in contents), unread)


def _scalars(value: Any) -> Any:
    """An npz file holds a number or a text as an array with no axes."""
    if not isinstance(value, Mapping):
        return value
    return {key: item[()] if _is_boxed_text(item) else item for key, item in value.items()}


def _is_boxed_text(value: Any) -> bool:
    return getattr(value, "shape", None) == () and value.dtype.kind in "SU"


def _numbers(file: Path) -> list[Decimal]:
    return [Decimal(number) for number in _NUMBER.findall(stem_and_suffix(file)[0])]


def _are_steps(run: Sequence[Path], key: str, recipe: Recipe) -> bool:
    """Going by a few of the files. They are read again with the others, so an error can wait."""
    samples = []
    for file in [*run[:_LOOKED_AT], *run[_LOOKED_AT:][-1:]]:
        try:
            if file.stat().st_size > _LARGEST_STEP:
                return False
            samples.append(reading.read(file, recipe).value)
        except (DataError, OSError):
            continue
    try:
        if samples and all(isinstance(sample, Mapping) for sample in samples):
            return _are_step_dicts(samples, len(run), recipe)
        return bool(samples) and _are_rows(samples, f"{run[0].absolute().parent.name}/{key}")
    except DataError:
        return False


def _are_step_dicts(samples: Sequence[Mapping[Any, Any]], files: int, recipe: Recipe) -> bool:
    found = [own for sample in samples if "action" in (own := keys.roles(sample, recipe))]
    if not found:
        return _are_alike_vectors(samples) or (files > _LOOKED_AT and _has_controls(samples[0]))
    action, leaf = deep_outline(found[0]["action"])
    if len(action) == 1 and len(found[0]) == 1 and keys.has_one_picture(samples[0], action):
        return True
    is_step, is_certain = keys.step_or_episode(found)
    if not is_step or len(action) > 1:
        return False
    return is_certain or (np.asarray(leaf).dtype.kind == "f" and action[0] <= min(files, _WIDEST_ACTION))


def _are_alike_vectors(samples: Sequence[Mapping[Any, Any]]) -> bool:
    """Under unknown names, a step has vectors of several widths, and the same ones as the next step."""
    forms = {tuple(deep_outline(value).shape for value in sample.values()) for sample in samples}
    if len(forms) > 1:
        return False
    shapes = [shape for shape in forms.pop() if shape]
    are_numbers = any(isinstance(outline(value).leaf, float) for value in samples[0].values())
    are_arrays = any(hasattr(value, "dtype") for value in samples[0].values())
    has_vector = any(len(shape) == 1 for shape in shapes)
    return (are_numbers or are_arrays) and has_vector and all(len(shape) != 2 for shape in shapes)


def _has_controls(sample: Mapping[Any, Any]) -> bool:
    """Whether a dict of single values has one such as `steer`, which a summary of an episode has not."""
    if any(outline(value).shape for value in sample.values()):
        return False
    numbers = [Held(str(key), "float64", (1,)) for key, value in sample.items() if isinstance(value, float)]
    return hints_at_action(numbers, surely=True)


def _are_rows(samples: Sequence[Any], label: str) -> bool:
    shapes = {outline(sample).shape for sample in samples}
    if len(shapes) > 1 or not all(hasattr(sample, "dtype") for sample in samples):
        return False
    shape = shapes.pop()
    if len(shape) > 1:
        return len(shape) < 4 and bool(_FRAMES.search(label))
    if role_in(label) in ("reward", "done", "truncated"):
        return shape in ((), (1,))
    return not shape or role_in(label) in ("obs", "next_obs") or shape[0] <= _WIDEST_ACTION


def _check_complete(files: Sequence[Path]) -> None:
    """Files that mostly count up by one must do so throughout."""
    counters = [_numbers(file)[-1] for file in files]
    strides = [after - before for before, after in pairwise(counters)]
    if 2 * strides.count(Decimal(1)) <= len(strides):
        return
    for place, stride in enumerate(strides):
        if stride != 1 and _numbers(files[place])[:-1] == _numbers(files[place + 1])[:-1]:
            before, after = files[place].name, files[place + 1].name
            raise DataError(
                f"its steps do not count up by one: {after} comes after {before}.",
                "Restore the missing step, or leave the episode out with --skip-bad.",
                file=files[0].parent,
            )
