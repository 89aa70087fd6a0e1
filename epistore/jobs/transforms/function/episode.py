"""What the function is given: an episode that reads on demand, and frames that decode on demand."""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np
import xxhash
from numpy.lib.mixins import NDArrayOperatorsMixin

from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.source import Source
from epistore.store.episode import Episode

_UNREAD = object()


def read_rows(source: Source, name: str, rows: Ints) -> Array:
    """Any rows of a field, by one read of the stretch that holds them."""
    if not len(rows):
        return source.fields[name].empty(0)
    first, stop = int(rows.min()), int(rows.max()) + 1
    stretch = source.read([name], first, stop)[name]
    return stretch if np.array_equal(rows, np.arange(first, stop)) else stretch[rows - first]


class Frames(NDArrayOperatorsMixin):
    """Some `rows` of a camera. It acts as their array, but decodes them only once pixels are asked for.

    Choosing steps, by a slice, a mask or a list, decodes nothing. As in NumPy, a slice is a view.
    """

    def __init__(
        self, source: Source, field: Field, rows: Ints, view_of: "tuple[Frames, slice] | None" = None
    ) -> None:
        self.field, self.rows = field, rows
        self.shape, self.dtype = (len(rows), *field.shape), field.numpy_dtype
        self.ndim = len(self.shape)
        self._source, self._view_of = source, view_of
        self._pixels: Array | None = None
        self._digest = b""

    @property
    def is_untouched(self) -> bool:
        if self._view_of is not None:
            return self._view_of[0].is_untouched
        return self._pixels is None or _digest(self._pixels) == self._digest

    def _decoded(self) -> Array:
        if self._view_of is not None:
            whole, part = self._view_of
            return whole._decoded()[part]
        if self._pixels is None:
            self._pixels = np.array(read_rows(self._source, self.field.name, self.rows), order="C")
            self._digest = _digest(self._pixels)
        return self._pixels

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._decoded(), dtype) if copy else np.asarray(self._decoded(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        def plain(values: Any) -> tuple[Any, ...]:
            return tuple(value._decoded() if isinstance(value, Frames) else value for value in values)

        if "out" in options:
            options["out"] = plain(options["out"])
        return getattr(ufunc, method)(*plain(inputs), **options)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return Frames(self._source, self.field, self.rows[key], (self, key))
        if isinstance(key, list | np.ndarray) and np.ndim(key) == 1 and self.is_untouched:
            return Frames(self._source, self.field, self.rows[key])
        return self._decoded()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._decoded()[key] = value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self._decoded(), name)

    def __iter__(self) -> Iterator[Array]:
        return iter(self._decoded())

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"Frames({self.field.name!r}, shape={self.shape}, dtype={self.dtype})"

    def copy(self) -> Any:
        return self[np.arange(len(self))]


def _digest(pixels: Array) -> bytes:
    return xxhash.xxh3_128_digest(pixels.reshape(-1).view(np.uint8).data)


def _steps_shown(view: Array, whole: Array) -> range | None:
    """The steps of `whole` that a view has, if it has whole rows of it."""
    if not view.size or (view.ndim, view.dtype) != (whole.ndim, whole.dtype):
        return None
    if (view.shape[1:], view.strides[1:]) != (whole.shape[1:], whole.strides[1:]):
        return None
    first, within_row = divmod(view.ctypes.data - whole.ctypes.data, whole.strides[0])
    stride, across_rows = divmod(view.strides[0], whole.strides[0])
    if within_row or across_rows or not stride:
        return None
    return range(first, first + len(view) * stride, stride)


class EditableEpisode(Episode, MutableMapping[str, Any]):
    """An episode that keeps what was read, so that changes to it hold. Its cameras are `Frames`.

    `source` is a part that starts at `first_episode` and `first_row` of all. `place` and `rows` count
    within the part, while `index`, `start` and `stop` count over all.
    """

    def __init__(self, source: Source, place: int, first_episode: int, first_row: int) -> None:
        rows = range(source.episodes.starts[place], source.episodes.ends[place])
        super().__init__(source, first_episode + place, first_row + rows.start, first_row + rows.stop)
        self.place = self._place = place
        self.rows = self._rows = rows
        self._values: dict[str, Any] = dict.fromkeys(source.fields, _UNREAD)
        self.handed_out: dict[str, Any] = {}

    def is_unread(self, name: str) -> bool:
        return self._values[name] is _UNREAD

    def origin_of(self, value: Any) -> tuple[str, range] | None:
        """The field and rows of the source, if `value` was handed out or is a slice of steps of such."""
        for name, whole in self.handed_out.items():
            if value is whole:
                return name, self.rows
            if (
                isinstance(value, np.ndarray)
                and isinstance(whole, np.ndarray)
                and value.base is whole
                and (steps := _steps_shown(value, whole))
            ):
                return name, range(self.rows.start + steps.start, self.rows.start + steps.stop, steps.step)
        return None

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(f"{name!r} is not among the fields {list(self)}")
        if self.is_unread(name):
            field = self._source.fields[name]
            if field.kind == "image":
                self.handed_out[name] = Frames(
                    self._source, field, np.arange(self.rows.start, self.rows.stop)
                )
            else:
                self.handed_out[name] = np.array(super().__getitem__(name), order="C")
            self._values[name] = self.handed_out[name]
        return self._values[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._values[name] = value

    def __delitem__(self, name: str) -> None:
        del self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def copy(self) -> dict[str, Any]:
        return dict(self)
