"""Transforms that check, name and order the fields."""

import shlex
from dataclasses import dataclass

from epistore.converters.assembly.keys.naming import mapped
from epistore.converters.assembly.keys.spellings import is_earlier
from epistore.jobs.transforms.base import Forwarding, Renamed
from epistore.prep.observations import default_obs_keys, observable, unnamed_observations
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Field, short_name
from epistore.schemas.recipe import Recipe, matches
from epistore.schemas.source import Source
from epistore.schemas.wording import choices, listing

_ROLES = ("observation", "action", "reward", "done", "return", "token", "other", "next_observation")


@dataclass(frozen=True)
class CheckNames:
    """Refuses a `--keep`, `--drop` or `--map` that named nothing. Scanning has applied them."""

    recipe: Recipe

    def __call__(self, source: Source) -> Source:
        seen = {spelling for part in (source, *source.members()) for spelling in _spellings(part)}
        for option, patterns in (("keep", self.recipe.keep), ("drop", self.recipe.drop)):
            for pattern in patterns:
                if not any(matches(pattern, *names) for names in seen):
                    raise UsageError(
                        f"--{option} '{pattern}' matches no field.", choices(pattern, sorted(dict(seen)))
                    )
        known = sorted({path or field for field, path in seen} | source.account.understood)
        for name, target in self.recipe.mapping.items():
            if not any(mapped(path, {name: target}) for path in known):
                raise UsageError(
                    f"--map '{name}={target}' matches nothing in the source.", choices(name, known)
                )
        return source


def _spellings(source: Source) -> list[tuple[str, str | None]]:
    """Each field's name, and its name in the source. Files may spell one field in different ways."""
    fields = [*source.fields.values(), *source.episode_fields.values()]
    return [*source.account.left_out.items(), *((field.name, field.source_name) for field in fields)]


@dataclass(frozen=True)
class ArrangeFields:
    """Orders the fields by role and name, and frees the name `rtg` for the returns that a store computes."""

    def __call__(self, source: Source) -> Source:
        if not source.fields:
            raise UsageError("--keep and --drop leave no field.", "Keep at least one.")
        fields, notes = dict(source.fields), []
        for name, field in source.fields.items():
            if name.partition("/")[0] == "rtg" and "reward" in source.fields:
                fields[name], note = move_aside(source, field, f"source_{name}")
                notes.append(note)
        order = sorted(fields, key=lambda old: (_ROLES.index(fields[old].role), fields[old].name))
        result = Renamed(source, {old: fields[old] for old in order})
        result.account.notes += notes
        return result


def move_aside(source: Source, field: Field, name: str) -> tuple[Field, str]:
    """A field under another name, since the store needs its own for something else, and the note on it."""
    if name in source.fields:
        raise UsageError(
            f"'{field.name}' must make way, but '{name}' is taken.",
            f"Add --drop {name}.",
            flags=["--drop", name],
        )
    moved = field.replace(name=name, role="other", source_name=field.source_name or field.name)
    return moved, f"The source's own {field.name} is kept as {name}."


@dataclass(frozen=True)
class NoteDefaultObservations:
    """Without `--obs-keys`, names what datasets will join though it is no observation, and the reverse."""

    def __call__(self, source: Source) -> Source:
        joined = default_obs_keys(source.fields)
        arrays = (f for f in source.fields.values() if f.role == "observation" and f.kind == "array")
        apart = [f.name for f in arrays if len(f.shape) > 1 and short_name(f.name) not in joined]
        unnamed = unnamed_observations(source.fields)
        unused = () if joined else observable(source.fields)
        if not (apart or unnamed or unused):
            return source
        result = Forwarding(source)
        if apart:
            remedy = f"Name these in obs_keys to have them too: {listing(apart)}."
            result.account.note(f"Datasets join only vectors into obs. {remedy}")
        if unused:
            remedy = f"To observe numbers too, name them in --obs-keys: {listing(unused, 16)}."
            result.account.note(f"Only cameras are known as observations, so obs has width 0. {remedy}")
        if unnamed:
            result.account.note(
                "No field is named as an observation, so obs joins the numbers that are not bookkeeping: "
                f"{listing(unnamed, 16)}. Choose others with --obs-keys."
            )
        return result


@dataclass(frozen=True)
class NoteEarlierObservation:
    """Beside `prev_state`, `state` may be what the action led to. The values cannot tell."""

    def __call__(self, source: Source) -> Source:
        observed = source.fields.get("obs/state")
        earlier = [name for name in source.fields if is_earlier(name)]
        if not (observed and observed.source_name and earlier) or "next_obs/state" in source.fields:
            return source
        mapping = shlex.quote(f"{earlier[0]}=obs,{observed.source_name}=next_obs")
        result = Forwarding(source)
        result.account.note(
            f"The observation is {observed.source_name}. If each action was chosen in {earlier[0]} instead, "
            f"add --map {mapping}."
        )
        return result
