"""The flags that several commands share, and those that derive from the declared options."""

import functools
import inspect
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from epistore.schemas.errors import EpistoreWarning
from epistore.schemas.options.base import Option, Options, declared, flag, option

Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="A store, or files, folders or globs.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
Debug = Annotated[bool, typer.Option("--debug", help="Show a traceback with an error.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Processes to use. Default: every core.")]
Config = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Read flags from a TOML file. Flags given here win.")
]
SaveConfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write the flags to a TOML file, for --config.")
]
_Body = Callable[..., None]


class _Clusters(Options):
    title = "Clusters"

    executor: str = option("local", "local (default) or ray.", "NAME")
    address: str | None = option(None, "The Ray cluster. Default: start one on this machine.", "HOST:PORT")
    scratch: str | None = option(None, "For downloads and parsed files. Every node must see it.", "DIR")


class _Fitting(Options):
    title = "Fitting"

    trainer: str = option(
        "native",
        "native (default), minmax, openpi, lerobot, gr00t, openvla, octo, "
        "diffusion-policy, robomimic or act.",
        "TRAINER",
        spelling="--for",
    )
    convention: str | None = option(
        None,
        "How the trainer is used; the first is the default. openpi: raw, aloha. lerobot: source, export. "
        "gr00t: fingerprints, plain. openvla, octo: checkpoint, top-level. "
        "diffusion-policy: push-t, robomimic, robomimic-abs.",
        "NAME",
    )
    split: str | None = option(None, "The split to fit, or 'all'. Default: train, if any.", "NAME")
    save: str | None = option(None, "Keep the statistics in the store under this name.", "NAME")
    image_stats: bool = option(False, "Read the images too, per channel.")
    state_keys: str | None = option(None, "The fields that make up the state, in order.", "A,B")
    leave_alone: str | None = option(None, "Dimensions of the action not to normalize, such as 6.", "DIMS")
    mode: str | None = option(None, "minmax, zscore or quantile: the one that the trainer will use.", "MODE")
    name: str | None = option(None, "The dataset's name, for openvla and octo. With --each: A,B.", "NAME")
    each: bool = option(False, "Fit each path by itself, as for a mixture, and do not pool them.")


class _Chunks(Options):
    title = "Chunks of actions"

    horizon: int | None = option(None, "Fit the action on chunks of this many steps.", "N")
    delta: str | None = option(
        None,
        "Subtract the current state from these dimensions of the action, such as 0-5,7-12 or all.",
        "DIMS",
    )
    pooling: str | None = option(None, "repeat, complete or windows. Default: the trainer's.", "WAY")
    obs_horizon: int | None = option(None, "Fit on WindowDataset's windows, with this obs_horizon.", "N")
    action_horizon: int | None = option(None, "The action_horizon of those windows.", "N")


RUNNING = (_Clusters,)
FITTING = (_Fitting, _Chunks)


def recipe_flags(
    without: Collection[str] = (), first: Sequence[type[Options]] = ()
) -> Callable[[_Body], _Body]:
    """Gives a command the flags of `first`, and of every group whose title is not in `without`.

    Those that are given arrive in its argument `options`. `help.Command` adds the flags when they are needed.
    """

    def decorate(command: _Body) -> _Body:
        own = {name: p for name, p in inspect.signature(command).parameters.items() if name != "options"}

        @functools.wraps(command)
        def wrapper(context: typer.Context, **arguments: Any) -> None:
            command(**arguments, options=context.obj)

        context = inspect.Parameter(
            "context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context
        )
        wrapper.__signature__ = inspect.Signature([context, *own.values()])  # type: ignore[attr-defined]
        wrapper.__annotations__ = command.__annotations__ | {"context": typer.Context}
        wrapper.more_flags = lambda: _flags(_groups(first, without), own)  # type: ignore[attr-defined]
        return wrapper

    return decorate


def _groups(first: Sequence[type[Options]], without: Collection[str]) -> Iterator[type[Options]]:
    from epistore.converters import registry
    from epistore.schemas.recipe import GROUPS

    yield from first
    yield from (group for group in GROUPS if group.title not in without)
    yield from registry.installed_groups()


def _flags(groups: Iterator[type[Options]], taken: Collection[str]) -> list[Any]:
    """Typer makes flags only from a function's signature, so they are taken from a stand-in command."""
    parameters: dict[str, inspect.Parameter] = {}
    guests: dict[str, inspect.Parameter] = {}  # under another group's title, they follow that group's own
    for group in groups:
        for name, own in declared(group).items():
            if name in taken and not group.__module__.startswith("epistore."):
                problem = f"An installed format has the option '{name}', which is a flag of this command."
                warnings.warn(f"{problem} Its package must rename it.", EpistoreWarning, stacklevel=1)
            if name not in taken and own.has_flag and not own.lists_sources:
                listed = parameters if own.title is None else guests
                listed.setdefault(name, _parameter(own, own.title or group.title))
    parameters |= guests

    def stand_in() -> None: ...

    stand_in.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    stand_in.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    app = typer.Typer(add_completion=False)
    app.command()(stand_in)
    return list(typer.main.get_command(app).params)


def _parameter(own: Option, panel: str) -> inspect.Parameter:
    kind = _flag_type(own)
    spelling = own.spelling or flag(own.name)
    if own.default is True:
        spelling += "/" + flag(f"no_{own.name}")
    info = typer.Option(
        spelling,
        metavar=None if kind is bool else own.metavar or "VALUE",
        help=f"{own.description} Repeatable." if own.repeatable else own.description,
        rich_help_panel=panel,
        show_default=False,
    )
    annotation: Any = Annotated[kind | None, info]
    return inspect.Parameter(own.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _flag_type(own: Option) -> Any:
    """Typer reads switches and numbers. The rest stays text, for the option to parse."""
    if own.repeatable:
        return list[str]
    for kind in (bool, int, float):
        if own.type in (kind, kind | None) and (kind is bool or own.parse is None):
            return kind
    return str
