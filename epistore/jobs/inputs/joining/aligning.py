"""What `--map` and `--select` do to each source before the join, so that unlike ones come to agree."""

from collections.abc import Mapping, Sequence

from epistore.converters.assembly.keys.naming import mapped
from epistore.jobs.transforms.base import Renamed
from epistore.jobs.transforms.columns.groups import groups_of
from epistore.jobs.transforms.columns.select import SelectColumns, named_field
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Field, next_name, role_of
from epistore.schemas.options.edits import field_selections
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Source
from epistore.store.reader import Store


def aligned(parts: Sequence[Source], recipe: Recipe, account: Account) -> list[Source]:
    """A view of each part. Columns on which the parts agree are left to the pipeline."""
    views = [_renamed(part, recipe.mapping, account) if isinstance(part, Store) else part for part in parts]
    for key, items in field_selections(recipe.select).items():
        field = _unlike_field(views, key)
        if field is None or (field.name == "action" and recipe.action_keys):
            continue
        if field.name == "action" and recipe.sum_actions not in ((), ("all",)):
            raise UsageError(
                "--sum-actions counts the columns of the action, but the sources do not agree on them.",
                "Merge them into a store with --select first, and resample that.",
            )
        for index, part in enumerate(parts):
            try:
                if field.name in views[index].fields:
                    known = len(views[index].account.notes)
                    views[index] = SelectColumns({field.name: items})(views[index])
                    for note in views[index].account.notes[known:]:
                        account.note(note)
            except UsageError as error:
                raise error.at(file=part.label) from None
        account.selected.add(field.name)
    return views


def _unlike_field(views: Sequence[Source], key: str) -> Field | None:
    """The field that `key` names, if its columns or their groups are not the same in all sources."""
    field = next(filter(None, (named_field(view.fields, key) for view in views)), None)
    if field is None:
        return None
    having = [(view, view.fields[field.name]) for view in views if field.name in view.fields]
    shapes = {own.shape for _, own in having}
    names = {own.columns for _, own in having if own.columns}
    groups = {frozenset(groups_of(view.origins[0], own).items()) for view, own in having}
    return field if max(len(shapes), len(names), len(groups)) > 1 else None


def _renamed(store: Store, mapping: Mapping[str, str], account: Account) -> Source:
    """Formats apply `--map` as they scan. A store has had the entries of its own recipe applied."""
    if not mapping:
        return store
    account.understood |= set(store.fields)
    fresh = {old: new for old, new in mapping.items() if store.manifest.recipe.mapping.get(old) != new}
    names = {
        name: mapped(name, fresh) or mapped(field.source_name or name, fresh) or name
        for name, field in store.fields.items()
    }
    for old, new in list(names.items()):
        if names.get(next_name(old)) == next_name(old) and role_of(new) == "observation":
            names[next_name(old)] = next_name(new)
    fields: dict[str, Field] = {}
    for old, new in names.items():
        field = store.fields[old]
        if list(names.values()).count(new) > 1:
            raise UsageError(f"--map gives two fields the name '{new}'.", "Rename both.", file=store.label)
        fields[old] = field
        if new != old:
            fields[old] = field.replace(name=new, role=role_of(new), source_name=field.source_name or old)
            account.note(f"{old} of {store.label} is renamed to {new}.")
    return Renamed(store, fields)
