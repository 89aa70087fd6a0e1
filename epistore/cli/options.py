"""The flags that several commands share, declared once so that they mean the same everywhere."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
Debug = Annotated[bool, typer.Option("--debug", help="Show a traceback with an error.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Processes to use. Default: every core.")]
Config = Annotated[
    Path | None, typer.Option(metavar="RECIPE.toml", help="Read flags from a file. Given flags win.")
]


class Flag(NamedTuple):
    """An option of the recipe. Flags that are not given stay None, so that a recipe file can set them."""

    name: str
    type: Any
    metavar: str | None
    help: str
    spelling: str | None = None


PANELS = {
    "Choosing data": [
        Flag("format", str, "NAME", "The sources' format, instead of detecting it."),
        Flag("keep", list[str], "GLOB", "Keep only these fields, and action, reward and done. Repeatable."),
        Flag("drop", list[str], "GLOB", "Leave these fields out. Repeatable."),
        Flag("filter_key", str, "NAME", "Take only the episodes of this mask or split."),
        Flag("episodes", str, "LIST", "Take only these: numbers, ranges or names, such as 0-9,15,demo_2*."),
        Flag("min_length", int, "N", "Take only episodes of at least this many steps."),
        Flag("min_return", float, "R", "Take only episodes whose rewards sum to at least this."),
        Flag("only_successful", bool, None, "Take only episodes that are marked as a success."),
        Flag("skip_bad", bool, None, "Go on without bad files or episodes, and list them."),
        Flag("map", list[str], "SOURCE=FIELD", "Name what detection cannot, such as u=action. Repeatable."),
    ],
    "Cameras": [
        Flag("bgr", bool, None, "Swap red and blue, for recorders that saved them the other way."),
        Flag("float_images", bool, None, "Keep a replay buffer's float images as floats."),
    ],
    "Step logs (pickle, JSON, npz, D4RL)": [
        Flag("split_on", str, "FLAG", "End episodes on terminal, timeout, both or none. Default: both."),
        Flag("join_files", bool, None, "Continue a file's unfinished episode in the next file."),
        Flag("row_layout", str, "NAME:N,...", "What flat rows hold. Default: obs:9,act:3,rew:1,done:1."),
        Flag("items", str, "KIND", "What the first axis holds, where unclear: steps, episodes or envs."),
        Flag("root", str, "KEY", "The key that holds the steps, where several do."),
    ],
    "Gamepad logs": [
        Flag("columns", str, "A,B", "Name every column in order, for a table with no header."),
        Flag("stick_range", str, "LOW:HIGH", "The sticks' raw range, such as 32767 or 0:255. Default: -1:1."),
        Flag("trigger_range", str, "LOW:HIGH", "The triggers' raw range, such as 0:255. Default: 0:1."),
        Flag("buttons", str, "A,B", "The buttons of the packed action, in order. Default: the usual 21."),
        Flag("layout", str, "ORDER", "buttons-first (default) or sticks-first."),
        Flag("gamepad_table", str, "TABLE", "processed (default, where a chunk has one) or raw."),
        Flag("game", str, "NAME", "The game of every log."),
        Flag("game_mapping", str, "PATH", "Keep the game ids of this store or JSON file."),
        Flag("fps", float, "N", "Rows a second, where no metadata says."),
        Flag("videos", str, "DIR", "Take frames from the videos here, matched by video id."),
        Flag("drop_idle", float, "SHARE", "Leave out episodes idle in at least this share of steps."),
    ],
    "Conversations": [
        Flag("tokenizer", str, "NAME", "A Hugging Face model's name or folder, or 'bytes'."),
        Flag("chat_template", str, "FILE", "A Jinja template, instead of the tokenizer's."),
        Flag("max_length", int, "N", "Longer items are read as stubs with no weight. Default: no limit."),
        Flag("processor", str, "KIND", "auto (default), conversation, preference or prompt."),
        Flag("prompt_template", str, "TEXT", "Put each prompt in this text, at {prompt}."),
        Flag("system_prompt", str, "TEXT", "For the rows that have none."),
        Flag("add_bos", bool, None, "Add a BOS where absent. Default: yes.", "--add-bos/--no-add-bos"),
        Flag("add_eos", bool, None, "Add an EOS where absent. Default: yes.", "--add-eos/--no-add-eos"),
    ],
    "Observations, actions and splits": [
        Flag("obs_keys", str, "A,B", "The observations that datasets join, in this order."),
        Flag("action_keys", str, "A,B", "Join these fields into the action."),
        Flag("rotation_6d", bool, None, "Rewrite absolute axis-angle actions to 6D rotations."),
        Flag("val_ratio", float, "R", "Draw this share of the episodes as 'valid'; the rest are 'train'."),
        Flag("seed", int, "N", "The seed of that draw. Default: 42."),
    ],
    "Windows": [
        Flag("pred_horizon", int, "N", "Slots in a window. Default: 16."),
        Flag("obs_horizon", int, "N", "Slots with observations. Default: 2."),
        Flag("action_horizon", int, "N", "Actions executed per window. Default: 8."),
    ],
    "Storing": [
        Flag("windows", bool, None, "Store the window index. Default: yes.", "--windows/--no-windows"),
        Flag("compress", bool, None, "Compress the vectors too: smaller, and slower to read."),
        Flag("gamma", float, "G", "Discount of the return-to-go. Default: 1."),
        Flag("images", str, "MODE", "auto, lossless, raw or jpeg. Default: auto, lossless but for video."),
        Flag("quality", int, "1-100", "JPEG quality. Default: 95."),
        Flag("resize", str, "HxW", "Resize every camera, such as 84x84."),
    ],
}


RUNNING = {
    "Clusters": [
        Flag("executor", str, "NAME", "local (default) or ray."),
        Flag("address", str, "HOST:PORT", "The Ray cluster. Default: start one on this machine."),
        Flag("scratch", str, "DIR", "For downloads and parsed files. Every node must see it."),
    ],
}
FITTING = {
    "Fitting": [
        Flag(
            "trainer",
            str,
            "TRAINER",
            "native (default), minmax, openpi, lerobot, gr00t, openvla, "
            "octo, diffusion-policy, robomimic or act.",
            "--for",
        ),
        Flag("split", str, "NAME", "A split, or 'all'. Default: train if it has episodes."),
        Flag("save", str, "NAME", "Keep them in the store under this name."),
        Flag("image_stats", bool, None, "Read the images too, per channel."),
        Flag("state_keys", str, "A,B", "The fields that make up the state, in order."),
        Flag("leave_alone", str, "DIMS", "Dimensions of the action not to normalize, such as 6."),
        Flag("mode", str, "MODE", "minmax, zscore or quantile: the one that the trainer will use."),
        Flag("name", str, "NAME", "The dataset's name, for openvla and octo."),
    ],
    "Chunks of actions": [
        Flag("horizon", int, "N", "Fit the action on chunks of this many steps."),
        Flag("delta", str, "DIMS", "Subtract the current state on these: all, or such as 0-5,7-12."),
        Flag("pooling", str, "WAY", "repeat, complete or windows. Default: the trainer's."),
        Flag("obs_horizon", int, "N", "Fit on WindowDataset's windows, with this obs_horizon."),
        Flag("action_horizon", int, "N", "Likewise."),
    ],
}


def recipe_flags(
    without: tuple[str, ...] = (), first: dict[str, list[Flag]] | None = None
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the flags of `first` and all panels but `without`, in its `options` argument."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        added = [
            _parameter(flag, panel)
            for panel, flags in ((first or {}) | PANELS).items()
            if panel not in without
            for flag in flags
        ]

        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            values = {parameter.name: arguments.pop(parameter.name) for parameter in added}
            command(**arguments, options={name: v for name, v in values.items() if v not in (None, [])})

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
        wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        return wrapper

    return decorate


def _parameter(flag: Flag, panel: str) -> inspect.Parameter:
    spelling = flag.spelling or "--" + flag.name.replace("_", "-")
    option = typer.Option(
        spelling, metavar=flag.metavar, help=flag.help, rich_help_panel=panel, show_default=False
    )
    annotation: Any = Annotated[flag.type | None, option]
    return inspect.Parameter(flag.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
