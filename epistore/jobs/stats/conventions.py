"""`--convention`: which of a trainer's ways the file is made for."""

from epistore.converters.trainers import TRAINERS
from epistore.converters.trainers.fit import Fit
from epistore.converters.trainers.trainer import Trainer
from epistore.jobs.transforms.base import Mapped
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.source import Source


def choose_convention(trainer: str, given: str | None, is_saved: bool) -> str | None:
    own = TRAINERS[trainer]
    if given is None:
        return own.usual_convention
    if not own.conventions:
        raise UsageError(f"--for {trainer} has only one convention.", "Leave --convention out.")
    if given not in own.conventions:
        raise unknown_name(f"convention of {trainer}", given, list(own.conventions))
    if is_saved and own.conventions[given].adapt is not None:
        cause = f"--convention {given} fits on other values than the store's, which its datasets do not give."
        raise UsageError(cause, "Leave --save out, and write a file with -o.")
    return given


def adapt_source(source: Source, trainer: Trainer, convention: str | None, states: tuple[str, ...]) -> Source:
    """The source as the trainer sees it when it fits."""
    if convention is None or (adapt := trainer.conventions[convention].adapt) is None:
        return source
    maps = adapt(source.fields, states)
    changed = [source.fields[name].replace(dtype="float64") for name in maps]
    return Mapped(source, changed, lambda rows, field: maps[field.name](rows))


def convention_warnings(fit: Fit, trainer: Trainer, is_named: bool) -> list[str]:
    hint = trainer.hint(fit) if trainer.hint else None
    if hint is None or hint.convention == fit.convention or (hint.is_weak and is_named):
        return []
    return [
        f"{hint.reason}, but the convention is {fit.convention}. The trainer may need "
        f"--convention {hint.convention}: {trainer.conventions[hint.convention].summary}."
    ]
