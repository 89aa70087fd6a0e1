"""The numbers that stand for games."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from epistore.schemas.errors import UsageError, unknown_name

UNCONDITIONAL = "unconditional"
_NO_LABEL = (None, "", UNCONDITIONAL)


def number_games(games: Mapping[Any, Any] | Iterable[str | None]) -> dict[str, int]:
    """Labels numbered from 1 in sorted order; a mapping is checked and kept. 0 is for no label."""
    if not isinstance(games, Mapping):
        labels = sorted({game for game in games if game and game != UNCONDITIONAL})
        return {label: number for number, label in enumerate(labels, 1)}
    mapping = {label: number for label, number in games.items() if not (label in _NO_LABEL and number == 0)}
    numbers = list(mapping.values())
    whole = all(isinstance(number, Integral) and int(number) > 0 for number in numbers)
    if not whole or len(set(numbers)) < len(numbers) or not all(isinstance(label, str) for label in mapping):
        raise UsageError(
            "a game mapping must give each label a number of its own, from 1.", "0 is for no label."
        )
    return {label: int(number) for label, number in mapping.items()}


def game_id(game: str | None, mapping: Mapping[str, int]) -> int:
    if game is not None and game in mapping:
        return mapping[game]
    if game in _NO_LABEL:
        return 0
    raise unknown_name("game", str(game), list(mapping))
