"""A remote store's files, read by concurrent range requests."""

from collections.abc import Callable, Iterator, Sequence

from epistore.store.files import Files, Span
from epistore.store.paths import NODE
from epistore.store.remote import cache
from epistore.store.remote.cache import BLOCK_BYTES
from epistore.store.remote.location import Remote

_JOINED_BLOCKS = 16  # neighbours that go into one request


class RemoteFiles(Files):
    """Without a `store_id`, as while a store is written, nothing is cached."""

    root: Remote
    can_map = False

    def __init__(
        self, root: Remote, same_store: Callable[[], bool] | None = None, store_id: str = ""
    ) -> None:
        self.root, self._same_store, self._id = root, same_store, store_id
        self._version: object = None

    def check(self) -> None:
        """Free: cached blocks are this store's, and every fetch is followed by a real check."""

    def _check_now(self) -> None:
        if self._same_store is None:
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
        if not (again and self._id):
            return iter(self._in_runs(spans))
        kept, blocks = cache.current(), dict[tuple[str, int, int], bytes | None]()
        wanted = [
            [(name, size, n) for n in range(start // BLOCK_BYTES, -(-(start + length) // BLOCK_BYTES))]
            for name, size, start, length in spans
        ]
        for block in {block for own in wanted for block in own}:
            blocks[block] = kept.get(self._key(block))
        missing = sorted(block for block, data in blocks.items() if data is None)
        places = [
            (name, size, n * BLOCK_BYTES, min(BLOCK_BYTES, size - n * BLOCK_BYTES))
            for name, size, n in missing
        ]
        for block, data in zip(missing, self._in_runs(places), strict=True):
            kept.put(self._key(block), data)
            blocks[block] = data
        joined = (b"".join(blocks[block] or b"" for block in own) for own in wanted)
        return (
            data[start % BLOCK_BYTES : start % BLOCK_BYTES + length]
            for data, (_, _, start, length) in zip(joined, spans, strict=True)
        )

    def _key(self, block: tuple[str, int, int]) -> str:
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
        for (name, size, _, _), (data, found) in zip(spans, replies, strict=True):
            if data is None:
                raise self.damaged(name, "is missing")
            self.check_size(name, found, size)
        return [data for data, _ in replies]
