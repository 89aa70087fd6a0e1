"""What only gamepad data has: games, and idle steps."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from epistore.jobs.blocks import blocks
from epistore.jobs.inputs.joined import Joined
from epistore.prep.actions.gamepad import AXES, UNCONDITIONAL, Packing, number_games
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.fields import Array
from epistore.schemas.findings import Finding
from epistore.schemas.recipe import Recipe
from epistore.schemas.reports import GamepadReport, GameReport
from epistore.schemas.source import Source
from epistore.schemas.wording import choices, counted, listing


def game_mapping(source: Source, recipe: Recipe) -> dict[str, int]:
    """The given mapping, which must know every game, or else a new one."""
    own = number_games(source.episodes.games)
    if recipe.game_mapping is None:
        return own
    given = number_games(recipe.game_mapping)
    if unknown := [game for game in own if game not in given]:
        raise DataError(
            f"the game mapping lacks {listing(map(repr, unknown))}.",
            f"{choices(unknown[0], list(given))} Give each a new number, in a JSON file.",
            episode=source.episode_label(list(source.episodes.games).index(unknown[0])),
        )
    return given


def similar_games(source: Source) -> list[Finding]:
    spellings: dict[str, list[str]] = {}
    for game in number_games(source.episodes.games):
        spellings.setdefault(re.sub(r"\W", "", unicodedata.normalize("NFKC", game).casefold()), []).append(
            game
        )
    groups = [" and ".join(map(repr, games)) for games in spellings.values() if len(games) > 1]
    return [Finding("similar_games", "warning", f"{games} count as different games.") for games in groups]


def drop_idle(source: Joined, share: float) -> None:
    if (packing := Packing.of(source.fields)) is None:
        raise UsageError("--drop-idle is for gamepad logs, and these are none.", "Leave it out.")
    episodes, idle = source.episodes, np.zeros(len(source.episodes))
    for start, packed in _actions(source):
        owners = episodes.ends.searchsorted(start + np.flatnonzero(packing.idle(packed)), "right")
        np.add.at(idle, owners, 1)
    dropped = idle / np.maximum(episodes.lengths, 1) >= share
    names = listing(episodes.names[number] for number in np.flatnonzero(dropped).tolist())
    what = f"{counted(int(dropped.sum()), 'episode')} idle in at least {100 * share:g}% of their steps"
    if dropped.all():
        raise DataError(f"--drop-idle leaves nothing: there are {what}.", "Raise it, such as to 0.95.")
    source.account.note(f"--drop-idle leaves out {what}: {names}.")
    source.select(np.flatnonzero(~dropped))


def summarize(source: Source, mapping: dict[str, int]) -> GamepadReport | None:
    if (packing := Packing.of(source.fields)) is None:
        return None
    (buttons, sticks), steps = packing.places, source.episodes.steps
    down, low, high, idle = np.zeros(len(packing.buttons)), np.ones(4), np.zeros(4), 0
    for _, packed in _actions(source):
        down += (packed[:, buttons] > 0.5).sum(0)
        low, high = np.fmin(low, packed[:, sticks].min(0)), np.fmax(high, packed[:, sticks].max(0))
        idle += int(packing.idle(packed).sum())
    games: dict[str, GameReport] = {}
    for number, (label, length) in enumerate(
        zip(source.episodes.games, source.episodes.lengths.tolist(), strict=True)
    ):
        game = games.setdefault(label or UNCONDITIONAL, GameReport(mapping.get(label or "", 0), 0, 0, 0.0))
        game.episodes += 1
        game.steps += length
        fps = source.attributes(number).get("fps")
        game.hours = game.hours + length / fps / 3600 if game.hours is not None and fps else None
    return GamepadReport(
        layout=packing.layout,
        games=dict(sorted(games.items(), key=lambda item: -item[1].steps)),
        buttons=dict(zip(packing.buttons, (down / steps).tolist(), strict=True)),
        sticks={
            axis: (2 * float(a) - 1, 2 * float(b) - 1) for axis, a, b in zip(AXES, low, high, strict=True)
        },
        idle_share=idle / steps,
    )


def _actions(source: Source) -> Iterator[tuple[int, Array]]:
    for start, stop in blocks(0, source.episodes.steps, source.fields["action"].row_bytes):
        yield start, source.read(["action"], start, stop)["action"]
