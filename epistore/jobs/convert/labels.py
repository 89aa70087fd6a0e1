"""The numbers that stand for the episodes' labels in a store."""

import re
import unicodedata

from epistore.schemas.episodes import GAME
from epistore.schemas.errors import DataError
from epistore.schemas.findings import Finding
from epistore.schemas.games import number_games
from epistore.schemas.manifest import LabelNumbers
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.schemas.wording import choices, listing


def label_numbers(source: Source, recipe: Recipe) -> LabelNumbers:
    """Texts are numbered in sorted order, unless the recipe gives their numbers."""
    numbers = {name: number_games(texts) for name, texts in source.episodes.labels.items()}
    if recipe.game_mapping is not None:
        numbers[GAME] = _checked(source, GAME, number_games(recipe.game_mapping))
    return {name: own for name, own in numbers.items() if own}


def _checked(source: Source, label: str, given: dict[str, int]) -> dict[str, int]:
    texts = list(source.episodes.label(label))
    if unknown := [text for text in number_games(texts) if text not in given]:
        raise DataError(
            f"the {label} mapping lacks {listing(map(repr, unknown))}.",
            f"{choices(unknown[0], list(given))} Give each a new number, in a JSON file.",
            episode=source.episode_label(texts.index(unknown[0])),
        )
    return given


def similar_labels(source: Source) -> list[Finding]:
    """Texts that differ only in case, spaces or punctuation."""
    findings = []
    for label, texts in source.episodes.labels.items():
        spellings: dict[str, list[str]] = {}
        for text in number_games(texts):
            letters = re.sub(r"\W", "", unicodedata.normalize("NFKC", text).casefold())
            spellings.setdefault(letters, []).append(repr(text))
        for alike in spellings.values():
            if len(alike) > 1:
                message = f"{' and '.join(alike)} count as different {label}s."
                findings.append(Finding(f"similar_{label}s", "warning", message))
    return findings
