"""A remote store's files, read by concurrent range requests."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import xxhash

from epistore.schemas.errors import RemoteError
from epistore.store.files import Files, Span
from epistore.store.paths import NODE
from epistore.store.remote import cache
from epistore.store.remote.cache import BLOCK_BYTES
from epistore.store.remote.location import Remote

_JOINED_BLOCKS = 16  # neighbours that go into one request
_HASHED_BLOCKS = 256  # of a file that is being verified, in memory at once

Block = tuple[str, int, int]  # a file, its size, and the number of a block in it


class RemoteFiles(Files):
    """Without a `store_id`, as while a store is written, nothing is cached."""

    root: Remote
    can_map = False

    def __init__(
        self,
        root: Remote,
        same_store: Callable[[], bool] | None = None,
        store_id: str = "",
        verify: bool = False,
    ) -> None:
        self.root, self._same_store, self._id = root, same_store, store_id
        self.verifies, self._unverified = verify, {}
        self._version: object = None

    def check(self) -> None:
        """Free: cached blocks are this store's, and every fetch is followed by a real check."""

    def _check_now(self) -> None:
        if self._same_store is None or self.root.commit:  # a commit never changes
            return
        version = (self.root / NODE).entry() or "none"
        if version != self._version and not self._same_store():
            raise self.replaced()
        self._version = version

    def read(self, name: str, size: int | None = None) -> bytes:
        try:
            data = (self.root / name).read_bytes()
        except FileNotFoundError:
            self._check_now()
            raise self.damaged(name, "is missing") from None
        self._check_now()
        self.check_size(name, len(data), size)
        return data

    def require(self, names_and_sizes: Sequence[tuple[str, int]]) -> None:
        self._fetch([(name, size, 0, 1) for name, size in names_and_sizes if size])

    def spans(self, spans: Sequence[Span], again: bool = True) -> Iterator[bytes]:
        if self.verifies:
            for name, size, _, _ in spans:
                self._verify_blocks(name, size)
            return self._through_cache(spans)  # which holds the bytes that were verified
        if again and self._id:
            return self._through_cache(spans)
        return iter(self._in_runs(spans))

    def _verify_blocks(self, name: str, size: int) -> None:
        """Reads a file through the cache, so that several workers need not each download it."""
        if (checksum := self._unverified.get(name)) is None:
            return
        blocks = _blocks_of((name, size, 0, size))
        for _ in range(2):  # the cache may hold damage that has since been repaired on the server
            found = xxhash.xxh3_64()
            for first in range(0, len(blocks), _HASHED_BLOCKS):
                some = blocks[first : first + _HASHED_BLOCKS]
                contents = self._contents(some)
                found.update(b"".join(contents[block] for block in some))
            if found.intdigest() == checksum:
                self._unverified.pop(name, None)
                return
            for block in blocks:
                cache.current().forget(self._key(block))
        raise self.damaged(name, "fails its checksum")

    def _through_cache(self, spans: Sequence[Span]) -> Iterator[bytes]:
        wanted = [_blocks_of(span) for span in spans]
        contents = self._contents({block for own in wanted for block in own})
        joined = (b"".join(contents[block] for block in own) for own in wanted)
        return (
            data[start % BLOCK_BYTES : start % BLOCK_BYTES + length]
            for data, (_, _, start, length) in zip(joined, spans, strict=True)
        )

    def _contents(self, blocks: Iterable[Block]) -> dict[Block, bytes]:
        """From the cache, into which those that it lacks are fetched."""
        kept = cache.current()
        contents: dict[Block, bytes] = {}
        missing: dict[Block, Span] = {}
        for block in sorted(blocks):
            name, size, number = block
            start = number * BLOCK_BYTES
            length = min(BLOCK_BYTES, size - start)
            if (data := kept.get(self._key(block), length)) is None:
                missing[block] = (name, size, start, length)
            else:
                contents[block] = data
        for block, data in zip(missing, self._in_runs(list(missing.values())), strict=True):
            kept.put(self._key(block), data)
            contents[block] = data
        return contents

    def _key(self, block: Block) -> str:
        return ascii((self._id, block))

    def _in_runs(self, spans: Sequence[Span]) -> list[bytes]:
        """Spans that follow one another in a file are fetched as one."""
        runs: list[Span] = []
        places = []
        for name, size, start, length in spans:
            last_name, _, first, taken = runs[-1] if runs else ("", 0, 0, 0)
            if (last_name, first + taken) == (name, start) and taken < _JOINED_BLOCKS * BLOCK_BYTES:
                runs[-1] = (name, size, first, taken + length)
                places.append((len(runs) - 1, taken, length))
            else:
                runs.append((name, size, start, length))
                places.append((len(runs) - 1, 0, length))
        fetched = iter(self._fetch([run for run in runs if run[3]]))
        found = [next(fetched) if run[3] else b"" for run in runs]
        return [found[run][start : start + length] for run, start, length in places]

    def _fetch(self, spans: Sequence[Span]) -> list[bytes]:
        if not spans:
            return []
        replies = self.root.ask("ranges", [(name, start, start + length) for name, _, start, length in spans])
        self._check_now()
        for (name, size, _, length), (data, found) in zip(spans, replies, strict=True):
            if data is None:
                raise self.damaged(name, "is missing")
            self.check_size(name, found, size)
            if len(data) != length:
                cause = f"the server sent {len(data):,} bytes, but {length:,} were asked for."
                remedy = "Try again. If it persists, check the server and any proxy before it."
                raise RemoteError(cause, remedy, file=str(self.root / name))
        return [data for data, _ in replies]


def _blocks_of(span: Span) -> list[Block]:
    name, size, start, length = span
    numbers = range(start // BLOCK_BYTES, -(-(start + length) // BLOCK_BYTES))
    return [(name, size, number) for number in numbers]
