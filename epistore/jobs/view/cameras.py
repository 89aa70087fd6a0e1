"""Reading a camera's frames quickly enough to play them."""

import contextlib
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property

from cachetools import LRUCache

from epistore.jobs.inspect.checks.cameras import evenly_spaced
from epistore.jobs.view.pictures import painter
from epistore.prep.frames.images import is_picture
from epistore.schemas.fields import Array, Field, camera_fields
from epistore.schemas.source import Source

CACHE_BYTES = 256 << 20  # of pictures, for all cameras together
_RUN_FRAMES, _RUN_BYTES = 16, 8 << 20  # the most that are decoded for one request
_SAMPLED_FRAMES = 8


class Camera:
    """One image field. It has its own thread and its own copy of the source.

    So cameras decode side by side, and each goes on from where it was in its video.
    """

    def __init__(self, source: Source, field: Field, cache_bytes: int) -> None:
        self._shared, self._field = source, field
        self._own: Source | None = None
        self._thread = ThreadPoolExecutor(1)
        self._run_length = max(1, min(_RUN_FRAMES, _RUN_BYTES // field.row_bytes))
        self._runs: LRUCache[int, list[bytes]] = LRUCache(cache_bytes, getsizeof=_size)

    def picture(self, episode: int, step: int) -> Future[bytes]:
        """A step's frame at its full size, as a JPEG or PNG file."""
        if self._own is None:
            self._own = pickle.loads(pickle.dumps(self._shared))
        return self._thread.submit(self._picture, self._own, episode, step)

    def close(self) -> None:
        if self._own is not None:
            self._thread.submit(self._own.close)
        self._thread.shutdown()

    def _picture(self, source: Source, episode: int, step: int) -> bytes:
        place = step % self._run_length
        start = int(source.episodes.starts[episode]) + step - place
        run = self._runs.get(start)
        if run is None:
            stop = min(start + self._run_length, int(source.episodes.ends[episode]))
            run = self._read(source, start, stop)
            if _size(run) <= self._runs.maxsize:
                self._runs[start] = run
        return run[place]

    def _read(self, source: Source, start: int, stop: int) -> list[bytes]:
        name = self._field.name
        if self._field.coding == "jpeg" and is_picture(self._field):
            return source.read_jpeg(name, start, stop)
        return [self._paint(frame) for frame in source.read([name], start, stop)[name]]

    @cached_property
    def _paint(self) -> Callable[[Array], bytes]:
        return painter(self._field, self._sample)

    def _sample(self) -> Array:
        assert self._own is not None
        name = self._field.name
        rows = evenly_spaced(self._own.episodes.steps, _SAMPLED_FRAMES)
        return self._field.concatenate([self._own.read([name], row, row + 1)[name] for row in rows])


@contextlib.contextmanager
def open_cameras(source: Source) -> Iterator[list[Camera]]:
    """The cameras, in the order in which the page numbers them."""
    fields = camera_fields(source.fields)
    with contextlib.ExitStack() as stack:
        cameras = [Camera(source, field, CACHE_BYTES // len(fields)) for field in fields]
        yield [stack.enter_context(contextlib.closing(camera)) for camera in cameras]


def _size(run: list[bytes]) -> int:
    return sum(map(len, run))
