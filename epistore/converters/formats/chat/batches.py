"""Tokenizing a batch of rows into the scratch folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import msgspec
import numpy as np

from epistore.converters.assembly.spool import Entry, Spool
from epistore.converters.containers.values import Unfit, to_json
from epistore.converters.formats.chat import tokenizers
from epistore.converters.formats.chat.chunks import Chunk
from epistore.prep.chat.messages import MEND
from epistore.prep.chat.processors import PROCESSORS, auto_processor
from epistore.prep.chat.tasks import Tasks, process
from epistore.schemas import chat
from epistore.schemas.chat import Item, Processor, TaskSpec
from epistore.schemas.errors import DataError, unknown_name
from epistore.schemas.source import ScanContext

ATTRIBUTES = "attributes"
_OWN_KEYS = ("message_log", "length", "loss_multiplier", "idx", "task_name", "notes")


class TokenizeTask(NamedTuple):
    """`kinds` has, for each task that has no processor of its own, the one that most of its rows call for."""

    chunk: Chunk
    first: int
    task: str | None
    kinds: dict[str | None, str]
    tokenizer: str
    template: str | None


@dataclass
class Batch:
    spool: Spool
    entries: dict[str, Entry] = field(default_factory=dict)
    episodes: list[tuple[int, int, int, str | None]] = field(default_factory=list)  # row, side, tokens, task
    errors: list[DataError] = field(default_factory=list)
    notes: dict[str, list[int]] = field(default_factory=dict)  # each with its rows
    unused: set[str] = field(default_factory=set)


def tasks_of(context: ScanContext) -> Tasks:
    recipe, known = context.recipe, PROCESSORS | dict(context.processors)

    def named(name: str | None) -> Processor:
        if (name := name or recipe.processor) not in known:
            raise unknown_name("processor", name, list(known))
        return known[name]

    default = TaskSpec(**{f.name: getattr(recipe, f.name) for f in fields(TaskSpec) if f.name != "name"})
    table = {
        name: (TaskSpec(name, task.prompt_template, task.system_prompt), named(task.processor))
        for name, task in recipe.tasks.items()
    }
    return Tasks(default, named(None), table)


def tokenize(context: ScanContext, job: TokenizeTask) -> Batch:
    tasks = tasks_of(context)
    tokenizer = tokenizers.load(job.tokenizer, job.template, is_lent=bool(context.processors))
    batch, columns = Batch(Spool(context.scratch)), _Columns()
    for number, row in enumerate(job.chunk.rows(), job.first):
        try:
            if isinstance(row, Unfit):
                raise DataError(row.cause, MEND)
            spec, processor = tasks.choose(row, job.task)
            if processor is auto_processor:
                processor = PROCESSORS[job.kinds.get(spec.name, "auto")]
            item = process((spec, processor), row, tokenizer, None, number)
            columns.add(item)
        except DataError as error:
            batch.errors.append(error.at(row=number))
            if not context.recipe.skip_bad:
                return batch
            continue
        for note in sorted(item.get("notes", ())):
            batch.notes.setdefault(note, []).append(number)
        batch.unused.update(item.get("columns", ()))
        sides = chat.sides_of(item)
        for side, suffix in zip(_side_numbers(sides), sides, strict=True):
            batch.episodes.append((number, side, item[f"length{suffix}"], item["task_name"]))
    batch.entries = {name: batch.spool.put(values) for name, values in columns.arrays().items()}
    return batch


class _Columns:
    def __init__(self) -> None:
        self._messages: list[chat.Message] = []
        self._episodes: list[tuple[str, str, int, float]] = []

    def add(self, item: Item) -> None:
        sides = chat.sides_of(item)
        logs = [item[f"message_log{side}"] for side in sides]
        attributes = _json(
            {key: v for key, v in item.items() if v is not None and not key.startswith(_OWN_KEYS)}
        )
        texts = [_json([m | {"token_ids": len(m["token_ids"])} for m in log]) for log in logs]
        for side, log, text in zip(_side_numbers(sides), logs, texts, strict=True):
            self._messages += log
            self._episodes.append((text, attributes, side, item["loss_multiplier"]))

    def arrays(self) -> dict[str, Any]:
        if not self._episodes:
            return {}
        tokens = np.concatenate([message["token_ids"] for message in self._messages])
        if tokens.min() < 0 or tokens.max() >= 1 << 31:
            raise DataError("a token id is negative, or past 2**31.", "Check the processor.")
        numbers = {role: number for number, role in enumerate(chat.ROLES)} | {"developer": 0}
        roles = [numbers.get(message["role"].lower(), numbers["other"]) for message in self._messages]
        lengths = [len(message["token_ids"]) for message in self._messages]
        texts, attributes, sides, multipliers = zip(*self._episodes, strict=True)
        return {
            chat.TOKENS.name: tokens.astype(chat.TOKENS.dtype),
            chat.ROLE.name: np.array(roles, chat.ROLE.dtype).repeat(lengths),
            chat.MESSAGES.name: np.array(texts, object),
            chat.SIDE.name: np.array(sides, chat.SIDE.dtype),
            chat.MULTIPLIER.name: np.array(multipliers, chat.MULTIPLIER.dtype),
            ATTRIBUTES: np.array(attributes, object),
        }


def _side_numbers(sides: Sequence[str]) -> tuple[int, ...]:
    return (chat.CHOSEN, chat.REJECTED) if sides == chat.SIDES else (chat.SINGLE,)


def _json(value: Any) -> str:
    """A log of messages with only a role, a content and a count of tokens needs no conversion."""
    plain = isinstance(value, list) and all(len(message) == 3 for message in value)
    try:
        return msgspec.json.encode(value if plain else to_json(value)).decode()
    except (TypeError, UnicodeError) as error:
        raise DataError(f"the row cannot be kept as JSON: {error}.", MEND) from None
