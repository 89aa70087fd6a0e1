"""Tokenized rows as a source, whose steps are tokens."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from epistore.converters.containers.values import batched
from epistore.converters.formats.chat import tokenizers
from epistore.converters.formats.chat.batches import ATTRIBUTES, Batch, TokenizeTask, tokenize
from epistore.converters.formats.chat.chunks import Chunk
from epistore.converters.formats.chat.files import Numbered
from epistore.converters.formats.chat.first_pass import FirstPass
from epistore.prep.chat.rendering.cuts import REWRITES
from epistore.schemas import chat
from epistore.schemas.episodes import Episodes, picked, pieces
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.fields import Array, Ints
from epistore.schemas.parts import narrowed, spans, view_of
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.schemas.wording import counted, listing

_BATCH_ROWS = 500
_WORTH_A_HELPER = 4000  # rows: each process has to load the tokenizer
_NO_TEMPLATE = "{{ raise_exception('the tokenizer has none') }}"  # plain text needs none
_SUFFIXES = ("", *chat.SIDES)


def scan_rows(
    rows: Iterable[Numbered], file: str, task: str | None, context: ScanContext, account: Account
) -> Source:
    recipe = context.recipe
    if (name := recipe.tokenizer) is None:
        if not context.only_looking:
            remedy = (
                "Add --tokenizer with the model that you will train: its name on the Hugging Face hub, "
                "or its folder. For a first look, --tokenizer bytes needs no model."
            )
            raise UsageError("these are conversations, which a store holds as tokens.", remedy, file=file)
        account.note("Without --tokenizer, the tokens are UTF-8 bytes.")
        name = tokenizers.BYTES
    template = tokenizers.read_template(recipe.chat_template)
    first_pass = FirstPass(task, context)
    chunks = [Chunk.of(some, context) for some in batched(first_pass.passing(rows), _BATCH_ROWS)]
    first_pass.report(file, account)
    kinds, line = first_pass.kinds(), first_pass.line
    if template is None and set(kinds.values()) == {"text"} and not tokenizers.load_plain(name).chat_template:
        template = _NO_TEMPLATE
    jobs = [
        TokenizeTask(chunk, number * _BATCH_ROWS, task, kinds, name, template)
        for number, chunk in enumerate(chunks)
    ]
    if context.processors or first_pass.count < _WORTH_A_HELPER:  # a user's function may not be importable
        context = replace(context, runner=None)
    batches = context.map(tokenize, jobs)
    for error in (error for batch in batches for error in batch.errors):
        if error.row is not None and (number := line(error.row)):
            error.line, error.row = number, None
        account.skip_or_raise(error.at(file=file), recipe)
    _note_odd_rows(batches, file, line, account)
    if unused := sorted({str(column) for batch in batches for column in batch.unused}):
        account.note(f"Columns that are kept only in each episode's attributes: {listing(unused)}.")
    if not (batches := [batch for batch in batches if batch.episodes]):
        raise DataError("it has no usable rows.", details=[skipped.reason for skipped in account.skipped[:3]])
    tokenizer = tokenizers.load(name, template, is_lent=bool(context.processors))
    metadata = {"tokenizer": tokenizers.identity(name, tokenizer), "max_length": recipe.max_length}
    return ChatSource(batches, Origin(file, "chat", metadata=metadata), account)


def _note_odd_rows(
    batches: list[Batch], file: str, line: Callable[[int], int | None], account: Account
) -> None:
    notes: dict[str, list[int]] = {}
    for batch in batches:
        for note, numbers in batch.notes.items():
            notes.setdefault(note, []).extend(numbers)
    for note, numbers in notes.items():
        first = f"line {line(numbers[0])}" if line(numbers[0]) else f"row {numbers[0]}"
        text = f"{note}: {counted(len(numbers), 'row')} of {file}, from {first}."
        if note == REWRITES:
            account.note(text)
        else:
            account.warn("template" if "template" in note else "odd_rows", text)


class ChatSource(Source):
    def __init__(self, batches: list[Batch], origin: Origin, account: Account) -> None:
        self.fields = {field.name: field for field in (chat.TOKENS, chat.ROLE)}
        self.episode_fields = {field.name: field for field in (chat.MESSAGES, chat.SIDE, chat.MULTIPLIER)}
        rows, sides, lengths, tasks = zip(
            *(entry for batch in batches for entry in batch.episodes), strict=True
        )
        names = [f"row_{row}{_SUFFIXES[side]}" for row, side in zip(rows, sides, strict=True)]
        self.episodes = Episodes.of(lengths, names, tasks=tasks)
        self.origins = [origin]
        self.account = account
        self._spooled = [(batch.spool, batch.entries) for batch in batches]
        self._episode_ends = np.cumsum([len(batch.episodes) for batch in batches])
        self._row_ends = self.episodes.ends[self._episode_ends - 1]
        self._attributes: tuple[int, Array] | None = None

    def _get(self, batch: int, name: str, rows: tuple[int, int] | None = None) -> Array:
        spool, entries = self._spooled[batch]
        return spool.get(entries[name], rows)

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        parts = list(pieces(self._row_ends, start, stop))
        blocks = {name: [self._get(batch, name, (a, b)) for batch, a, b in parts] for name in names}
        return {name: self.fields[name].concatenate(blocks[name]) for name in names}

    def read_episode_field(self, name: str, episodes: Ints) -> Array:
        result = self.episode_fields[name].empty(len(episodes))
        owners = self._episode_ends.searchsorted(episodes, "right")
        for batch in np.unique(owners).tolist():
            own = owners == batch
            from_the_end = episodes[own] - self._episode_ends[batch]
            result[own] = self._get(batch, name)[from_the_end]
        return result

    def attributes(self, episode: int) -> dict[str, Any]:
        batch = int(self._episode_ends.searchsorted(episode, "right"))
        if self._attributes is None or self._attributes[0] != batch:
            self._attributes = batch, self._get(batch, ATTRIBUTES)
        return dict(json.loads(self._attributes[1][episode - self._episode_ends[batch]]))

    def take_episodes(self, chosen: Ints) -> Source:
        """A view of the batches that hold those episodes."""
        batches = np.unique(self._episode_ends.searchsorted(chosen, "right"))
        ends, counts = self._episode_ends[batches], np.diff(self._episode_ends, prepend=0)[batches]
        held = spans(ends - counts, ends)
        part = narrowed(self, held)
        part._spooled, part._attributes = picked(self._spooled, batches), None
        part._episode_ends = np.cumsum(counts)
        part._row_ends = part.episodes.ends[part._episode_ends - 1]
        return view_of(part, held.searchsorted(chosen))
