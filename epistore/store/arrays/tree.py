"""A Zarr group of arrays with a table of their files' sizes and checksums.

A store is one such tree, and each set of statistics in it is another.
"""

import json
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from epistore.schemas.errors import StoreError
from epistore.schemas.fields import TEXT, Array
from epistore.store.arrays.chunks import StoredFile, Written
from epistore.store.arrays.columns import Column
from epistore.store.arrays.spec import ArraySpec, array_node, even_chunk_rows, group_node
from epistore.store.codecs.raw import RAW
from epistore.store.codecs.registry import CODECS, codec_of, plain_codec
from epistore.store.files import Files, HeldFiles
from epistore.store.paths import INTEGRITY, NODE, parents
from epistore.store.remote.location import Location
from epistore.store.writing.atomic import commit, create, flush

_TEXT_BYTES = 256  # a guess at a row, for the size of a chunk


def digest(document: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(document, sort_keys=True, separators=(",", ":")).encode())


def integrity_node(files: int, arrays: dict[str, str]) -> dict[str, Any]:
    """`arrays` has the digest of each array's own metadata."""
    return array_node(RAW.spec(INTEGRITY, "uint64", (2,), files, files), {"epistore": {"arrays": arrays}})


class TreeWriter:
    """Collects finished chunks, flushing them in the background, and then writes the metadata."""

    def __init__(self, root: Location) -> None:
        self.root = root
        self._arrays: dict[str, tuple[ArraySpec, dict[int, list[StoredFile]]]] = {}
        self._flusher = ThreadPoolExecutor(4)
        self._flushes: list[Future[None]] = []

    def __enter__(self) -> "TreeWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self._flusher.shutdown(cancel_futures=True)

    def declare(self, spec: ArraySpec) -> None:
        self._arrays.setdefault(spec.path, (spec, {}))

    def record(self, chunks: Iterable[Written]) -> None:
        for spec, chunk, files in chunks:
            self.declare(spec)
            self._arrays[spec.path][1][chunk] = files
            self._flush(file.name for file in files)

    def write(self, path: str, values: Array) -> None:
        """A whole array that is in memory."""
        is_text = values.dtype == object
        dtype = TEXT if is_text else values.dtype.name
        chunk_rows = even_chunk_rows(len(values), _TEXT_BYTES if is_text else values[:1].nbytes)
        codec = plain_codec(dtype)
        spec = codec.spec(path, dtype, values.shape[1:], len(values), chunk_rows)
        self.declare(spec)
        for chunk in range(spec.chunks):
            self.record([codec.writer(self.root, spec, chunk).fill(lambda start, stop: values[start:stop])])

    def written(self) -> dict[str, tuple[ArraySpec, list[int]]]:
        """Each array so far, with the sizes of its chunks."""
        return {
            path: (spec, [own[n][0].size for n in sorted(own)]) for path, (spec, own) in self._arrays.items()
        }

    def finish(self, attributes: dict[str, Any]) -> None:
        """Writes the metadata. The root's goes last, when all else is on disk, and makes the tree whole.

        `attributes`, with checksums added, become the root's `epistore` attribute.
        """
        table: list[tuple[int, int]] = []
        documents: dict[str, dict[str, Any]] = {}
        for _, (spec, chunks) in sorted(self._arrays.items()):
            files = [chunks[chunk] for chunk in range(spec.chunks)]
            documents |= codec_of(spec).nodes(spec, len(table), [own[0].size for own in files])
            table += [(file.size, file.checksum) for own in files for file in own]
        writer = RAW.writer(self.root, RAW.spec(INTEGRITY, "uint64", (2,), len(table), len(table)), 0)
        writer.append(np.array(table, np.uint64))
        (integrity,) = writer.close().files
        arrays = {path: digest(documents[path]) for path in sorted(self._arrays)}
        documents[INTEGRITY] = integrity_node(len(table), arrays)
        attributes = attributes | {
            "integrity": f"{integrity.checksum:016x}",
            "arrays_checksum": digest(arrays),
        }
        attributes["checksum"] = digest(attributes)
        documents = {group: group_node() for path in documents for group in parents(path)} | documents
        each: Any = map if isinstance(self.root, Path) else self._flusher.map
        list(each(self._write_node, documents, documents.values()))
        self._flush([integrity.name, *documents, *(f"{path}/{NODE}" for path in documents)])
        for pending in self._flushes:
            pending.result()
        commit(self.root / NODE, json.dumps(group_node({"epistore": attributes}), indent=1).encode())

    def _write_node(self, path: str, document: dict[str, Any]) -> None:
        try:
            create(self.root / path / NODE, json.dumps(document).encode())
        except FileExistsError:
            raise StoreError(
                f"'{path}' and another name are the same file here: this file system ignores case.",
                "Leave one out with --drop, or write to another file system.",
            ) from None

    def _flush(self, names: Iterable[str]) -> None:
        self._flushes += [self._flusher.submit(flush, self.root / name) for name in names]


