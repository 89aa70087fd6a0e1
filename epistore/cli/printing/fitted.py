"""What `fit-norm` says beside its document."""

from epistore.cli.console import say
from epistore.converters.trainers import TRAINERS
from epistore.jobs.fit_each import FittedEach
from epistore.jobs.fit_norm import Fitted
from epistore.schemas.chunking import spell
from epistore.schemas.wording import counted, printable

_MOST_WARNINGS = 30


def show_each(each: FittedEach, trainer: str, convention: str | None, saved: str | None) -> None:
    for name, fitted in each.parts.items():
        say(printable(f"{name}, by itself:"))
        show_fitted(fitted, trainer, convention, saved)
    if each.written is not None:
        say(f"Wrote {each.written}, with {counted(len(each.parts), 'dataset')}.")


def show_fitted(fitted: Fitted, trainer: str, convention: str | None, saved: str | None) -> None:
    for warning in fitted.warnings[:_MOST_WARNINGS]:
        say(printable(warning), "Warning", "bold yellow")
    if len(fitted.warnings) > _MOST_WARNINGS:
        say(f"And {len(fitted.warnings) - _MOST_WARNINGS:,} more, which epistore.fit_norm returns.")
    stats = fitted.stats
    where = "all splits" if stats.split is None else f"split '{stats.split}'"
    chunks = f", the actions as {stats.chunking}" if stats.chunking else ""
    size = f"{counted(len(stats.fields), 'field')} on {counted(len(stats.episodes), 'episode')}"
    say(printable(f"Fitted {size} ({where}){chunks}."))
    if convention := convention or TRAINERS[trainer].usual_convention:
        say(f"Convention: {convention} ({TRAINERS[trainer].conventions[convention].summary}).")
    if stats.left_alone:
        say(f"Not normalized: action[{spell(stats.left_alone)}].")
    if trainer in ("minmax", "diffusion-policy") and fitted.obs_keys:
        say(printable(f"Observations are joined in this order: {', '.join(fitted.obs_keys)}."))
    if fitted.state_keys:
        say(printable(f"The state is: {', '.join(fitted.state_keys)}."))
    for path in fitted.written:
        say(f"Wrote {path}.")
    if saved is not None:
        say(f"Saved in the store: use them with stats={saved!r}.")
