"""Reading the arrays of someone else's Zarr group, through zarr-python."""

import contextlib
import json
import math
import os
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from epistore.converters.containers.compression import zip_members
from epistore.schemas.errors import DataError, EpistoreError, UsageError, missing_extra
from epistore.schemas.fields import TEXT, Array
from epistore.schemas.limits import FREE_EXPANSION_BYTES, MAX_EXPANSION, MAX_FIELDS
from epistore.schemas.parts import SharedByParts
from epistore.schemas.wording import byte_size

_NODES = (".zarray", "zarr.json")
_GROUPS = (".zgroup", "zarr.json")
_IMAGE_CODECS = "imagecodecs_"
_CACHED_BYTES = 1 << 28


def zipped_group(path: Path) -> str | None:
    """What the names in a zip begin with, if it holds one Zarr group and nothing beside it."""
    try:
        names = [name for name in zip_members(path) if not name.startswith("__MACOSX/")]
    except (DataError, OSError):
        return None
    homes = [name.removesuffix(mark) for name in names for mark in _GROUPS if PurePath(name).name == mark]
    if not homes:
        return None
    home = min(homes, key=len)
    files = (name for name in names if not name.endswith(".DS_Store"))
    return home if all(name.startswith(home) for name in files) else None


class ZarrArrays(SharedByParts):
    """A folder or a zip, in which the group is found by a `landmark` path, if any. Pickles as its path."""

    def __init__(self, path: Path, landmark: str) -> None:
        self._path = path.absolute()
        self._landmark = landmark
        self._arrays: dict[str, Any] = {}
        self._last: tuple[str, int, Array] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return ZarrArrays, (self._path, self._landmark)

    @cached_property
    def _sizes(self) -> dict[str, int]:
        """Of every file."""
        if self._path.is_dir():
            files = (Path(home, name) for home, _, names in os.walk(self._path) for name in names)
            return {file.relative_to(self._path).as_posix(): file.stat().st_size for file in files}
        return zip_members(self._path)

    @cached_property
    def _prefix(self) -> str:
        if self._path.is_dir():
            return ""
        if not self._landmark:
            return zipped_group(self._path) or ""
        homes = (name.partition(self._landmark)[0] for name in self._sizes if self._landmark in name)
        return min(homes, key=len, default="")

    @cached_property
    def paths(self) -> list[str]:
        nodes = [name for name in self._sizes if name.startswith(self._prefix) and name.endswith(_NODES)]
        if len(nodes) > 2 * MAX_FIELDS:
            raise DataError(f"it has more than {MAX_FIELDS:,} arrays, which is the limit.")
        homes = [name.removeprefix(self._prefix).rpartition("/") for name in nodes]
        return sorted(
            home for home, _, node in homes if node in _NODES and "shape" in self._json(f"{home}/{node}")
        )

    def attributes(self) -> dict[str, Any]:
        return {
            **self._json(".zattrs"),
            **self._json("meta/.zattrs"),
            **self._json("zarr.json").get("attributes", {}),
        }

    def attributes_of(self, path: str) -> dict[str, Any]:
        """Those of one group or array."""
        return {**self._json(f"{path}/.zattrs"), **self._json(f"{path}/zarr.json").get("attributes", {})}

    def select(self, path: str, selection: tuple[int | slice, ...]) -> Array:
        with self._reading(path):
            return np.asarray(self._open(path)[selection])

    def describe(self, path: str) -> tuple[str, tuple[int, ...]]:
        array = self._open(path)
        size, stored = array.nbytes, self._usage[path][1]
        if size > FREE_EXPANSION_BYTES and size > MAX_EXPANSION * stored:
            cause = (
                f"it declares {byte_size(size)} but holds {byte_size(stored)}, "
                f"past the limit of {MAX_EXPANSION:,} to 1."
            )
            raise DataError(cause, "The array was sized but never filled: record it again.", field=path)
        return TEXT if array.dtype.kind in "OUT" else array.dtype.name, tuple(array.shape)

    def absent_chunks(self, path: str) -> int:
        array = self._open(path)
        grid = zip(array.shape, array.shards or array.chunks, strict=True)
        return max(0, math.prod(-(-side // chunk) for side, chunk in grid) - self._usage[path][0])

    @cached_property
    def _usage(self) -> dict[str, tuple[int, int]]:
        """Each array's chunk files and bytes."""
        files, sizes, known = Counter[str](), Counter[str](), set(self.paths)
        for name, size in self._sizes.items():
            home, _, last = name.removeprefix(self._prefix).rpartition("/")
            while home and home not in known:
                home = home.rpartition("/")[0]
            if last[:1].isdigit() or last == "c" or last.startswith("c."):
                files[home] += 1
                sizes[home] += size
        return {path: (files[path], sizes[path]) for path in known}

    def read(self, path: str, rows: tuple[int, int] | None = None) -> Array:
        """Whole chunks are decoded and kept for the next call, so the caller must not change the result."""
        array = self._open(path)
        with self._reading(path):
            if rows is None:
                self.describe(path)
                return np.asarray(array[...])
            start, stop = rows
            parts = []
            while start < stop:
                first, block = self._block(path, start, stop)
                parts.append(block[start - first : stop - first])
                start += len(parts[-1])
            return parts[0] if len(parts) == 1 else np.concatenate(parts or [array[0:0]])

    def _block(self, path: str, start: int, stop: int) -> tuple[int, Array]:
        """Decoded chunks that hold row `start`, with the number of their first row."""
        if self._last:
            last_path, first, block = self._last
            if last_path == path and first <= start < first + len(block):
                return first, block
        array = self._open(path)
        step = array.chunks[0]
        first = start // step * step
        block = np.asarray(array[first : -(-stop // step) * step])
        self._last = path, first, block
        return first, block

    def _open(self, path: str) -> Any:
        import zarr

        from epistore.converters.containers.arrays.zarr_chunks import WholeBloscChunks

        if path not in self._arrays:
            with self._reading(path):
                version_2, version_3 = self._json(f"{path}/.zarray"), self._json(f"{path}/zarr.json")
                is_blosc = _last_codec(version_2, version_3) == "blosc"
                store = WholeBloscChunks(self._store) if is_blosc else self._store
                place = zarr.storage.StorePath(store, self._prefix + path)
                if version_2:
                    codecs = {
                        "compressor": _codec(version_2.get("compressor"), path),
                        "filters": [_codec(own, path) for own in version_2.get("filters") or ()] or None,
                    }
                    array: Any = zarr.Array.from_dict(place, version_2 | codecs)
                elif "pickle" in json.dumps(version_3.get("codecs")):
                    raise _pickled(path)
                else:
                    array = zarr.Array.from_dict(place, version_3)
                if math.prod(array.chunks) * array.dtype.itemsize > 8 * _CACHED_BYTES:
                    raise DataError(
                        "a chunk is past the limit of 2 GiB.", "Save it in smaller chunks.", field=path
                    )
                self._arrays[path] = array
        return self._arrays[path]

    def _json(self, name: str) -> dict[str, Any]:
        name = self._prefix + name.lstrip("/")
        with self._reading(name), contextlib.suppress(FileNotFoundError, KeyError):
            if self._path.is_dir():
                return dict(json.loads((self._path / name).read_bytes()))
            return dict(json.loads(self._archive.read(name)))
        return {}

    @cached_property
    def _store(self) -> Any:
        from zarr.core.sync import sync
        from zarr.storage import LocalStore, ZipStore

        kind = LocalStore if self._path.is_dir() else ZipStore
        return sync(kind.open(self._path, read_only=True))

    @cached_property
    def _archive(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(self._path)

    @staticmethod
    @contextlib.contextmanager
    def _reading(path: str) -> Iterator[None]:
        try:
            with warnings.catch_warnings(action="ignore"):  # of what is not in the Zarr specification
                yield
        except EpistoreError:
            raise
        except Exception as error:  # each codec has errors of its own
            cause = f"Zarr cannot read it: {str(error)[:200] or type(error).__name__}."
            raise DataError(cause, "It is cut off or damaged: copy it again.", field=path) from None

    def close(self) -> None:
        for handle in (self.__dict__.pop("_store", None), self.__dict__.pop("_archive", None)):
            if handle is not None:
                handle.close()
        self._arrays = {}
        self._last = None


def _last_codec(version_2: dict[str, Any], version_3: dict[str, Any]) -> str:
    """The name of the codec that made an array's chunk files, from whichever metadata it has."""
    if version_2:
        return str((version_2.get("compressor") or {}).get("id"))
    return str(version_3["codecs"][-1]["name"]).removeprefix("numcodecs.")


def _pickled(path: str) -> DataError:
    return DataError("its values are pickled, which could run code.", "Leave it out with --drop.", field=path)


def _codec(settings: Any, path: str) -> Any:
    """A Zarr v2 codec's settings, or for images a decoder, which stays out of numcodecs' global registry."""
    codec = str(settings["id"]) if settings else ""
    if codec == "pickle":
        raise _pickled(path)
    if not codec.startswith(_IMAGE_CODECS):
        return settings
    import numcodecs

    try:
        import imagecodecs
    except ImportError:
        raise UsageError(
            f"{path} is compressed with {codec}.", missing_extra("imagecodecs", "codecs")
        ) from None
    inflate = getattr(imagecodecs, f"{codec.removeprefix(_IMAGE_CODECS)}_decode")

    # Diffusion Policy and UMI carry older copies of imagecodecs' own classes, whose settings today's refuse.
    # Settings matter only for encoding.
    class Decoder(numcodecs.abc.Codec):  # type: ignore[misc]
        codec_id = codec

        def encode(self, buf: Any) -> Any:
            raise NotImplementedError("epistore only reads this codec")

        def decode(self, buf: Any, out: Any = None) -> Any:
            return numcodecs.compat.ndarray_copy(inflate(buf), out)

    return Decoder()