class Tree:
    """Reads the arrays under `prefix`, whose integrity table has the given checksum.

    With files that verify, each node and chunk is checked when it is first used.
    """

    def __init__(self, files: Files, checksum: str, prefix: str = "") -> None:
        self.files, self._checksum, self.prefix = files, checksum, prefix

    @cached_property
    def integrity(self) -> Array:
        """[files, 2]: size and checksum."""
        name = f"{self.prefix}{INTEGRITY}/c.0.0"
        data = self.files.read(name)
        if xxhash.xxh3_64_hexdigest(data) != self._checksum:
            raise self.files.damaged(name, "fails its checksum")
        return np.frombuffer(data, "<u8").reshape(-1, 2)

    @cached_property
    def digests(self) -> dict[str, str]:
        """By path, the digest of each array's node. Reading them checks the root's node too."""
        expected = self.checked_attributes().get("arrays_checksum")
        name = f"{self.prefix}{INTEGRITY}/{NODE}"
        arrays = self._attributes(name).get("arrays")
        if digest(arrays) != expected:
            raise self.files.damaged(name, "fails its checksum")
        return dict(arrays or {})

    def checked_attributes(self) -> dict[str, Any]:
        """What the tree says of itself, such as a store's manifest."""
        own = self._attributes(self.prefix + NODE)
        if own.pop("checksum", None) != digest(own):
            raise self.files.damaged(self.prefix + NODE, "fails its checksum")
        return own

    def _attributes(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.files.read(name))["attributes"]["epistore"])
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise self.files.damaged(name, f"is not what epistore wrote ({error})") from None

    def describe(self, path: str) -> tuple[ArraySpec, Array]:
        """An array's spec and its part of the integrity table: [chunks, files per chunk, 2]."""
        name = f"{self.prefix}{path}/{NODE}"
        try:
            node = json.loads(self.files.read(name))
            if self.files.verifies and digest(node) != self.digests[path]:
                raise self.files.damaged(name, "fails its checksum")
            own = node["attributes"]["epistore"]
            codec = CODECS[own["encoding"]]()
            spec = codec.parse(self.prefix + path, node)
            first, per_chunk = int(own["first_file"]), len(codec.files(spec, 0))
            entries = self.integrity[first : first + spec.chunks * per_chunk]
            return spec, entries.reshape(spec.chunks, per_chunk, 2)
        except (ValueError, KeyError, TypeError, IndexError, ZeroDivisionError) as error:
            raise self.files.damaged(name, f"is not what epistore wrote ({error})") from None

    def column(self, path: str, rows: int | None = None) -> Column:
        spec, entries = self.describe(path)
        if rows is not None and spec.rows != rows:
            raise self.files.damaged(spec.path, f"has {spec.rows:,} rows, but the manifest says {rows:,}")
        if self.files.verifies:
            self.files.expect({file.name: file.checksum for file in stored_files(spec, entries)})
        return codec_of(spec).column(self.files, spec, entries[:, 0, 0].tolist())

    def load(self, path: str) -> Array:
        """A small array, whole and read-only, with its checksums verified."""
        spec, entries = self.describe(path)
        contents = {}
        for name, size, checksum in stored_files(spec, entries):
            contents[name] = self.read_checked(name, size, checksum)
        column = codec_of(spec).column(HeldFiles(self.files.root, contents), spec, entries[:, 0, 0].tolist())
        values = column.slice(0, spec.rows)
        values.flags.writeable = False
        return values

    def read_checked(self, name: str, size: int, checksum: int) -> bytes:
        data = self.files.read(name, size)
        if xxhash.xxh3_64_intdigest(data) != checksum:
            raise self.files.damaged(name, "fails its checksum")
        return data


def stored_files(spec: ArraySpec, entries: Array) -> list[StoredFile]:
    """The chunk files of an array that `Tree.describe` has described."""
    names = [name for chunk in range(spec.chunks) for name in codec_of(spec).files(spec, chunk)]
    return [StoredFile(name, *own) for name, own in zip(names, entries.reshape(-1, 2).tolist(), strict=True)]


def stored_chunks(spec: ArraySpec, entries: Array) -> list[Written]:
    """The same files, by chunk."""
    files, count = stored_files(spec, entries), entries.shape[1]
    return [Written(spec, n, files[n * count : (n + 1) * count]) for n in range(spec.chunks)]
