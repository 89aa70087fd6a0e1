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
from pathlib import Path
from typing import Any

import numpy as np

from epistore.converters.containers.compression import unpacking
from epistore.schemas.errors import DataError, EpistoreError, UsageError, missing_extra
from epistore.schemas.fields import TEXT, Array
from epistore.schemas.limits import FREE_EXPANSION_BYTES, MAX_EXPANSION, MAX_FIELDS
from epistore.schemas.wording import byte_size

_NODES = (".zarray", "zarr.json")
_IMAGE_CODECS = "imagecodecs_"
_CACHED_BYTES = 1 << 28


class ZarrArrays:
    """A folder or a zip, in which the group is found by a `landmark` path. Pickles as its path."""

    def __init__(self, path: Path, landmark: str) -> None:
        self._path, self._landmark = path.absolute(), landmark
        self._store: Any = None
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
        with unpacking(), zipfile.ZipFile(self._path) as archive:
            return {entry.filename: entry.compress_size for entry in archive.infolist() if not entry.is_dir()}

    @cached_property
    def _prefix(self) -> str:
        if self._path.is_dir():
            return ""
        with unpacking(), zipfile.ZipFile(self._path) as archive:
            homes = (
                name.partition(self._landmark)[0] for name in archive.namelist() if self._landmark in name
            )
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
                files[home], sizes[home] = files[home] + 1, sizes[home] + size
        return {path: (files[path], sizes[path]) for path in known}

    def read(self, path: str, rows: tuple[int, int] | None = None) -> Array:
        """Whole chunks are decoded and kept for the next call, so the caller must not change the result."""
        array = self._open(path)
        with self._reading(path):
            if rows is None:
                self.describe(path)
                return np.asarray(array[...])
            (start, stop), step, parts = rows, array.chunks[0], []
            while start < stop:
                if not (
                    self._last and self._last[0] == path and 0 <= start - self._last[1] < len(self._last[2])
                ):
                    first, end = start // step * step, -(-stop // step) * step
                    self._last = path, first, np.asarray(array[first:end])
                parts.append(self._last[2][start - self._last[1] : stop - self._last[1]])
                start += len(parts[-1])
            return parts[0] if len(parts) == 1 else np.concatenate(parts or [array[0:0]])

    def _open(self, path: str) -> Any:
        import zarr

        if path not in self._arrays:
            with self._reading(path):
                old = self._json(f"{path}/.zarray")
                for codec in filter(None, [old.get("compressor"), *(old.get("filters") or ())]):
                    _admit(str(codec["id"]), path)
                if "pickle" in json.dumps(self._json(f"{path}/zarr.json").get("codecs")):
                    _admit("pickle", path)
                if self._store is None:
                    is_folder, stores = self._path.is_dir(), zarr.storage
                    self._store = (
                        stores.LocalStore(self._path, read_only=True)
                        if is_folder
                        else stores.ZipStore(self._path)
                    )
                array = zarr.open_array(
                    self._store, path=self._prefix + path, mode="r", zarr_format=2 if old else 3
                )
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
        for handle in (self._store, self.__dict__.pop("_archive", None)):
            with contextlib.suppress(AttributeError):  # None, or a zip that was never opened
                handle.close()
        self._store, self._arrays, self._last = None, {}, None


def _admit(codec: str, path: str) -> None:
    """Refuses the codec that runs code, and provides decoders for those of images."""
    if codec == "pickle":
        raise DataError(
            "its values are pickled, which could run code.", "Leave it out with --drop.", field=path
        )
    if not codec.startswith(_IMAGE_CODECS):
        return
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

        def __init__(self, **settings: Any) -> None:
            self.__dict__.update(settings)

        def encode(self, buf: Any) -> Any:
            raise NotImplementedError("epistore only reads this codec")

        def decode(self, buf: Any, out: Any = None) -> Any:
            return numcodecs.compat.ndarray_copy(inflate(buf), out)

    numcodecs.register_codec(Decoder)
