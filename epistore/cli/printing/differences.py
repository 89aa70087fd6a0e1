"""The summary of `diff`."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from epistore.cli.printing.facts import Fact, first_lines, show_facts
from epistore.schemas.differences import (
    DiffReport,
    Drift,
    EpisodeChange,
    EpisodeName,
    FieldChange,
    LossyCamera,
    Pair,
    Unpaired,
)
from epistore.schemas.reports import Nouns
from epistore.schemas.wording import counted, listing, printable

_MOST_LINES = 6
_MOST_NAMES = 3
_LONGEST_VALUE = 40
_NOTABLE_DRIFT = 0.1  # standard deviations
_FORMS = {"jpeg": "JPEG"}


def show_differences(out: Console, report: DiffReport) -> None:
    nouns = report.nouns
    for letter, side in (("A", report.a), ("B", report.b)):
        size = f"{counted(side.episodes, nouns.episode)}, {counted(side.steps, nouns.step)}"
        out.print(Text.assemble((f"{letter}  ", "bold"), printable(side.path), f": {size}"), soft_wrap=True)
    out.print()
    sections = {
        "Fields": [_field(change) for change in report.fields],
        "Metadata": [f"{own.key}: {_before_and_after(own.a, own.b)}" for own in report.metadata],
        "Added": list(_unpaired(report.added, nouns)),
        "Removed": list(_unpaired(report.removed, nouns)),
        "Changed": list(_changed(report.changed, nouns)),
        "Renamed": _some([f"{p.a.name} to {p.b.name}" for p in report.renamed], nouns),
        "Renumbered": _some(_titles(report.renumbered), nouns),
        "Reordered": _some([_move(pair) for pair in report.reordered], nouns),
        "Splits": list(_splits(report)),
        "Unchanged": _unchanged(report),
        "Lossy": [_lossy(camera, nouns) for camera in report.lossy],
        "Drift": list(_drifts(report.drift)),
        "Note": report.notes,
    }
    facts: list[Fact] = []
    for label, lines in sections.items():
        for place, line in enumerate(first_lines(lines, _MOST_LINES)):
            facts.append(("" if place else label, line))
    if facts:
        show_facts(out, facts)
        out.print()
    out.print(Text("They are equal.", "bold green") if report.equal else Text("They differ.", "bold"))


def _field(change: FieldChange) -> str:
    name, a, b = change.field, change.a, change.b
    if change.change in ("added", "removed"):
        return f"{name} was {change.change} ({a or b})"
    if change.change == "final":
        return f"{name} has a row after the last step only in {'A' if a else 'B'}"
    if change.change in ("dtype", "shape"):
        return f"{name}: {change.change} {_before_and_after(a, b)}"
    ours, theirs = dict.fromkeys(a or ()), dict.fromkeys(b or ())
    parts = []
    if gained := [own for own in theirs if own not in ours]:
        parts.append(f"gained {listing(map(_value, gained), _MOST_NAMES)}")
    if lost := [own for own in ours if own not in theirs]:
        parts.append(f"lost {listing(map(_value, lost), _MOST_NAMES)}")
    return f"{name}: its {change.change} {'; '.join(parts) or 'are in another order'}"


def _value(value: Any) -> str:
    text = "none" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _before_and_after(a: Any, b: Any) -> str:
    return "changed, see --json" if _value(a) == _value(b) else f"{_value(a)} to {_value(b)}"


def _title(episode: EpisodeName) -> str:
    return f"{episode.number} ({episode.name})"


def _titles(pairs: Sequence[Pair]) -> list[str]:
    return [_title(pair.a) for pair in pairs]


def _move(pair: Pair) -> str:
    return f"{_title(pair.a)} is now {pair.b.number}"


def _some(names: list[str], nouns: Nouns) -> list[str]:
    """One line with their number and the first few, or no line."""
    return [f"{counted(len(names), nouns.episode)}: {listing(names, _MOST_NAMES)}"] if names else []


def _unpaired(episodes: Sequence[Unpaired], nouns: Nouns) -> Iterator[str]:
    yield from _some(list(map(_title, episodes)), nouns)
    if copies := [f"{_title(own)} repeats {_title(own.copy_of)}" for own in episodes if own.copy_of]:
        yield f"{counted(len(copies), 'duplicate')}: {listing(copies, _MOST_NAMES)}"


def _changed(changes: Sequence[EpisodeChange], nouns: Nouns) -> Iterator[str]:
    """A line for each set of things that changed together, with its first episode in full."""
    kinds: dict[tuple[str, ...], list[EpisodeChange]] = {}
    for change in changes:
        kinds.setdefault((*change.labels, *change.fields, *change.attributes), []).append(change)
    if len(changes) > 1:
        yield counted(len(changes), nouns.episode)
    for first, *others in kinds.values():
        line = f"{_title(first.a)}: {'; '.join(_details(first, nouns))}"
        yield f"{line}. The same parts differ in {listing(_titles(others), 2)}" if others else line


def _details(change: EpisodeChange, nouns: Nouns) -> Iterator[str]:
    for name, (a, b) in change.labels.items():
        yield f"{name} {_before_and_after(a, b)}"
    by_step: dict[int | None, list[str]] = {}
    for name, step in change.fields.items():
        by_step.setdefault(step, []).append(name)
    for step, names in by_step.items():
        fields = listing(names, _MOST_NAMES)
        yield fields if step is None else f"{fields} from {nouns.step} {step:,}"
    if change.attributes:
        yield f"attributes: {listing(change.attributes, _MOST_NAMES)}"


def _unchanged(report: DiffReport) -> list[str]:
    if report.equal or not report.unchanged:
        return []
    scope = " in the fields that were compared" if report.fields else ""
    return [f"The content of {counted(report.unchanged, report.nouns.episode)}{scope}"]


def _splits(report: DiffReport) -> Iterator[str]:
    for move in report.splits:
        before, after = (" + ".join(names) or "no split" for names in (move.a, move.b))
        for line in _some(_titles(move.episodes), report.nouns):
            yield f"{before} to {after}, {line}"


def _lossy(camera: LossyCamera, nouns: Nouns) -> str:
    a, b = (_FORMS.get(form, form) for form in (camera.a, camera.b))
    forms = f"{camera.field} is {a} in A and {b} in B"
    error = f"frames are off by up to {camera.error:.2f} of 255 on average"
    differs = f"differs in {counted(camera.episodes, nouns.episode)}"
    if not camera.allowed_for:
        return f"{forms}, and {differs}. Lossy encoding alone may be the cause: the compared {error}."
    if camera.episodes:
        return f"{forms}, and {differs} by more than the store's encoding explains."
    return f"{forms}: {error}, which is the store's own loss. --as-is counts it as a change."


def _drifts(drifts: Sequence[Drift]) -> Iterator[str]:
    notable = [drift for drift in drifts if drift.size >= _NOTABLE_DRIFT]
    if drifts and not notable:
        yield f"No column's mean or spread moved by {_NOTABLE_DRIFT} standard deviations."
    for drift in notable:
        mean, std = (" to ".join(map(_number, pair)) for pair in (drift.mean, drift.std))
        shift = "" if drift.shift is None else f" ({drift.shift:+.2f} std)"
        yield f"{drift.field}[{drift.column}]: mean {mean}{shift}, std {std}"


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:.4g}"
