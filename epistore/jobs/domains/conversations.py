"""What the commands do for conversations: keeping pairs together, and counting tokens."""

import json
from collections import Counter
from typing import Any

import numpy as np
from msgspec.structs import replace

from epistore.jobs.domains.base import Domain
from epistore.jobs.domains.loading import loading_lines
from epistore.prep.blocks import blocks
from epistore.schemas import chat
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.fields import Ints
from epistore.schemas.findings import Finding, capped
from epistore.schemas.recipe import Recipe
from epistore.schemas.reports import ChatReport, Nouns, Report
from epistore.schemas.source import Source

_PERCENTILES = (50, 90, 95, 99, 100)
_MESSAGE_BYTES = 1 << 12  # a guess, for the size of a block


class Conversations(Domain):
    """An episode is a conversation, and a step is a token. The sides of a preference pair are a group."""

    nouns = Nouns("conversation", "token")
    has_windows = False
    has_demos = False
    identifying_fields = (chat.TOKENS.name,)
    advice_without_numbers = "Tokens need no statistics."

    def has(self, source: Source) -> bool:
        return chat.is_chat(source.fields) or any(origin.format == "chat" for origin in source.origins)

    def groups(self, source: Source) -> Ints:
        _check_fields(source)
        sides = source.read_episode_field(chat.SIDE.name, np.arange(len(source.episodes)))
        chosen, rejected = np.flatnonzero(sides == chat.CHOSEN), np.flatnonzero(sides == chat.REJECTED)
        if not np.array_equal(chosen + 1, rejected):
            raise DataError("a pair has lost one of its sides.", "Convert the rows again.")
        return np.asarray(np.cumsum(sides != chat.REJECTED) - 1)

    def check(self, source: Source) -> list[str]:
        _check_one_tokenizer(source)
        if self._is_mixed(source):
            return ["Preference pairs are mixed with other rows: choose with ChatDataset's pairs=."]
        return []

    def check_exportable(self, source: Source, to: str) -> None:
        if to != "hf":
            cause = f"conversations cannot be exported to {to}, which is for robots."
            raise UsageError(cause, "Use --to hf, or read them with ChatDataset.")
        self.check(source)

    def stored_recipe(self, source: Source, recipe: Recipe) -> Recipe:
        return replace(recipe, windows=False, max_length=_max_length(source, recipe))

    def findings(self, source: Source, recipe: Recipe) -> list[Finding]:
        episodes, limit = source.episodes, _max_length(source, recipe)

        def finding(episode: int) -> Finding:
            what = f"has {episodes.lengths[episode]:,} tokens, over {limit:,}: it will have no weight."
            return Finding.at("over_long", episodes, episode, what)

        too_long = self._over_long(source, recipe)
        return capped(map(finding, too_long.tolist()), len(too_long))

    def complete(self, report: Report, source: Source, recipe: Recipe, duplicates: int) -> None:
        episodes, items = source.episodes, self.groups(source)
        too_long = np.isin(items, items[self._over_long(source, recipe)])
        messages, tokens, trained = Counter[str](), Counter[str](), 0
        for start, stop in blocks(0, len(episodes), _MESSAGE_BYTES):
            some = np.arange(start, stop)
            weighted = source.read_episode_field(chat.MULTIPLIER.name, some).astype(bool) & ~too_long[some]
            for log, has_weight in zip(_message_logs(source, some), weighted.tolist(), strict=True):
                for message in log:
                    messages[message["role"]] += 1
                    tokens[message["role"]] += message["tokens"]
                    if has_weight and message["trained"]:
                        spans = message.get(chat.SPANS) or [(0, message["tokens"])]
                        trained += sum(stop - start for start, stop in spans)
        firsts = np.unique(items, return_index=True)[1].tolist()
        lengths = np.percentile(episodes.lengths, _PERCENTILES, method="inverted_cdf").tolist()
        report.chat = ChatReport(
            tokenizer=source.origins[0].metadata["tokenizer"]["name"],
            items=len(firsts),
            pairs=len(items) - len(firsts),
            percentiles={
                f"p{share}": int(length) for share, length in zip(_PERCENTILES, lengths, strict=True)
            },
            trained_share=trained / episodes.steps,
            tasks=dict(Counter(episodes.tasks[n] or "" for n in firsts if episodes.tasks[n] is not None)),
            roles={role: {"messages": count, "tokens": tokens[role]} for role, count in messages.items()},
            max_length=_max_length(source, recipe),
            over_long=len(np.unique(items[too_long])),
            duplicates=duplicates,
        )

    def messages(self, source: Source, episode: int) -> list[dict[str, Any]]:
        return _message_logs(source, np.array([episode]))[0]

    def items(self, source: Source) -> dict[str, int]:
        rows = int(self.groups(source)[-1]) + 1
        pairs = len(source.episodes) - rows
        if not pairs:
            return {}
        counts = {self.nouns.episode: rows - pairs, "preference pair": pairs}
        return {kind: count for kind, count in counts.items() if count}

    def load_example(self, source: Source, recipe: Recipe, store: str, has_returns: bool) -> str:
        keywords = {"pairs": False} if self._is_mixed(source) else {}
        return loading_lines("ChatDataset", source, store, keywords, collates=True)

    def _is_mixed(self, source: Source) -> bool:
        """Whether it has both pairs and other items, which no one collate takes."""
        return len(self.items(source)) > 1

    def _over_long(self, source: Source, recipe: Recipe) -> Ints:
        """The first episode that is too long, of each item that has one."""
        too_long = np.flatnonzero(source.episodes.lengths > (_max_length(source, recipe) or chat.NO_LIMIT))
        return too_long[np.unique(self.groups(source)[too_long], return_index=True)[1]]


def _check_fields(source: Source) -> None:
    needed = {field.name for field in (chat.TOKENS, chat.MESSAGES, chat.SIDE, chat.MULTIPLIER)}
    if lost := needed - source.fields.keys() - source.episode_fields.keys():
        raise UsageError(f"conversations need {', '.join(sorted(lost))}.", "Leave --keep and --drop out.")


def _check_one_tokenizer(source: Source) -> None:
    users = {}
    for member in source.members():
        for own in (origin.metadata["tokenizer"] for origin in member.origins if origin.format == "chat"):
            users[own["vocabulary"], own["template"], own["pad_token_id"]] = f"{member.label}: {own['name']}"
    if len(users) > 1:
        cause = "the sources have different tokenizers or chat templates."
        raise DataError(cause, "Convert their rows again with one.", details=list(users.values()))


def _max_length(source: Source, recipe: Recipe) -> int | None:
    """The recipe's, or else the least that a source was converted with."""
    limits = [limit for origin in source.origins if (limit := origin.metadata.get("max_length"))]
    return recipe.max_length or min(limits, default=None)


def _message_logs(source: Source, episodes: Ints) -> list[list[dict[str, Any]]]:
    """Each message has `trained`, and its count of `tokens`."""
    logs = [json.loads(text) for text in source.read_episode_field(chat.MESSAGES.name, episodes)]
    for log, side in zip(logs, source.read_episode_field(chat.SIDE.name, episodes).tolist(), strict=True):
        for message, is_trained in zip(log, chat.trained(log, side != chat.SINGLE), strict=True):
            message |= {"tokens": message.pop("token_ids"), "trained": is_trained}
    return logs
