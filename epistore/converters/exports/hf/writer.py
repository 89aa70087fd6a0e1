"""Streams a source's items into tables, and tells what was left out of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from epistore.converters.exports import ExportContext
from epistore.converters.exports.hf.files import CARD, SIGNATURE, Tables
from epistore.converters.exports.hf.rows import Row, Rows
from epistore.prep.chat.labels import unweighted
from epistore.schemas import chat
from epistore.schemas.chat import Item
from epistore.schemas.episodes import Episodes
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.fields import Array, Ints
from epistore.schemas.source import Source
from epistore.schemas.wording import counted

_BLOCK_TOKENS = 1 << 20


def is_own(path: Path) -> bool:
    return (path / CARD).is_file() and SIGNATURE.encode() in (path / CARD).read_bytes()


def write(source: Source, path: Path, job: ExportContext) -> None:
    if not chat.is_chat(source.fields):
        raise UsageError("the format hf is for conversations, and these are none.", "Choose another --to.")
    tokenizer = source.origins[0].metadata["tokenizer"]
    rows, splits = Rows(tokenizer), _splits(source.episodes)
    written, left_out, weighted = Counter[tuple[str, str]](), Counter[str](), 0
    job.start(source, [chat.TOKENS])
    with Tables(path) as tables:
        for block in _blocks(source):
            groups = defaultdict[tuple[str, str], list[Row]](list)
            for episode, item in _items(source, block):
                lengths = [item[f"length{side}"] for side in chat.sides_of(item)]
                reason = _reason_to_leave_out(item, max(lengths), job.max_length)
                if reason or (found := rows.of(item)) is None:
                    left_out[reason or "with nothing to train on"] += 1
                    job.episodes_left_out += len(lengths)
                    job.steps_left_out += sum(lengths)
                    continue
                weighted += item["loss_multiplier"] != 1
                for split in (name for name, members in splits.items() if members[episode]):
                    groups[found[0], split].append(found[1])
            for key, group in groups.items():
                tables.add(*key, group)
                written[key] += len(group)
            job.progress.advance(int(source.episodes.lengths[block].sum()) * chat.TOKENS.row_bytes)
        notes = [f"Left out: {counted(count, 'item')} {reason}." for reason, count in left_out.items()]
        if not written:
            raise DataError("no item is left to export.", details=notes)
        tables.finish(tokenizer["name"])
    job.notes += [
        f"The split {split} of {kind} has {counted(n, 'row')}." for (kind, split), n in written.items()
    ]
    job.notes += notes + [f"{remark}: {count:,}." for remark, count in rows.remarks.items()]
    if weighted:
        job.notes.append(unweighted(weighted))


def _reason_to_leave_out(item: Item, length: int, limit: int | None) -> str | None:
    """The trainers have no weights, so what would have none is no row."""
    if limit and length > limit:
        return f"of over {limit:,} tokens, which a larger --max-length keeps"
    return "whose loss_multiplier is 0" if item["loss_multiplier"] == 0 else None


def _splits(episodes: Episodes) -> dict[str, Array]:
    """Which episodes each split has. Those in none are the training data, or beside splits a split apart."""
    numbers = np.arange(len(episodes))
    splits = {name: np.isin(numbers, members) for name, members in episodes.splits.items()}
    rest = ~np.any([np.zeros(len(numbers), bool), *splits.values()], axis=0)
    return splits | {"unassigned" if splits else "train": rest}


def _blocks(source: Source) -> list[Ints]:
    """Runs of episodes with about `_BLOCK_TOKENS` tokens, which part no pair."""
    numbers = np.arange(len(source.episodes))
    firsts = numbers[source.read_episode_field(chat.SIDE.name, numbers) != chat.REJECTED]
    blocks = source.episodes.starts[firsts] // _BLOCK_TOKENS
    return np.split(numbers, firsts[1:][np.diff(blocks) > 0])


def _items(source: Source, block: Ints) -> Iterator[tuple[int, Item]]:
    """The block's items, each with its first episode."""
    first, last = int(source.episodes.starts[block[0]]), int(source.episodes.ends[block[-1]])
    tokens, stop = source.read([chat.TOKENS.name], first, last)[chat.TOKENS.name], 0
    columns = (source.read_episode_field(f.name, block) for f in (chat.MESSAGES, chat.SIDE, chat.MULTIPLIER))
    for episode, text, side, multiplier in zip(block.tolist(), *columns, strict=True):
        log = msgspec.json.decode(text)
        for message in log:
            start, stop = stop, stop + message["token_ids"]  # which is stored as their count
            message["token_ids"] = tokens[start:stop]
        if side != chat.REJECTED:
            owner, item = episode, source.attributes(episode) | {"loss_multiplier": float(multiplier)}
        suffix = ("", *chat.SIDES)[side]
        item |= {f"message_log{suffix}": log, f"length{suffix}": int(source.episodes.lengths[episode])}
        if side != chat.CHOSEN:
            yield owner, item
