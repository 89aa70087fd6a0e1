"""RLlib's sample batches. A batch may hold several episodes, and an episode may span several batches."""

import base64
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Any, TypeGuard

import cramjam
import numpy as np

from epistore.converters.assembly.logs.runs import Log, Run, of_dict
from epistore.converters.assembly.logs.streams import Numbered
from epistore.converters.containers.pickles.inert import plain
from epistore.converters.containers.pickles.loading import load
from epistore.converters.containers.values import text_of
from epistore.schemas.errors import DataError

Batch = dict[str, Any]
_LZ4_IN_BASE64 = "BCJNG"
_ENDS = ("dones", "terminateds", "truncateds")


def is_batch(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") in ("SampleBatch", "MultiAgentBatch")


def log_of(batches: Iterable[Any], unread: set[str]) -> Log:
    """`unread` gets words for what the pickles of compressed columns hold that is left out."""
    episodes = Numbered(_Episodes(batches, unread))
    words = "RLlib's sample batches, put together by eps_id"
    return Log(words, Run("dict of arrays", of_dict), episodes, listed=True, may_be_unfinished=True)


@dataclass
class _Episodes:
    """Each episode comes as soon as its last step has been read, and the unfinished ones come last."""

    batches: Iterable[Any]
    unread: set[str] = field(default_factory=set)

    def __iter__(self) -> Iterator[Any]:
        waiting: dict[Any, list[Batch]] = {}
        for number, line in enumerate(self.batches):
            try:
                fragments = list(self._fragments(line, number)) if is_batch(line) else None
            except DataError as error:
                raise error.at(row=number) from None
            if fragments is None:  # no episode is joined across a line that cannot be read
                yield from map(_joined, waiting.values())
                waiting.clear()
                yield line
                continue
            for owner, fragment in fragments:
                parts = waiting.setdefault(owner, [])
                if parts and parts[0].keys() != fragment.keys():
                    cause = "the batch has other columns than an earlier one of the same episode."
                    raise DataError(cause, "Mend or remove its line.", row=number)
                parts.append(fragment)
                if "eps_id" not in fragment or _has_ended(fragment):
                    yield _joined(waiting.pop(owner))
        yield from map(_joined, waiting.values())

    def _fragments(self, line: Batch, number: int) -> Iterator[tuple[Any, Batch]]:
        """The runs of steps in a line, each with the policy, episode and agent that it belongs to."""
        policies = of_dict(line.get("policy_batches")) if line["type"] == "MultiAgentBatch" else {None: line}
        for policy, packed in policies.items():
            batch = {key: self._unpacked(key, column) for key, column in of_dict(packed).items()}
            if policy is not None:
                batch["policy"] = policy
            if not _is_column(ids := batch.get("eps_id")):
                yield number, batch
                continue
            agents = batch.get("agent_index")
            if not _is_column(agents) or len(agents) != len(ids):
                agents = [0] * len(ids)
            start = 0
            for owner, steps in groupby(zip(map(text_of, ids), map(text_of, agents), strict=True)):
                stop = start + sum(1 for _ in steps)
                if stop - start == len(ids):
                    yield (policy, owner), batch
                else:
                    yield (policy, owner), _rows(batch, slice(start, stop), len(ids), "")
                start = stop

    def _unpacked(self, key: str, column: Any) -> Any:
        """A compressed column is a pickle in LZ4 in base64, as a whole or for each step."""
        if isinstance(column, list) and column and all(map(_is_packed, column)):
            return [self._unpacked(key, step) for step in column]
        if not _is_packed(column):
            return column
        try:
            data = bytes(cramjam.lz4.decompress(base64.b64decode(column)))
        except (ValueError, cramjam.DecompressionError) as error:
            raise DataError(
                f"the compressed column is damaged: {error}.", "Copy it again.", field=key
            ) from None
        if not data.startswith(b"\x80"):
            cause = "the compressed column is no pickle. Early versions of Ray used Arrow's former format."
            raise DataError(cause, "Write it again with output_compress_columns=[].", field=key)
        return plain(load(data, self.unread)[0])


def _is_packed(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(_LZ4_IN_BASE64)


def _is_column(value: Any) -> TypeGuard[Sequence[Any]]:
    return (isinstance(value, list) or getattr(value, "ndim", 0) > 0) and len(value) > 0


def _has_ended(fragment: Batch) -> bool:
    return any(_is_column(flags := fragment.get(key)) and np.any(flags[-1]) for key in _ENDS)


def _rows(value: Any, rows: slice, steps: int, key: str) -> Any:
    if isinstance(value, Mapping):
        return {name: _rows(item, rows, steps, name) for name, item in value.items()}
    if _is_column(value) and len(value) != steps:
        raise DataError(f"it has {len(value):,} rows for {steps:,} steps.", "Mend its line.", field=key)
    return value[rows] if _is_column(value) else value


def _joined(parts: list[Any]) -> Any:
    first = parts[0]
    if len(parts) == 1:
        return first
    if all(isinstance(part, Mapping) and part.keys() == first.keys() for part in parts):
        return {key: _joined([part[key] for part in parts]) for key in first}
    return list(chain.from_iterable(parts)) if all(map(_is_column, parts)) else first
