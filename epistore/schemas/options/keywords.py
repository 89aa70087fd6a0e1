"""The options as keywords, for editors and type checkers, which cannot derive them.

A test holds these equal to the declarations. The types are wider, since a flag's text is accepted too.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

_Names = str | Sequence[str] | None
_Path = str | PathLike[str] | None
_Range = str | float | Sequence[float] | None


class _Common(TypedDict, total=False):
    format: str | None
    keep: _Names
    drop: _Names
    filter_key: str | None
    episodes: str | int | Iterable[int | str] | None
    min_length: int | None
    min_return: float | None
    only_successful: bool | None
    skip_bad: bool | None
    map: _Names | Mapping[str, str]
    exclude: str | int | Iterable[int | str] | None
    drop_findings: _Names
    edits: _Path
    task: str | None
    shift: _Names | Mapping[str, int]
    trim_idle: bool | None
    resample: float | None
    sum_actions: str | int | Iterable[int | str] | None
    select: _Names | Mapping[str, str | int | Iterable[int | str]]
    fit: Literal["stretch", "pad", "crop"] | None
    rotate: Literal[90, 180, 270] | None
    flip: Literal["vertical", "horizontal"] | None
    transform: Callable[[Any], Any] | None
    bgr: bool | _Names
    float_images: bool | None
    split_on: str | None
    join_files: bool | None
    row_layout: str | None
    items: Literal["steps", "episodes", "envs"] | None
    root: str | None
    rate: float | None
    reference: str | None
    align: Literal["hold", "nearest", "linear"] | None
    max_age: float | None
    clock: Literal["log", "header"] | None
    split_gap: float | None
    split_topic: str | None
    task_topic: str | None
    msg_dir: _Path
    time_unit: Literal["s", "ms", "us", "ns"] | None
    columns: _Names
    encoding: str | None
    stick_range: _Range
    trigger_range: _Range
    buttons: _Names
    layout: Literal["buttons-first", "sticks-first"] | None
    gamepad_table: Literal["processed", "raw"] | None
    game: str | None
    game_mapping: Any  # a store, its path, a JSON file, labels or a dict
    videos: _Path
    drop_idle: float | None
    tokenizer: _Path
    chat_template: _Path
    max_length: int | None
    processor: str | Callable[..., Any] | None
    prompt_template: str | None
    system_prompt: str | None
    add_bos: bool | None
    add_eos: bool | None
    train_on: Literal["assistant", "last", "all"] | None
    tokenize: Literal["whole", "pieces"] | None
    template_kwargs: Mapping[str, Any] | str | None
    tasks: Mapping[str, Mapping[str, Any]] | None
    action_keys: _Names
    action_from_next: bool | None
    rotation_6d: bool | None
    quaternion_order: Literal["xyzw", "wxyz"] | None
    val_ratio: float | None
    seed: int | None
    pred_horizon: int | None
    windows: bool | None
    compress: bool | None
    gamma: float | None
    images: Literal["auto", "lossless", "raw", "jpeg", "video"] | None
    quality: int | None
    crf: int | None
    keyframes: int | None
    resize: str | Sequence[int] | None
    format_options: Mapping[str, Any] | None


class FitKeywords(_Common, total=False):
    """All options but those that are parameters of `fit_norm`."""

    fps: float | None


class ExportKeywords(_Common, total=False):
    """All options but those that are parameters of `export`."""

    obs_keys: _Names
    obs_horizon: int | None
    action_horizon: int | None


class Keywords(FitKeywords, ExportKeywords):
    """All options. `help(epistore.Recipe)` tells what each does."""
