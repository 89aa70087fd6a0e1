"""The recipe: every option that decides what a store holds."""

import math
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from os import PathLike, fspath
from typing import Any, Literal

import msgspec

from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.windows import WindowSpec

INHERITED = ("gamma", "obs_keys", "pred_horizon", "obs_horizon", "action_horizon")  # from stores that agree
_ALWAYS_KEPT = ("action", "reward", "done")
_NAME_LISTS = ("keep", "drop", "obs_keys", "action_keys", "map", "buttons", "columns", "episodes")
_CHOICES = {
    "images": "auto, lossless, raw or jpeg",
    "split_on": "terminal, timeout, both or none",
    "items": "steps, episodes or envs",
    "layout": "buttons-first or sticks-first",
    "gamepad_table": "processed or raw",
}


class TaskRecipe(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One task of a store of conversations. What is None comes from the recipe."""

    files: tuple[str, ...] = ()
    processor: str | None = None
    prompt_template: str | None = None
    system_prompt: str | None = None


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """The options of `convert`, named as its flags are. Build one with `Recipe.of`, which validates."""

    format: str | None = None
    keep: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    skip_bad: bool = False
    filter_key: str | None = None
    episodes: tuple[str, ...] = ()
    min_length: int | None = None
    min_return: float | None = None
    only_successful: bool = False
    bgr: bool = False
    float_images: bool = False
    map: tuple[str, ...] = ()
    root: str | None = None
    items: Literal["steps", "episodes", "envs"] | None = None
    row_layout: str = "obs:9,act:3,rew:1,done:1"
    split_on: Literal["terminal", "timeout", "both", "none"] = "both"
    join_files: bool = False
    gamepad_table: Literal["processed", "raw"] = "processed"
    columns: tuple[str, ...] = ()
    buttons: tuple[str, ...] = ()
    layout: Literal["buttons-first", "sticks-first"] = "buttons-first"
    stick_range: tuple[float, float] = (-1.0, 1.0)
    trigger_range: tuple[float, float] = (0.0, 1.0)
    game: str | None = None
    game_mapping: dict[str, int] | None = None
    fps: float | None = None
    videos: str | None = None
    drop_idle: float | None = None

    tokenizer: str | None = None
    chat_template: str | None = None
    max_length: int | None = None
    processor: str = "auto"
    prompt_template: str | None = None
    system_prompt: str | None = None
    add_bos: bool = True
    add_eos: bool = True
    tasks: dict[str, TaskRecipe] = {}
    obs_keys: tuple[str, ...] = ()
    action_keys: tuple[str, ...] = ()
    rotation_6d: bool = False
    val_ratio: float | None = None
    seed: int = 42
    pred_horizon: int = 16
    obs_horizon: int = 2
    action_horizon: int = 8
    windows: bool = True
    gamma: float = 1.0
    compress: bool = False
    images: Literal["auto", "lossless", "raw", "jpeg"] = "auto"
    quality: int | None = None
    resize: tuple[int, int] | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any], base: "Recipe | None" = None) -> "Recipe":
        """`base` with `options` over it. Lists may be comma-separated text, and None means not given."""
        values = msgspec.structs.asdict(base or cls())
        for name, value in options.items():
            if name not in values:
                raise unknown_name("option", name, list(values))
            if value is not None:
                values[name] = _parse(name, value)
        try:
            recipe = msgspec.convert(values, cls)
        except msgspec.ValidationError as error:
            problem, _, place = str(error).partition(" - at `$.")
            name = re.split(r"[\[`.]", place)[0]
            known = f"Choose {_CHOICES[name]}." if name in _CHOICES else ""
            raise UsageError(f"{flag(name)} cannot be {values.get(name)!r}: {problem}.", known) from None
        recipe._check()
        return recipe

    def _check(self) -> None:
        rules = {
            "val_ratio": (self.val_ratio is None or 0 < self.val_ratio < 1, "above 0 and below 1"),
            "gamma": (0 <= self.gamma <= 1, "from 0 to 1"),
            "drop_idle": (self.drop_idle is None or 0 < self.drop_idle <= 1, "above 0 and at most 1"),
            "fps": (self.fps is None or 0 < self.fps < math.inf, "above 0"),
            "stick_range": (-math.inf < self.stick_range[0] < self.stick_range[1] < math.inf, "LOW:HIGH"),
            "trigger_range": (
                -math.inf < self.trigger_range[0] < self.trigger_range[1] < math.inf,
                "LOW:HIGH",
            ),
            "min_return": (self.min_return is None or math.isfinite(self.min_return), "a number"),
            "max_length": (self.max_length is None or self.max_length > 0, "1 or more"),
            "seed": (self.seed >= 0, "0 or more"),
            "quality": (self.quality is None or 1 <= self.quality <= 100, "from 1 to 100"),
            "resize": (all(1 <= side <= 8192 for side in self.resize or ()), "from 1x1 to 8192x8192"),
        }
        for name, (holds, rule) in rules.items():
            if not holds:
                raise UsageError(f"{flag(name)} must be {rule}, but is {getattr(self, name)}.")
        if self.quality is not None and self.images not in ("jpeg", "auto"):
            raise UsageError("--quality applies only to JPEG.", "Add --images jpeg, or leave it out.")
        for name in ("obs_keys", "action_keys", "columns"):
            keys = getattr(self, name)
            if len(set(keys)) < len(keys):
                raise UsageError(f"{flag(name)} names a field twice: {','.join(keys)}.")
        _ = self.window_spec, self.mapping, self.row_widths

    @property
    def mapping(self) -> dict[str, str]:
        """`map`, from the source's name to the field's."""
        pairs = [[part.strip(" /") for part in entry.split("=")] for entry in self.map]
        if any(len(pair) != 2 or not all(pair) for pair in pairs) or len(dict(pairs)) < len(pairs):
            raise UsageError(f"--map takes SOURCE=FIELD, each source once, but is '{','.join(self.map)}'.")
        return dict(pairs)

    @property
    def row_widths(self) -> dict[str, int]:
        parts = [
            re.fullmatch(r"\s*([^:]+?)\s*(?::\s*([1-9]\d{0,8}))?\s*", p) for p in self.row_layout.split(",")
        ]
        widths = {part[1]: int(part[2] or 1) for part in parts if part}
        if len(widths) < len(parts):
            example = "such as obs:9,act:3,rew:1,done:1"
            raise UsageError(
                f"--row-layout takes distinct NAME:WIDTH pairs, {example}, but is '{self.row_layout}'."
            )
        return widths

    @property
    def window_spec(self) -> WindowSpec:
        return WindowSpec.from_horizons(self.pred_horizon, self.obs_horizon, self.action_horizon)

    def keeps(self, name: str, source_name: str | None = None) -> bool:
        """Whether `keep` and `drop` let a field into the store."""
        if any(matches(pattern, name, source_name) for pattern in self.drop):
            return False
        if not self.keep or name.partition("/")[0] in _ALWAYS_KEPT:
            return True
        return any(matches(pattern, name, source_name) for pattern in self.keep)

    def needs(self, name: str, source_name: str | None = None) -> bool:
        """Whether a source must offer a field: it is kept, or goes into the packed action."""
        return self.keeps(name, source_name) or bool({name, source_name} & set(self.action_keys))


def matches(pattern: str, *names: str | None) -> bool:
    """Whether a `--keep` or `--drop` pattern names a field, or a group that it is in."""
    pattern = pattern.rstrip("/")
    return any(
        name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")
        for name in names
        if name is not None
    )


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def _range(name: str, text: str) -> tuple[float, ...]:
    """`0:255`, or one number: a stick's is either way from 0, and a trigger's from 0 up."""
    try:
        ends = tuple(map(float, re.split(r"\.{2,3}|[:,…]", text.replace("−", "-").strip().removeprefix("±"))))
    except ValueError:
        raise UsageError(
            f"{flag(name)} takes LOW:HIGH or one number, such as 0:255, but is '{text}'."
        ) from None
    return ends if len(ends) > 1 else (-ends[0] if name == "stick_range" else 0.0, ends[0])


def _parse(name: str, value: Any) -> Any:
    if isinstance(value, PathLike):
        return fspath(value)
    if name == "tokenizer" and not isinstance(value, str):
        raise UsageError("tokenizer must be a name or a folder.", "Save yours with save_pretrained(folder).")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if name == "episodes" and not isinstance(value, str):
        value = [str(item) for item in (value if isinstance(value, Iterable) else [value])]
        if not value:
            raise UsageError("episodes is empty.", "Name at least one, or leave it out for all.")
    if name == "map" and isinstance(value, Mapping):
        return [f"{source}={field}" for source, field in value.items()]
    if name in ("stick_range", "trigger_range") and isinstance(value, str | int | float):
        return _range(name, str(value))
    if name == "split_on" and isinstance(value, str):
        spelled = {"terminals": "terminal", "done": "terminal", "timeouts": "timeout", "truncated": "timeout"}
        words = {spelled.get(word, word) for word in re.split(r"\s*,\s*", value.lower())}
        return "both" if words == {"terminal", "timeout"} else ",".join(sorted(words))
    if name in _NAME_LISTS:
        items = [value] if isinstance(value, str) else value
        if isinstance(items, list | tuple) and all(isinstance(item, str) for item in items):
            return [part.strip() for item in items for part in item.split(",") if part.strip()]
    if name == "resize" and isinstance(value, str):
        if not (size := re.fullmatch(r"\s*(\d{1,9})\s*[xX×]\s*(\d{1,9})\s*", value)):
            raise UsageError(f"--resize takes HEIGHTxWIDTH, such as 84x84, but is '{value}'.")
        return int(size[1]), int(size[2])
    return value
