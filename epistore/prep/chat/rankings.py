"""Preferences that are not spelled as `chosen` and `rejected`: votes between two, and ranked lists."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from epistore.prep.chat.messages import MEND, given
from epistore.schemas.errors import DataError

_LISTS = ("completions", "responses", "generations", "answers")
_TEXTS = ("completion", "response", "answer", "content", "text")
_SCORES = ("score", "overall_score", "reward", "rating")  # of which more is better, unlike a rank
_ARENA = ("winner", ("model_a",), ("model_b",))
# Two columns, the column with the verdict, and its values for the first and for the second.
_VOTES: dict[tuple[str, str], tuple[str, tuple[Any, ...], tuple[Any, ...]]] = {
    ("response_a", "response_b"): _ARENA,
    ("conversation_a", "conversation_b"): _ARENA,
    ("response_0", "response_1"): ("better_response_id", (0,), (1,)),  # PKU-SafeRLHF
    ("response1", "response2"): ("overall_preference", (-3, -2, -1), (1, 2, 3)),  # HelpSteer3
    ("human_ref_a", "human_ref_b"): ("labels", (1,), (0,)),  # Stanford Human Preferences
}
_ONLY_PROMPTS = "To keep only the prompts, add --processor prompt."


class Ranked(NamedTuple):
    """`answers` has the best first, and `ranks` counts for each the answers that are better."""

    key: str
    answers: list[Any]
    ranks: list[int]


def compares_answers(columns: Mapping[str, Any]) -> bool:
    return bool(_voted_columns(columns) or _listed_column(columns))


def voted(columns: Mapping[str, Any]) -> tuple[str, str] | None:
    """The columns of the winner and of the loser, in a row that has a vote between two."""
    if (pair := _voted_columns(columns)) is None:
        return None
    (first, second), (key, for_first, for_second) = pair, _VOTES[pair]
    if key not in columns:
        remedy = (
            f"Name a column that does with --map COLUMN={key}, if it has {for_first[0]} or {for_second[0]}. "
            f"If the first always is, add --map {first}=chosen,{second}=rejected."
        )
        raise DataError(f"nothing says whether {first} or {second} is better.", remedy)
    if columns[key] not in (*for_first, *for_second):
        raise DataError(f"{columns[key]!r:.60} prefers neither side.", MEND, field=key, flags=["--skip-bad"])
    return pair if columns[key] in for_first else (second, first)


def ranked(columns: Mapping[str, Any]) -> Ranked | None:
    """The answers of a row that has a list of them."""
    if (key := _listed_column(columns)) is None:
        return None
    entries = columns[key]
    if (places := _places(entries, columns)) is None:
        cause = "these answers do not each have a rank or a score."
        if "labels" in columns:
            cause = "these are steps with a label each, which a store does not hold."
        remedy = f"Name a column that lists their scores with --map COLUMN=scores. {_ONLY_PROMPTS}"
        raise DataError(cause, remedy, field=key)
    if len(set(places)) < 2:
        raise DataError("no answer is better than another.", MEND, field=key, flags=["--skip-bad"])
    order = sorted(range(len(entries)), key=places.__getitem__)
    ascending = sorted(places)
    return Ranked(key, [_answer(entries[n]) for n in order], [ascending.index(place) for place in ascending])


def _voted_columns(columns: Mapping[str, Any]) -> tuple[str, str] | None:
    return next((pair for pair in _VOTES if pair[0] in columns and pair[1] in columns), None)


def _listed_column(columns: Mapping[str, Any]) -> str | None:
    """Lists with other names than `completions` may be an environment's, unless they are ranked."""
    lists = (key for key in _LISTS if isinstance(columns.get(key), list))
    return next((key for key in lists if key == "completions" or _places(columns[key], columns)), None)


def _places(entries: list[Any], columns: Mapping[str, Any]) -> list[float] | None:
    """A number for each entry, of which less is better. It is in the entry, or in a list beside them."""
    owns = [given(entry) if isinstance(entry, Mapping) else {} for entry in entries]
    for name in ("rank", *_SCORES):
        for values in ([own.get(name) for own in owns], columns.get(f"{name}s")):
            if isinstance(values, list) and len(values) == len(entries) and all(map(_is_number, values)):
                return [value if name == "rank" else -value for value in values]
    return None


def _is_number(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def _answer(entry: Any) -> Any:
    if not isinstance(entry, Mapping) or "role" in entry:
        return entry
    own = given(entry)
    return next((own[key] for key in _TEXTS if key in own), None)
