"""What the page asks for, as JSON values: the summary, one episode, and the exact values of its steps."""

from typing import Any, NamedTuple

import msgspec

from epistore.jobs.domains import domain_of
from epistore.jobs.inspect.examine import Examined
from epistore.jobs.inspect.page.curves import Traced, exact_values, trace
from epistore.jobs.inspect.page.overview import placed
from epistore.jobs.inspect.page.overview import summary as summary
from epistore.jobs.inspect.page.texts import shown
from epistore.prep.frames.images import frame_size
from epistore.schemas.chat import SPANS
from epistore.schemas.episodes import ENDINGS
from epistore.schemas.fields import camera_fields
from epistore.schemas.robot import stated_rate
from epistore.schemas.source import Source

PAGE_STEPS = 128  # whose values are sent together
_FINDINGS = 100  # of one episode


class Limits(NamedTuple):
    """The most that is shown of one episode. The defaults are those of `view`."""

    curves: int = 1024
    points: int = 400
    messages: int = 10_000
    characters: int = 1_000_000


_SERVED = Limits()


def episode(examined: Examined, position: int, limits: Limits = _SERVED) -> dict[str, Any]:
    """One episode's facts, findings and cameras, and its curves or its messages.

    Args:
        examined: The dataset.
        position: The episode's position in it.
        limits: What is past them is counted in `left_out`.
    """
    source = examined.source
    episodes = source.episodes
    findings = examined.scores.findings[position][:_FINDINGS]
    content = {
        "position": position,
        "index": int(episodes.numbers[position]),
        "name": episodes.names[position],
        "steps": int(episodes.lengths[position]),
        "first_step": episodes.source_step(position, 0),
        "stride": 1 if episodes.strides is None else float(episodes.strides[position]),
        "page": PAGE_STEPS,
        "fps": _fps(source, position),
        "ending": ENDINGS[int(episodes.endings[position])],
        "task": episodes.tasks[position],
        "splits": [name for name, members in episodes.splits.items() if position in members],
        "findings": [placed(finding, episodes, position) for finding in findings],
        "cameras": [
            {"name": field.name, "size": frame_size(field)} for field in camera_fields(source.fields)
        ],
    }
    messages = domain_of(source).messages(source, position)
    content["messages"] = [_message(message) for message in messages[: limits.messages]]
    if messages:
        traced = Traced(left_out=len(messages[limits.messages :]))
    else:
        traced = trace(source, position, limits.points, limits.curves)
    return {**shown(content, limits.characters), **msgspec.to_builtins(traced)}


def values(source: Source, episode: dict[str, Any], start: int, steps: int = PAGE_STEPS) -> dict[str, Any]:
    """The exact value of each of an episode's curves, by step.

    Args:
        source: The dataset.
        episode: What the function `episode` gave.
        start: The first step.
        steps: How many, unless the episode ends sooner.
    """
    first = int(source.episodes.starts[episode["position"]])
    stop = min(start + steps, episode["steps"])
    columns = [(curve["field"], curve["dimension"]) for curve in episode["curves"]]
    rows = exact_values(source, first + start, first + stop, columns)
    return {str(step): row for step, row in enumerate(rows, start)}


def _fps(source: Source, position: int) -> float | None:
    origin = source.origins[source.episodes.origins[position]]
    return stated_rate(source.attributes(position)) or stated_rate(origin.metadata)


def _message(message: dict[str, Any]) -> dict[str, Any]:
    """`trained` has the [start, stop) of each run of its tokens that is in the loss."""
    tokens = message["tokens"]
    spans = (message.get(SPANS) or [(0, tokens)]) if message["trained"] else []
    trained = [(start, min(stop, tokens)) for start, stop in spans if start < tokens]
    return {"role": message["role"], "content": message["content"], "tokens": tokens, "trained": trained}
