"""The ways to merge sources whose fields differ that lose nothing: `--select`, `--map` and `Mixture`."""

from collections.abc import Mapping, Sequence

from epistore.jobs.transforms.columns.select import NUMBERS
from epistore.schemas.errors import DataError
from epistore.schemas.failures.flags import shell_line
from epistore.schemas.fields import Field
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.store.reader import Store

Table = Mapping[str, Field]
_MIXTURE = (
    "If they are different robots, convert each to a store of its own, and train on them together with "
    "epistore.datasets.Mixture (docs/mixtures.md)."
)


def with_ways_to_merge(
    error: DataError, parts: Sequence[Source], tables: Sequence[Table], recipe: Recipe
) -> DataError:
    """`error`, with the better remedies first. `tables` has the fields of each part."""
    flags: list[str] = []
    remedies = []
    if selections := _selections(tables, recipe):
        own = [word for entry in selections.values() for word in ("--select", entry)]
        remedies.append(f"Add {shell_line(own)} to match the columns by name.")
        flags += own
    if renamings := _renamings(parts, tables):
        own = ["--map", ",".join(renamings)]
        remedies.append(f"If the cameras differ only in name, add {shell_line(own)}.")
        flags += own
    elif any(_cameras(tables[0], table) and _cameras(table, tables[0]) for table in tables):
        remedies.append("If the cameras differ only in name, give them the same with --map OLD=obs/NEW.")
    remedies.append(error.remedy.replace("Add ", "Or add ", 1) if flags else error.remedy)
    if _are_other_robots(tables, selections):
        remedies.append(_MIXTURE)
    error.remedy, error.flags = " ".join(remedies), flags or error.flags
    return error


def _selections(tables: Sequence[Table], recipe: Recipe) -> dict[str, str]:
    """For each field whose columns differ, the `--select` of those of one source that all others have too."""
    selections: dict[str, str] = {}
    for name, field in tables[0].items():
        lists = [table[name].columns or () for table in tables if name in table]
        is_chosen = any(entry.startswith(f"{name}=") for entry in recipe.select)
        if len(set(lists)) == 1 or field.role == "next_observation" or len(field.shape) != 1 or is_chosen:
            continue
        fewest = min(lists, key=len)
        is_shared = all(own.count(column) == 1 for own in lists for column in fewest)
        if fewest and is_shared and all(map(_can_be_listed, fewest)):
            selections[name] = f"{name}={','.join(fewest)}"
    return selections


def _can_be_listed(column: str) -> bool:
    is_plain = column == column.strip() and not {",", "="} & set(column)
    return bool(column) and is_plain and not NUMBERS.fullmatch(column)


def _cameras(table: Table, other: Table) -> list[Field]:
    """Those that `other` lacks."""
    return [
        f for f in table.values() if f.kind == "image" and f.role == "observation" and f.name not in other
    ]


def _renamings(parts: Sequence[Source], tables: Sequence[Table]) -> list[str]:
    """Entries of `--map` that give cameras the first source's names. None where that would take a guess."""
    entries = []
    for part, table in zip(parts, tables, strict=True):
        extra, missing = _cameras(table, tables[0]), _cameras(tables[0], table)
        for camera in extra:
            fitting = [field for field in missing if field.shape == camera.shape]
            if len(fitting) != 1 or sum(field.shape == camera.shape for field in extra) > 1:
                return []
            for prefix in ("", "next_"):
                if own := table.get(prefix + camera.name):
                    old = own.name if isinstance(part, Store) else own.source_name or own.name
                    entries.append(f"{old}={prefix}{fitting[0].name}")
    return list(dict.fromkeys(entries))


def _are_other_robots(tables: Sequence[Table], selections: Mapping[str, str]) -> bool:
    """Whether the actions or the observed vectors differ in more than the order of their columns."""
    for name, field in tables[0].items():
        if field.kind == "array" and field.role in ("action", "observation"):
            versions = [table[name] for table in tables if name in table]
            has_other_names = len({own.columns for own in versions}) > 1 and name not in selections
            if has_other_names or len({own.shape for own in versions}) > 1:
                return True
    return False
