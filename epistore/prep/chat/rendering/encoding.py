"""Tokenizing a text, and finding the tokens at which given characters fall."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from epistore.prep.chat.rendering.words import WORDS
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Ints


class Edge(NamedTuple):
    """A place between characters. A token that lies across it goes after it if it `opens`, else before."""

    place: int
    opens: bool


class Encoder:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._backend: Any = getattr(tokenizer, "backend_tokenizer", None)
        added = self._backend.get_added_tokens_decoder().values() if self._backend else ()
        self._splitters = tuple(
            token.content for token in added if not (token.normalized or token.lstrip or token.single_word)
        )
        self._words = WORDS.get(tokenizer) if self._backend else None

    def seams(self, text: str, places: Iterable[int]) -> list[int]:
        """The places where the tokenizer itself splits the text, since an added token starts there."""
        if not self._is_direct or self._backend.encode_special_tokens:
            return []
        return [place for place in places if text.startswith(self._splitters, place)]

    def encode(
        self, text: str, seams: Iterable[int], edges: Iterable[Edge], known: dict[str, Ints]
    ) -> tuple[Ints, dict[Edge, int]]:
        """The tokens of the parts between `seams`, and how many come before each edge.

        A part with no edge inside needs no offsets, and is looked up in `known` or added to it.
        """
        parts, counts, total = [], {}, 0
        left = sorted(set(edges), reverse=True)  # the edges not yet passed, the nearest last
        for start, stop in pairwise(sorted({0, *seams, len(text)})):
            part, inside = text[start:stop], []
            while left and left[-1].place < stop:
                if (edge := left.pop()).place == start:
                    counts[edge] = total
                else:
                    inside.append(edge)
            try:
                if inside:
                    ids, found = self._with_edges(part, [Edge(e.place - start, e.opens) for e in inside])
                    counts.update(zip(inside, (total + count for count in found), strict=True))
                elif part in known:
                    ids = known[part]
                else:
                    ids = known[part] = self._ids(part)
            except (TypeError, UnicodeError):
                if not re.search("[\ud800-\udfff]", part):
                    raise
                remedy = "Mend it, or add --skip-bad."
                raise DataError("the text has half of a surrogate pair.", remedy) from None
            parts.append(ids)
            total += len(ids)
        return np.concatenate(parts or [np.empty(0, np.int64)]), counts | dict.fromkeys(left, total)

    @property
    def _is_direct(self) -> bool:
        """Whether the Rust tokenizer can be called as it is: transformers may have set it to cut or pad."""
        return self._backend is not None and not (self._backend.truncation or self._backend.padding)

    def _ids(self, text: str) -> Ints:
        if self._words is not None and self._is_direct:
            return self._words.ids(text)
        if self._is_direct and hasattr(self._backend, "encode_batch_fast"):  # which computes no offsets
            ids = self._backend.encode_batch_fast([text], add_special_tokens=False)[0].ids
        else:
            ids = self._tokenizer(text, add_special_tokens=False)["input_ids"]
        return np.array(ids, np.int64).ravel()

    def _with_edges(self, text: str, edges: list[Edge]) -> tuple[Ints, list[int]]:
        if self._backend is None:
            ids = self._ids(text)
            return ids, [self._count_by_prefix(text, ids, edge) for edge in edges]
        if self._is_direct:
            encoding = self._backend.encode(text, add_special_tokens=False)
        else:
            encoding = self._tokenizer(text, add_special_tokens=False).encodings[0]
        tokens, characters = range(len(encoding)), encoding.token_to_chars
        counts = [
            bisect_right(tokens, place, key=lambda n: characters(n)[1])
            if opens
            else bisect_left(tokens, place, key=lambda n: characters(n)[0])
            for place, opens in edges
        ]
        return np.array(encoding.ids, np.int64), counts

    def _count_by_prefix(self, text: str, ids: Ints, edge: Edge) -> int:
        """For a tokenizer that gives no offsets: the text before the edge has the same tokens up to it."""
        before = self._ids(text[: edge.place])
        differing = np.flatnonzero(before[: len(ids)] != ids[: len(before)])
        if not len(differing):
            return min(len(before), len(ids))
        across = int(differing[0])  # the token that lies across the edge
        return across if edge.opens else across + 1
