"""Bringing streams with their own times onto one set of rows. Times are sorted, whole nanoseconds."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from epistore.schemas.fields import Array, Ints

SECOND = 1_000_000_000
Mode = Literal["hold", "nearest", "linear"]


class Picks(NamedTuple):
    """The messages of one stream that some rows take.

    Attributes:
        messages: The message of each row.
        following: For `linear`, the message that each is blended with.
        weights: For `linear`, the share of `following`, from 0 to below 1.
    """

    messages: Ints
    following: Ints | None = None
    weights: Array | None = None


def tick_count(start: int, stop: int, rate: float) -> int:
    """How many ticks `ticks` gives, or one more."""
    return max(int((stop - start + 1) / SECOND * rate) + 1, 0)


def ticks(start: int, stop: int, rate: float) -> Ints:
    """`rate` times a second from `start` up to and including `stop`. Rounding does not add up."""
    offsets = np.round(np.arange(tick_count(start, stop, rate)) * SECOND / rate).astype(np.int64)
    return start + offsets[offsets <= stop - start]


def pick(times: Ints, rows: Ints, mode: Mode) -> Picks:
    """The messages for rows, none of which lies before the first message. After the last, that is held.

    Of messages with one time the last counts, and of two that are equally near, the earlier.
    """
    held = _newest(times, rows)
    if mode == "hold":
        return Picks(held)
    next_times = times[np.minimum(held + 1, len(times) - 1)]
    following = _newest(times, next_times)
    age, wait = rows - times[held], next_times - rows
    if mode == "nearest":
        return Picks(np.where(wait < age, following, held))
    weights = np.divide(age, age + wait, out=np.zeros(len(rows)), where=wait > 0)
    return Picks(held, following, weights)


def _newest(times: Ints, rows: Ints) -> Ints:
    return np.searchsorted(times, rows, "right").astype(np.int64) - 1


def blend(before: Array, after: Array, weights: Array, quaternions: Sequence[Sequence[int]] = ()) -> Array:
    """Rows on the line between two others. Each group of columns in `quaternions` turns the short way."""
    result = before.copy()
    between = weights > 0  # a row at a message is that message, even beside one that is not finite
    first, last = before[between].astype(np.float64), after[between].astype(np.float64)
    shares = weights[between].reshape(-1, *[1] * (before.ndim - 1))
    with np.errstate(invalid="ignore"):
        mixed = first + shares * (last - first)
        for columns in map(list, quaternions):
            mixed[:, columns] = _turned(first[:, columns], last[:, columns], shares)
    result[between] = mixed
    return result


def _turned(first: Array, last: Array, shares: Array) -> Array:
    """Spherical interpolation. q and -q are one rotation, and all zeros, which means unset, stay zeros."""
    cosines = (first * last).sum(1, keepdims=True)
    last = np.where(cosines < 0, -last, last)
    turns = np.arccos(np.minimum(np.abs(cosines), 1)) / np.pi
    mixed = (1 - shares) * np.sinc((1 - shares) * turns) * first + shares * np.sinc(shares * turns) * last
    norms = np.linalg.norm(mixed, axis=1, keepdims=True)
    return np.asarray(mixed / np.where(norms > 0, norms, 1))


def resumptions(streams: Sequence[Ints], gap: int) -> Ints:
    """The times at which messages resume, after all streams were silent for longer than `gap`."""
    times = np.sort(np.concatenate(streams))
    return times[1:][np.diff(times) > gap]


def rate_of(times: Ints) -> float:
    """Messages a second, with the pauses left out. It is 0 for a stream with only one time."""
    steps = np.diff(times)
    if not steps.any():
        return 0.0
    usual = steps[steps <= 5 * np.quantile(steps[steps > 0], 0.9, method="lower")]
    return len(usual) * SECOND / int(usual.sum())
