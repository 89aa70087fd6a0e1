"""Whether episodes, or files, have the same fields, and what to tell the user if not."""

import glob
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from epistore.converters.assembly.keys.naming import head_of, is_in_action, names_counter
from epistore.prep.casting import widest
from epistore.schemas.errors import DataError
from epistore.schemas.failures.flags import shell_line
from epistore.schemas.fields import Coding, Field
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account
from epistore.schemas.wording import listing

Signature = tuple[tuple[str, str], ...]  # sorted (field name, what must agree about it)
Problems = dict[str, list[str]]  # what is wrong, and the fields of which it holds

_ESSENTIAL = ("action", "reward", "done")
_MOST_DETAILS = 8
_MOST_NAMES = 200
_MOST_COLUMNS = 32


def signature(fields: Iterable[Field], episode_fields: Iterable[Field] = ()) -> Signature:
    def form(field: Field) -> str:
        words = f"shape {field.shape}"
        if field.kind == "text":
            words += " of text"
        elif field.kind == "image" and field.dtype == "uint8":
            words += " of bytes"
        if field.columns:
            words += f" with columns {_column_words(field.columns)}"
        return f"{words} with texts" if field.labels else words

    per_step = [(field.name, f"steps of {form(field)}") for field in fields]
    return tuple(sorted(per_step + [(field.name, f"one array of {form(field)}") for field in episode_fields]))


def _column_words(columns: Sequence[str]) -> str:
    """The columns that a long list leaves unnamed must agree too, so it ends with a checksum of all."""
    words = listing(columns, _MOST_COLUMNS)
    if len(columns) <= _MOST_COLUMNS:
        return words
    return f"{words} (checksum {zlib.crc32(ascii(list(columns)).encode()):08x})"


def differences(groups: Mapping[Signature, Sequence[str]]) -> Problems:
    """`groups` hold the names of the episodes or files that have each signature."""
    tables = [(dict(signature), labels) for signature, labels in groups.items()]
    problems: Problems = {}
    for name in sorted({name for table, _ in tables for name in table}):
        forms: dict[str, list[str]] = {}
        for table, labels in tables:
            forms.setdefault(table.get(name, "missing"), []).extend(labels)
        if len(forms) == 2 and "missing" in forms:
            forms = {"present" if form != "missing" else form: labels for form, labels in forms.items()}
        if len(forms) > 1:
            text = "; ".join(f"{form} in {listing(labels, 3)}" for form, labels in forms.items())
            problems.setdefault(text, []).append(name)
    return problems


def usual(groups: Mapping[Signature, Sequence[str]]) -> Signature:
    """The most common signature; of equally common ones, the first."""
    return Counter({signature: len(labels) for signature, labels in groups.items()}).most_common(1)[0][0]


def how_it_differs(signature: Signature, expected: Signature) -> str:
    return " ".join(_lines(differences({signature: ["this one"], expected: ["the rest"]})))


def disagreement(
    cause: str, problems: Problems, names: Iterable[str], unit: str, recipe: Recipe
) -> DataError:
    """The error for `problems` among the fields `names`, with the flags that get past it, the best first."""
    bad = sorted({name for fields in problems.values() for name in fields})
    good = sorted(set(names) - set(bad) - set(_ESSENTIAL))
    ways: list[tuple[list[str], str]] = []
    if _can_go_without(bad, good, recipe):
        # A second --keep would add to the user's own, and none leaves out what is always kept.
        can_keep = good and not recipe.keep and not any(head_of(name) in _ESSENTIAL for name in bad)
        if can_keep and len(good) <= max(6, len(bad)):
            ways.append((["--keep", _patterns(good)], "to convert the fields that agree"))
        if not ways or len(bad) <= 3:
            ways.insert(0, (["--drop", _patterns(bad)], "to go without"))
    if not recipe.skip_bad:
        ways.append((["--skip-bad"], f"to leave out the {unit} that differ from most"))
    if not ways:
        return DataError(cause, f"Mend the {unit}: none of them is sound.", details=_lines(problems))
    remedies = ", or ".join(f"{shell_line(flags)} {purpose}" for flags, purpose in ways)
    return DataError(cause, f"Add {remedies}.", details=_lines(problems), flags=ways[0][0])


def no_usable_episodes(account: Account, file: object) -> DataError:
    reasons = [skipped.reason for skipped in account.skipped[:3]]
    return DataError("there are no usable episodes.", file=file, details=reasons)


def _can_go_without(bad: Sequence[str], good: Sequence[str], recipe: Recipe) -> bool:
    """Whether a store without some fields still has its action and an observation."""
    acting = [name for name in bad if is_in_action(name) and not names_counter(name)]
    if acting or any(map(recipe.is_action_key, bad)):
        return False
    return any(name.startswith("obs/") for name in good) or not any(name.startswith("obs/") for name in bad)


def _patterns(names: Iterable[str]) -> str:
    """Names as the value of `--keep` or `--drop`, in which a comma separates and `*` matches anything."""
    return ",".join(glob.escape(name).replace(",", "?") for name in names)


def merged(versions: Sequence[Field], account: Account) -> Field:
    """One field from its versions, which agree in all but their dtype, coding and labels."""
    account.understood |= {field.source_name or field.name for field in versions}
    dtypes = sorted({field.dtype for field in versions})
    codings = {field.coding for field in versions}
    tables = dict.fromkeys(field.labels for field in versions)
    labels = versions[0].labels
    if len(tables) > 1:
        labels = tuple(dict.fromkeys(label for table in tables for label in table if label is not None))
        account.note(f"{versions[0].name} is numbered anew, over the texts of all sources.")
    coding: Coding = None
    if None not in codings:
        coding = versions[0].coding if len(codings) == 1 else "video"
    field = versions[0].replace(dtype=widest(dtypes), coding=coding, labels=labels)
    if len(dtypes) > 1:
        account.notes.append(f"{field.name} is widened to {field.dtype}: the source has {listing(dtypes)}.")
    return field


def _lines(problems: Problems) -> list[str]:
    """Every field is named, though only the first problems are spelled out."""
    found = list(problems.items())
    lines = [f"{listing(fields, _MOST_NAMES)}: {text}." for text, fields in found[:_MOST_DETAILS]]
    if others := [name for _, fields in found[_MOST_DETAILS:] for name in fields]:
        lines.append(f"These differ too: {listing(dict.fromkeys(others), _MOST_NAMES)}.")
    return lines
