"""What the commands do for conversations: keeping pairs together, and counting tokens."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from epistore.jobs.blocks import blocks
from epistore.schemas import chat
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.fields import Ints
from epistore.schemas.findings import Finding, capped
from epistore.schemas.recipe import Recipe
from epistore.schemas.reports import ChatReport
from epistore.schemas.source import Source

_PERCENTILES = (50, 90, 95, 99, 100)
_MESSAGE_BYTES = 1 << 12  # a guess, for the size of a block


def item_numbers(source: Source) -> Ints:
    """For each episode, the item that it belongs to: itself, unless it is half of a pair."""
    if not chat.is_chat(source.fields):
        return np.arange(len(source.episodes))
    sides = source.read_episode_field(chat.SIDE.name, np.arange(len(source.episodes)))
    if not np.array_equal(np.flatnonzero(sides == chat.CHOSEN) + 1, np.flatnonzero(sides == chat.REJECTED)):
        raise DataError("a pair has lost one of its sides.", "Convert the rows again.")
    return np.asarray(np.cumsum(sides != chat.REJECTED) - 1)


def is_mixed(source: Source) -> bool:
    """Whether it has both pairs and other items, which no one collate takes."""
    return len(source.episodes) / 2 < int(item_numbers(source)[-1]) + 1 < len(source.episodes)


def check_whole(source: Source, parts: Sequence[Source]) -> None:
    """Refuses what would make conversations unreadable or their tokens ambiguous."""
    tokenizers = [
        (part.label, o.metadata["tokenizer"]) for part in parts for o in part.origins if o.format == "chat"
    ]
    needed = {field.name for field in (chat.TOKENS, chat.MESSAGES, chat.SIDE, chat.MULTIPLIER)}
    if tokenizers and (lost := needed - source.fields.keys() - source.episode_fields.keys()):
        raise UsageError(f"conversations need {', '.join(sorted(lost))}.", "Leave --keep and --drop out.")
    kinds = {
        (t["vocabulary"], t["template"], t["pad_token_id"]): f"{path}: {t['name']}" for path, t in tokenizers
    }
    if len(kinds) > 1:
        details = list(kinds.values())
        cause = "the sources have different tokenizers or chat templates."
        raise DataError(cause, "Convert their rows again with one.", details=details)


def max_length(source: Source, recipe: Recipe) -> int | None:
    """The recipe's, or else the least that a source was converted with."""
    limits = [limit for origin in source.origins if (limit := origin.metadata.get("max_length"))]
    return recipe.max_length or min(limits, default=None)


def over_long(source: Source, recipe: Recipe) -> Ints:
    """The first episode that is too long, of each item that has one."""
    if not chat.is_chat(source.fields) or (limit := max_length(source, recipe)) is None:
        return np.empty(0, np.int64)
    long = np.flatnonzero(source.episodes.lengths > limit)
    return long[np.unique(item_numbers(source)[long], return_index=True)[1]]


def over_long_findings(source: Source, recipe: Recipe) -> list[Finding]:
    long, episodes, limit = over_long(source, recipe), source.episodes, max_length(source, recipe)
    places = (
        Finding.at(
            "over_long",
            episodes,
            n,
            f"has {episodes.lengths[n]:,} tokens, over {limit:,}: it will have no weight.",
        )
        for n in long.tolist()
    )
    return capped(places, len(long))


def messages_of(source: Source, episodes: Ints) -> list[list[dict[str, Any]]]:
    """Each message has `trained`, and its count of `tokens`."""
    logs = [json.loads(text) for text in source.read_episode_field(chat.MESSAGES.name, episodes)]
    for log, side in zip(logs, source.read_episode_field(chat.SIDE.name, episodes).tolist(), strict=True):
        for message, is_trained in zip(log, chat.trained(log, side != chat.SINGLE), strict=True):
            message |= {"tokens": message.pop("token_ids"), "trained": is_trained}
    return logs


def summarize(source: Source, recipe: Recipe, duplicates: int) -> ChatReport:
    episodes, items = source.episodes, item_numbers(source)
    messages, tokens, trained = Counter[str](), Counter[str](), 0
    long = np.isin(items, items[over_long(source, recipe)])
    for start, stop in blocks(0, len(episodes), _MESSAGE_BYTES):
        some = np.arange(start, stop)
        counts = source.read_episode_field(chat.MULTIPLIER.name, some).astype(bool) & ~long[some]
        for log, counted in zip(messages_of(source, some), counts.tolist(), strict=True):
            for message in log:
                messages[message["role"]] += 1
                tokens[message["role"]] += message["tokens"]
                trained += message["tokens"] * message["trained"] * counted
    firsts = np.unique(items, return_index=True)[1].tolist()
    lengths = np.percentile(episodes.lengths, _PERCENTILES, method="inverted_cdf").tolist()
    return ChatReport(
        tokenizer=source.origins[0].metadata["tokenizer"]["name"],
        items=len(firsts),
        pairs=len(items) - len(firsts),
        percentiles={f"p{share}": int(length) for share, length in zip(_PERCENTILES, lengths, strict=True)},
        trained_share=trained / episodes.steps,
        tasks=dict(Counter(task for n in firsts if (task := episodes.tasks[n]) is not None)),
        roles={role: {"messages": count, "tokens": tokens[role]} for role, count in messages.items()},
        max_length=max_length(source, recipe),
        over_long=len(np.unique(items[long])),
        duplicates=duplicates,
    )
