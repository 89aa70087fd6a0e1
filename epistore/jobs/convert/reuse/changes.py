"""How the conversion that is asked for differs from one that was recorded."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from epistore.converters import registry
from epistore.jobs.convert.reuse.identity import (
    Conversion,
    Stamp,
    content_digest,
    name_of,
    place_of,
    stamps_of,
)
from epistore.schemas.edits import EditsFile
from epistore.schemas.options.base import as_typed
from epistore.schemas.recipe import flag
from epistore.schemas.wording import listing
from epistore.store.remote.location import Location


def changes(earlier: Conversion, now: Conversion, target: Location) -> list[str]:
    """A sentence for each difference. Appended inputs count as sources, in any order."""
    earlier = followed(earlier, now, target)
    return [
        *_option_changes(earlier, now),
        *_source_changes(earlier, now),
        *_content_changes(earlier, now, target),
    ]


def followed(earlier: Conversion, now: Conversion, target: Location) -> Conversion:
    """The record with its files in today's working folder, if a checkout has moved and the store has not."""
    if earlier.workdir in ("", now.workdir):
        return earlier
    old, new = Path(str(place_of(earlier.workdir, target))), place_of(now.workdir, target)

    def moved(name: str) -> str:
        place = place_of(name, target)
        if isinstance(place, Path) and place.is_relative_to(old):
            return name_of(new / str(place.relative_to(old)), target)
        return name

    def all_moved(stamps: dict[str, Stamp]) -> dict[str, Stamp]:
        return {moved(name): stamp for name, stamp in stamps.items()}

    found_there = now.inputs.keys() & all_moved(earlier.all_inputs)
    if len(found_there) <= len(now.inputs.keys() & earlier.all_inputs):
        return earlier
    return replace(
        earlier,
        inputs=all_moved(earlier.inputs),
        beside=all_moved(earlier.beside),
        appended=[all_moved(stamps) for stamps in earlier.appended],
        parts=earlier.parts and [moved(name) for name in earlier.parts],
        places={given: moved(name) for given, name in earlier.places.items()},
    )


def _option_changes(earlier: Conversion, now: Conversion) -> Iterator[str]:
    options = registry.all_options()
    defaults = {name: own.default for name, own in options.items()}
    old, new = earlier.recipe.changed(), now.recipe.changed()
    for name in old | new:
        before, after = old.get(name, defaults.get(name)), new.get(name, defaults.get(name))
        is_same = before == after
        has_paths = name in options and (options[name].is_path or options[name].lists_sources)
        if has_paths and earlier.workdir:  # older records have no places
            is_same = _placed(before, earlier.places) == _placed(after, now.places)
        if is_same:
            continue
        if isinstance(before, EditsFile) and isinstance(after, EditsFile) and before.rows != after.rows:
            yield f"The rows of {flag(name)} have changed."
        elif before == after:
            yield f"{flag(name)} names a file in another folder."
        else:
            yield f"{flag(name)} was {as_typed(name, before):.80}, and is {as_typed(name, after):.80}."


def _placed(value: Any, places: Mapping[str, str]) -> Any:
    """An option's value with each path named from the store's folder, however it was spelled."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return [(key, _placed(item, places)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [_placed(item, places) for item in value]
    return places.get(value, value) if isinstance(value, str) else value


def _source_changes(earlier: Conversion, now: Conversion) -> Iterator[str]:
    recorded = earlier.all_inputs
    for url, commit in earlier.commits.items():
        if now.commits.get(url, commit) != commit:
            yield f"{url} was at commit {commit[:12]}, and is at {now.commits[url][:12]}."
    added = [name for name in now.inputs if name not in recorded]
    if earlier.parts is not None:
        known = {*earlier.parts, *now.inputs, *(earlier.beside if earlier.appended else ())}
        added += [name for name in now.parts or () if name not in known]
    if added:
        yield _sentence(added, "is new", "are new")
    if removed := [name for name in recorded if name not in now.inputs]:
        yield _sentence(removed, "is no longer a source", "are no longer sources")
    if not earlier.appended and recorded.keys() == now.inputs.keys() and list(recorded) != list(now.inputs):
        yield "The sources are in another order."


def _content_changes(earlier: Conversion, now: Conversion, target: Location) -> Iterator[str]:
    current = stamps_of([place_of(name, target) for name in earlier.beside], target) | now.inputs
    trusts_times = not earlier.is_small
    changed = [
        name
        for name, stamp in (earlier.all_inputs | earlier.beside).items()
        if name in current and not _is_unchanged(stamp, current[name], place_of(name, target), trusts_times)
    ]
    if changed:
        yield _sentence(changed, "has changed", "have changed")


def _is_unchanged(before: Stamp, now: Stamp, place: Location, trusts_times: bool) -> bool:
    if before.version == now.version and (trusts_times or not before.content):
        return True
    return bool(before.content) and before.size == now.size and before.content == content_digest(place)


def _sentence(names: list[str], of_one: str, of_several: str) -> str:
    return f"{listing(names, 3)} {of_one if len(names) == 1 else of_several}."
