"""The options that hold for every format."""

import math
import re
from collections.abc import Mapping
from typing import Any, Literal

from epistore.schemas.errors import UsageError
from epistore.schemas.options.base import Names, Options, as_texts, check_distinct, option
from epistore.schemas.windows import WindowSpec

FIELDS = "Format and fields"  # a heading of --help


def _episode_list(value: Any) -> Any:
    items = as_texts(value)
    if items == []:
        raise UsageError("episodes is empty.", "Name at least one, or leave it out for all.")
    return items


def _map_entries(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [f"{source}={field}" for source, field in value.items()]
    return value


def field_mapping(entries: Names) -> dict[str, str]:
    """`--map`, from the source's name to the field's."""
    pairs = [[part.strip(" /") for part in entry.split("=")] for entry in entries]
    if any(len(pair) != 2 or not all(pair) for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise UsageError(f"--map takes SOURCE=FIELD, each source once, but is '{','.join(entries)}'.")
    return dict(pairs)


def _cameras(value: Any) -> Any:
    """Names, or True for `all`."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        return value
    names = [name.strip() for item in items for name in item.split(",")]
    if not all(names):
        raise UsageError("--bgr has an empty name.", "Name cameras, or give the flag alone for all.")
    return "all" in names or names or False


def _size(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    size = re.fullmatch(r"\s*(\d{1,9})\s*[xX×]\s*(\d{1,9})\s*", value)
    if size is None:
        raise UsageError(f"--resize takes HEIGHTxWIDTH, such as 84x84, but is '{value}'.")
    return int(size[1]), int(size[2])


class SelectionOptions(Options):
    title = "Choosing episodes"

    format: str | None = option(None, "The sources' format. Default: detected.", "NAME", title=FIELDS)
    keep: Names = option(
        (), "Keep only these fields, besides action, reward and done.", "GLOB", repeatable=True, title=FIELDS
    )
    drop: Names = option((), "Leave these fields out.", "GLOB", repeatable=True, title=FIELDS)
    filter_key: str | None = option(None, "Take only the episodes of this mask or split.", "NAME")
    episodes: Names = option((), "Take only these, such as 0-9,15,demo_2*.", "LIST", parse=_episode_list)
    min_length: int | None = option(None, "Take only episodes of at least this many steps.", "N")
    min_return: float | None = option(
        None, "Take only episodes with at least this return.", "R", must=(math.isfinite, "a number")
    )
    only_successful: bool = option(False, "Take only episodes that are marked as a success.")
    skip_bad: bool = option(False, "Go on without bad files or episodes, and list them.")
    map: Names = option(
        (),
        "Say what a key or topic is, such as u=action.",
        "SOURCE=FIELD",
        title=FIELDS,
        parse=_map_entries,
        repeatable=True,
    )

    def __post_init__(self) -> None:
        field_mapping(self.map)


class CameraOptions(Options):
    title = "Cameras"

    resize: tuple[int, int] | None = option(
        None,
        "Resize every camera, such as 84x84.",
        "HxW",
        parse=_size,
        must=(lambda size: all(1 <= side <= 8192 for side in size), "from 1x1 to 8192x8192"),
    )
    bgr: bool | Names = option(
        False,
        "Swap red and blue, in every camera or in those named.",
        "[CAMERA,...]",
        parse=_cameras,
        repeatable=True,
        bare="all",
    )


class TrainingOptions(Options):
    title = "Observations, actions and splits"

    obs_keys: Names = option((), "The fields or globs that make up obs, in order.", "A,B", inherited=True)
    action_keys: Names = option((), "The fields or globs that make up the action.", "A,B")
    action_from_next: bool = option(False, "Take the values of --action-keys from the next step.")
    rotation_6d: bool = option(False, "Rewrite the rotations of absolute actions to 6D.")
    quaternion_order: Literal["xyzw", "wxyz"] | None = option(
        None, "Make --rotation-6d read quaternions (xyzw or wxyz) instead of axis-angle.", "ORDER"
    )
    val_ratio: float | None = option(
        None,
        "Draw this share of the episodes as 'valid'; the rest are 'train'.",
        "R",
        must=(lambda ratio: 0 < ratio < 1, "above 0 and below 1"),
    )
    seed: int = option(42, "The seed of that draw.", "N", must=(lambda seed: seed >= 0, "0 or more"))

    def __post_init__(self) -> None:
        check_distinct("obs_keys", self.obs_keys)
        check_distinct("action_keys", self.action_keys)
        if self.action_from_next and not self.action_keys:
            raise UsageError(
                "--action-from-next applies only to --action-keys.", "Name the positions with that flag."
            )
        if self.quaternion_order is not None and not self.rotation_6d:
            raise UsageError(
                "--quaternion-order applies only to --rotation-6d.", "Add that, or leave it out."
            )


class WindowOptions(Options):
    title = "Windows"

    pred_horizon: int = option(16, "Steps in a window.", "N", inherited=True)
    obs_horizon: int = option(2, "Steps with observations, at a window's start.", "N", inherited=True)
    action_horizon: int = option(8, "Actions that a policy executes from each window.", "N", inherited=True)

    def __post_init__(self) -> None:
        WindowSpec.from_horizons(self.pred_horizon, self.obs_horizon, self.action_horizon)


class StoreOptions(Options):
    title = "Storing"

    windows: bool = option(True, "Store the window index.")
    compress: bool = option(False, "Compress vectors too, which slows reading.")
    gamma: float = option(
        1.0, "Discount of the return-to-go.", "G", must=(lambda g: 0 <= g <= 1, "from 0 to 1"), inherited=True
    )
    images: Literal["auto", "lossless", "raw", "jpeg", "video"] = option(
        "auto",
        "lossless, raw, jpeg, video or auto. Default: auto, which is lossless unless the source is video.",
        "MODE",
    )
    quality: int | None = option(
        None, "JPEG quality. Default: 95.", "1-100", must=(lambda q: 1 <= q <= 100, "from 1 to 100")
    )
    crf: int | None = option(
        None,
        "Encode video at this quality; lower is better. Default: 20.",
        "1-51",
        must=(lambda crf: 1 <= crf <= 51, "from 1 to 51"),
    )
    keyframes: int | None = option(
        None,
        "Encode video with a keyframe every N frames. Default: 4.",
        "N",
        must=(lambda frames: 1 <= frames <= 250, "from 1 to 250"),
    )

    def __post_init__(self) -> None:
        if self.quality is not None and self.images not in ("jpeg", "auto"):
            raise UsageError("--quality applies only to JPEG.", "Add --images jpeg, or leave it out.")
        for flag, value in (("--crf", self.crf), ("--keyframes", self.keyframes)):
            if value is not None and self.images not in ("video", "auto"):
                raise UsageError(f"{flag} applies only to video.", "Add --images video, or leave it out.")
