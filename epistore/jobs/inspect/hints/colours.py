"""Frames whose red and blue are swapped, as when OpenCV's BGR was saved for RGB."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from epistore.jobs.inspect.checks.passes import Places
from epistore.prep.frames.images import channels_first, is_colour
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Field
from epistore.schemas.findings import Finding

_EDGES = (-110, -56, -24, -8, 9, 25, 57, 111)  # of the bins of red less green, and of blue less green
_BINS = len(_EDGES) + 1
_BIN_OF = np.digitize(np.arange(-255, 256), _EDGES)
_WARM = np.tril_indices(_BINS, -1)  # the bins with more red than blue
_FRAMES = 4  # of an episode
_SIDE = 48  # pixels that are sampled along each side
_FAINTEST = 0.04  # length of a tint that tells anything
_ALIKE = 0.5  # cosine between the tints of episodes
_CAMERAS_ALIKE = 0.7
_STEADY_SHARE = 0.75
_NAMES_COLOUR = re.compile(r"\b(red|blue)\b")


class Colours:
    """Compares tints: by how much each warm colour outweighs the cold one that a swap would make of it.

    A swap turns a tint into its negative, and leaves grey alone, so a change of light does not pass for one.
    """

    def __init__(self, cameras: Sequence[Field], episodes: Episodes) -> None:
        self._episodes = episodes
        shape = len(episodes), len(_WARM[0])
        self._tints = {field.name: np.zeros(shape, np.float32) for field in cameras if is_colour(field)}

    def watch(
        self, field: Field, episode: int, frames: Iterator[tuple[int, Array]]
    ) -> Iterator[tuple[int, Array]]:
        """Hands on an episode's steps and frames, and takes its tint from a few, so none is decoded twice."""
        counts, next_step = np.zeros(_BINS * _BINS), 0.0
        for step, frame in frames:
            if field.name in self._tints and step >= next_step:
                counts += _histogram(np.moveaxis(frame, 0, -1) if channels_first(field) else frame)
                next_step += self._episodes.lengths[episode] / _FRAMES
            yield step, frame
        if counts.any():
            roots = np.sqrt(counts / counts.sum()).reshape(_BINS, _BINS)  # so that a small object counts
            self._tints[field.name][episode] = (roots - roots.T)[_WARM]

    def findings(self) -> list[Finding]:
        """The hints `swapped_colours`, on episodes and then on whole cameras."""
        places = Places("swapped_colours", self._episodes, "hint")
        usual_tints = {}
        for name, tints in self._tints.items():
            judged = np.flatnonzero(np.linalg.norm(tints, axis=1) >= _FAINTEST)
            if len(judged) < len(tints) / 2:
                continue
            usual = np.median(tints[judged], axis=0)
            cosines = _cosines(tints[judged], usual)
            if np.linalg.norm(usual) < _FAINTEST or np.mean(np.abs(cosines) > _ALIKE) < _STEADY_SHARE:
                continue  # the scene changes too much for any colours to be usual
            usual_tints[name] = usual
            for episode in self._unexplained(judged[cosines < -_ALIKE], judged[cosines > _ALIKE]):
                places.add(episode, f"seems to have red and blue swapped in {name}, unlike the rest.", name)
        return places.findings() + _swapped_cameras(usual_tints)

    def _unexplained(self, opposite: Array, alike: Array) -> list[int]:
        """A task about the blue cube explains why its episodes differ from those about the red one."""
        tasks = self._episodes.tasks
        usual_tasks = {tasks[episode] for episode in alike.tolist()}
        usual_colours = {_colours_in(task) for task in [*usual_tasks, None]}
        return [episode for episode in opposite.tolist() if _colours_in(tasks[episode]) in usual_colours]


def _colours_in(task: str | None) -> frozenset[str]:
    return frozenset(_NAMES_COLOUR.findall((task or "").lower()))


def _histogram(frame: Array) -> Array:
    rows, columns = (math.ceil(side / _SIDE) for side in frame.shape[:2])
    red, green, blue = frame[::rows, ::columns].reshape(-1, 3).T.astype(np.int16)
    bins = _BIN_OF[red - green + 255] * _BINS + _BIN_OF[blue - green + 255]
    return np.bincount(bins, minlength=_BINS * _BINS)


def _cosines(tints: Array, other: Array) -> Array:
    lengths = np.linalg.norm(tints, axis=1) * np.linalg.norm(other)
    return np.asarray(tints @ other / np.maximum(lengths, 1e-12))


def _swapped_cameras(tints: dict[str, Array]) -> list[Finding]:
    """The cameras that are opposite to all others. Of two, the bluer is named, as most scenes are warm."""
    findings = []
    for name, tint in tints.items():
        others = [own for other, own in tints.items() if other != name]
        if not others or (len(others) == 1 and tint.sum() > others[0].sum()):
            continue
        if (_cosines(np.array(others), tint) < -_CAMERAS_ALIKE).all():
            other = next(other for other in tints if other != name)
            message = f"{name} has the colours of {other} with red and blue swapped: one of them may be BGR."
            remedy = f"--bgr {name} swaps them back."
            findings.append(Finding("swapped_colours", "hint", message, name, remedy=remedy))
    return findings
