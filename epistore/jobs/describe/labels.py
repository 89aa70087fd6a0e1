"""The numbers that stand for the episodes' labels in a store."""

from epistore.jobs.describe.gamepad import game_mapping
from epistore.schemas.episodes import GAME
from epistore.schemas.manifest import LabelNumbers
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source


def label_numbers(source: Source, recipe: Recipe) -> LabelNumbers:
    """Texts are numbered in sorted order, unless the recipe gives their numbers."""
    numbers = {}
    for name, texts in source.episodes.labels.items():
        distinct = sorted({text for text in texts if text})
        numbers[name] = {text: number for number, text in enumerate(distinct, 1)}
    numbers[GAME] = game_mapping(source, recipe)
    return {name: own for name, own in numbers.items() if own}
