"""The curves of one episode, the dimensions that stay constant in it, and the exact values of its steps."""

import msgspec
import numpy as np

from epistore.jobs.inspect.episode_view import dimension_label
from epistore.jobs.inspect.page.texts import shown
from epistore.prep.blocks import blocks
from epistore.schemas.fields import Array, Field
from epistore.schemas.source import Source

LEVELS = 1000  # of a curve's height
_ROLES = ("action", "reward", "observation", "return", "done", "other")  # in the order shown
_CHARACTERS = 500  # of a text
_NEAR = 0.3  # of an action's swing: how far a state that follows it may be from it, on average


class Curve(msgspec.Struct):
    """One dimension that moves.

    Each point has the least and the most of its steps, so that no spike is lost. They are levels from
    0 at `min` to `LEVELS` at `max`, and None where a step is not finite. Text has no points.
    `follower` is the place among the curves of the state that is drawn under this action.
    """

    field: str
    dimension: int
    label: str
    role: str
    min: float = 0
    max: float = 0
    lows: list[int | None] = []
    highs: list[int | None] = []
    follower: int | None = None


class Constant(msgspec.Struct):
    """One dimension that has the same value in every step."""

    field: str
    label: str
    value: str


class Traced(msgspec.Struct):
    """`left_out` counts the curves and constants that were past the limit."""

    curves: list[Curve] = []
    constants: list[Constant] = []
    left_out: int = 0


def trace(source: Source, position: int, points: int, most: int) -> Traced:
    """At most `most` curves of `points` points, and as many constants."""
    traced = Traced()
    length = int(source.episodes.lengths[position])
    if not length:
        return traced
    for field in _traced_fields(source):
        first, moves, lows, highs = _outline(source, position, field, min(points, length))
        moving = np.flatnonzero(moves)[: most - len(traced.curves)].tolist()
        still = np.flatnonzero(~moves)[: most - len(traced.constants)].tolist()
        traced.curves += [_curve(field, n, lows[:, n], highs[:, n]) for n in moving]
        for n, value in zip(still, _texts(first[still]), strict=True):
            traced.constants.append(Constant(field.name, _label(field, n), value))
        traced.left_out += field.width - len(moving) - len(still)
    _pair(traced.curves)
    return traced


def exact_values(source: Source, start: int, stop: int, columns: list[tuple[str, int]]) -> list[list[str]]:
    """For each of some rows, the value of each (field, dimension) as text, which JavaScript cannot round."""
    rows: list[list[str]] = [[] for _ in range(start, stop)]
    for name in dict.fromkeys(field for field, _ in columns):
        dimensions = [dimension for field, dimension in columns if field == name]
        values = source.read([name], start, stop)[name].reshape(stop - start, -1)
        for row, own in zip(rows, values[:, dimensions], strict=True):
            row.extend(_texts(own))
    return rows


def _texts(values: Array) -> list[str]:
    """The shortest digits that tell a number from its neighbours in its own dtype."""
    return [shown(str(value), _CHARACTERS) for value in values]


def _label(field: Field, dimension: int) -> str:
    return str(shown(dimension_label(field, dimension), _CHARACTERS))


def _traced_fields(source: Source) -> list[Field]:
    fields = [f for f in source.fields.values() if f.kind != "image" and f.width and f.role in _ROLES]
    return sorted(fields, key=lambda field: _ROLES.index(field.role))


def _outline(source: Source, position: int, field: Field, points: int) -> tuple[Array, Array, Array, Array]:
    """The first step, which dimensions ever differ from it, and the least and most of each point."""
    begin, length = int(source.episodes.starts[position]), int(source.episodes.lengths[position])
    first = source.read([field.name], begin, begin + 1)[field.name].ravel()
    moves = np.zeros(field.width, bool)
    shape = (0 if field.kind == "text" else points, field.width)
    lows, highs = np.full(shape, np.inf), np.full(shape, -np.inf)
    for start, stop in blocks(0, length, field.row_bytes):
        values = source.read([field.name], begin + start, begin + stop)[field.name].reshape(stop - start, -1)
        both_nan = (values != values) & (first != first)
        moves |= ((values != first) & ~both_nan).any(0)
        if field.kind == "text":
            continue
        places, firsts = np.unique(np.arange(start, stop) * points // length, return_index=True)
        with np.errstate(invalid="ignore"):
            lows[places] = np.minimum(lows[places], np.minimum.reduceat(values, firsts))
            highs[places] = np.maximum(highs[places], np.maximum.reduceat(values, firsts))
    return first, moves, lows, highs


def _curve(field: Field, dimension: int, lows: Array, highs: Array) -> Curve:
    is_finite = np.isfinite(lows) & np.isfinite(highs)
    least, most = 0.0, 0.0
    if is_finite.any():
        least, most = float(lows[is_finite].min()), float(highs[is_finite].max())

    def levels(values: Array) -> list[int | None]:
        shares = (values / 2 - least / 2) / (most / 2 - least / 2 or 1)  # halves cannot overflow
        points = zip(shares.tolist(), is_finite.tolist(), strict=True)
        return [round(share * LEVELS) if is_known else None for share, is_known in points]

    label = _label(field, dimension)
    return Curve(field.name, dimension, label, field.role, least, most, levels(lows), levels(highs))


def _pair(curves: list[Curve]) -> None:
    """Gives each action the nearest of the states that correspond to it."""
    states = {
        place: curve for place, curve in enumerate(curves) if curve.role == "observation" and curve.lows
    }
    for action in (curve for curve in curves if curve.role == "action" and curve.lows):
        distances = {place: _distance(action, own) for place, own in states.items() if _fits(action, own)}
        if distances:
            action.follower = min(distances, key=distances.__getitem__)
            del states[action.follower]


def _fits(action: Curve, state: Curve) -> bool:
    """Dimensions correspond by their name if their ranges meet, or by their place if they move alike."""
    has_name = bool(action.label) and not action.label.isdigit()
    if has_name and action.label == state.label:
        return action.min <= state.max and state.min <= action.max
    return action.dimension == state.dimension and _distance(action, state) < _NEAR * _swing(action)


def _distance(first: Curve, second: Curve) -> float:
    with np.errstate(all="ignore"):
        gaps = np.abs(_values(first) - _values(second))
        gaps = gaps[np.isfinite(gaps)]
        return float(gaps.mean()) if len(gaps) else np.inf


def _swing(curve: Curve) -> float:
    """Twice the mean distance from the mean, which one spike does not widen."""
    with np.errstate(all="ignore"):
        values = _values(curve)
        values = values[np.isfinite(values)]
        return 2 * float(np.abs(values - values.mean()).mean()) if len(values) else 0.0


def _values(curve: Curve) -> Array:
    return np.asarray(curve.min + np.array(curve.lows, float) / LEVELS * (curve.max - curve.min))
