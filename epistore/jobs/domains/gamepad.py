"""What the commands tell of gamepad recordings: their games, buttons, sticks and idle steps."""

import numpy as np

from epistore.jobs.domains.base import Domain
from epistore.jobs.domains.loading import loading_lines, longest_loaded
from epistore.prep.actions.gamepad import AXES, Packing
from epistore.prep.blocks import read_blocks
from epistore.prep.observations import default_image_keys
from epistore.schemas.games import UNCONDITIONAL
from epistore.schemas.recipe import Recipe
from epistore.schemas.reports import GamepadReport, GameReport, Report
from epistore.schemas.source import Source

_USUAL_HORIZON = 16  # of `GamepadDataset`, whose actions begin one step after its frame


class Gamepad(Domain):
    """The action is a packed gamepad."""

    judges_actions = False  # unused buttons and idle steps are usual, and have their own part of the report
    has_demos = False

    def has(self, source: Source) -> bool:
        return Packing.of(source.fields) is not None or any(o.format == "gamepad" for o in source.origins)

    def load_example(self, source: Source, recipe: Recipe, store: str, has_returns: bool) -> str:
        if Packing.of(source.fields) is None:
            return super().load_example(source, recipe, store, has_returns)
        keywords: dict[str, object] = {}
        if len(cameras := default_image_keys(source.fields)) > 1:
            keywords["image_key"] = cameras[0]
        if 1 < (longest := longest_loaded(source)) <= _USUAL_HORIZON:
            keywords["action_horizon"] = longest - 1
        return loading_lines("GamepadDataset", source, store, keywords)

    def complete(self, report: Report, source: Source, recipe: Recipe, duplicates: int) -> None:
        packing = Packing.of(source.fields)
        if packing is None:
            return
        buttons, sticks = packing.places
        presses, idle = np.zeros(len(packing.buttons)), 0
        low, high = np.ones(len(AXES)), np.zeros(len(AXES))
        for _, packed in read_blocks(source, "action"):
            presses += (packed[:, buttons] > 0.5).sum(0)
            low = np.fmin(low, packed[:, sticks].min(0))
            high = np.fmax(high, packed[:, sticks].max(0))
            idle += int(packing.idle(packed).sum())
        ranges = zip((2 * low - 1).tolist(), (2 * high - 1).tolist(), strict=True)
        report.gamepad = GamepadReport(
            layout=packing.layout,
            games=_games(source, report.game_mapping),
            buttons=dict(zip(packing.buttons, (presses / source.episodes.steps).tolist(), strict=True)),
            sticks=dict(zip(AXES, ranges, strict=True)),
            idle_share=idle / source.episodes.steps,
        )


def _games(source: Source, mapping: dict[str, int]) -> dict[str, GameReport]:
    """Each game's amount of play, the largest first. Its hours are unknown if one of its rates is."""
    games: dict[str, GameReport] = {}
    for episode, length in enumerate(source.episodes.lengths.tolist()):
        label = source.episodes.games[episode]
        game = games.setdefault(label or UNCONDITIONAL, GameReport(mapping.get(label or "", 0), 0, 0, 0.0))
        game.episodes += 1
        game.steps += length
        fps = source.attributes(episode).get("fps")
        game.hours = game.hours + length / fps / 3600 if game.hours is not None and fps else None
    return dict(sorted(games.items(), key=lambda item: -item[1].steps))
