"""Loading a pickle without importing or calling anything that it names."""

import io
import pickle
import warnings
from collections import OrderedDict, deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from epistore.converters.containers.budget import Budget
from epistore.converters.containers.compression import ZIP, Zip
from epistore.converters.containers.pickles import arrays, tensors
from epistore.converters.containers.pickles.inert import Inert
from epistore.converters.containers.pickles.objects import StandIn
from epistore.converters.containers.pickles.opcodes import end_of
from epistore.converters.containers.pickles.tensors import Storage
from epistore.schemas.errors import DataError
from epistore.schemas.source import Account
from epistore.schemas.wording import listing

_TORCH_MAGIC = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"  # the first pickle of torch's older format


def load(data: bytes, unread: set[str]) -> tuple[Any, int]:
    """The value and its unpacked size. Pickles that were appended to one file give a list.

    As objects in the value are looked at, `unread` gets words for each part of them that is left out.
    """
    loader = _Loader(len(data), unread)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of old escapes and dtype spellings
            if data.startswith(ZIP):
                return loader.torch_archive(Zip(data)), loader.size
            values, place = [], 0
            while place < len(data):
                read = loader.torch_stream if _TORCH_MAGIC in data[place : place + 24] else loader.one
                value, place = read(data, place)
                values.append(value)
    except DataError:
        raise
    except Exception as error:  # a damaged pickle can make the unpickler raise nearly anything
        cause = f"the pickle cannot be rebuilt: {str(error)[:200] or type(error).__name__}."
        raise DataError(cause, "Copy it again, or save it as plain lists, dicts and arrays.") from None
    return values[0] if len(values) == 1 else values, len(data)


def warn_of_unread(unread: set[str], path: Path, account: Account) -> None:
    if unread:
        remedy = "To keep them, save them as plain lists, dicts and arrays."
        account.warn("left_out", f"{path}: left out are {listing(sorted(unread))}. {remedy}")


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, loader: "_Loader", storage: Callable[..., Storage] | None) -> None:
        super().__init__(io.BytesIO(data), encoding="latin1")
        self._loader, self._storage = loader, storage

    def find_class(self, module: str, name: str) -> Any:
        return self._loader.stand_in(module, name)

    def persistent_load(self, reference: Any) -> Any:
        if self._storage is None or reference[0] != "storage" or any(reference[5:]):
            return self._loader.stand_in("pickle", "persistent_id")(reference)
        _, kind, key, _device, count, *_ = reference
        return self._storage(kind, key, count)


class _Loader:
    def __init__(self, size: int, unread: set[str]) -> None:
        self.size = size
        self._unread = unread
        self._budget = Budget(size)
        self._classes: dict[str, type] = {}

    def stand_in(self, module: str, name: str) -> Any:
        """An inert class, or one of our builders: wrapped, as a pickle can alter what it holds."""
        package = module.partition(".")[0]
        if (package, name) == ("pandas", "NA"):
            return None
        if package == "numpy" and module.split(".")[-1] in ("numpy", "multiarray", "numeric"):
            builder = arrays.BUILDERS.get(name)
        elif (module, name) == ("torch.storage", "_load_from_bytes"):
            builder = self._storage_from  # torch's own would unpickle these bytes without restriction
        elif package == "torch":
            builder = tensors.BUILDERS.get(name)
        else:
            builder = _CONTAINERS.get((_PYTHON_2.get(module, module), name))
        if builder is not None:
            return partial(builder)
        if (full := f"{module}.{name}") not in self._classes:
            members = {"__slots__": (), "package": package, "name": name, "unread": self._unread}
            members["__module__"] = "builtins"  # so that it prints under the pickle's name alone
            self._classes[full] = type(full[:200].replace("\0", ""), (StandIn,), members)
        return self._classes[full]

    def one(self, data: bytes, start: int, storage: Callable[..., Storage] | None = None) -> tuple[Any, int]:
        end = end_of(data, start)
        return _Unpickler(data[start:end], self, storage).load(), end

    def torch_archive(self, archive: Zip) -> Any:
        main = min((name for name in archive.names if name.endswith("data.pkl")), key=len)
        folder = main.removesuffix("data.pkl")
        storages: dict[str, Storage] = {}
        if f"{folder}byteorder" in archive.names and archive.read(f"{folder}byteorder") != b"little":
            raise ValueError("it was saved on a big-endian machine")

        def storage(kind: Any, key: str, count: int) -> Storage:
            if key not in storages:
                storages[key] = Storage(kind, count, self._budget)
                storages[key].fill(archive.read(f"{folder}data/{key}"))
            return storages[key]

        return self.one(archive.read(main), 0, storage)[0]

    def torch_stream(self, data: bytes, start: int) -> tuple[Any, int]:
        """Three pickles of preamble, the value, the storages' keys, and each storage behind its count."""
        storages: dict[str, Storage] = {}

        def storage(kind: Any, key: str, count: int) -> Storage:
            return storages.get(key) or storages.setdefault(key, Storage(kind, count, self._budget))

        value, place = self.one(data, end_of(data, end_of(data, end_of(data, start))), storage)
        keys, place = self.one(data, place)
        if sorted(keys) != sorted(storages):
            raise ValueError("a tensor's data is missing")
        for key in keys:
            first, place = place + 8, place + 8 + storages[key].size
            storages[key].fill(memoryview(data)[first:place])
        return value, place

    def _storage_from(self, data: bytes) -> Any:
        return self.torch_stream(data, 0)[0]


def _items(given: Any) -> Any:
    if not isinstance(given, list | tuple | dict):
        raise ValueError("a container is made from something that is none")
    return given


def _bytes(given: Any = b"", encoding: str = "latin1") -> bytes:
    if not isinstance(given, str | bytes) or encoding not in ("latin1", "latin-1"):
        raise ValueError("bytes are made from something that is not text")
    return given.encode("latin1") if isinstance(given, str) else given


def _instance(kind: Any, base: Any, state: Any) -> Inert:
    """How protocols 0 and 1 make an object."""
    if not (isinstance(kind, type) and issubclass(kind, Inert)):
        raise ValueError("an object has no class")
    return kind() if state is None else kind(state)


_PYTHON_2 = {"__builtin__": "builtins", "copy_reg": "copyreg"}
_CONTAINERS: dict[tuple[str, str], Callable[..., Any]] = {
    ("collections", "OrderedDict"): lambda items=(): OrderedDict(_items(items)),
    ("collections", "defaultdict"): lambda *_: {},
    ("collections", "deque"): lambda items=(), _most=None: deque(_items(items)),
    ("builtins", "set"): lambda items=(): list(_items(items)),
    ("builtins", "frozenset"): lambda items=(): tuple(_items(items)),
    ("builtins", "bytes"): _bytes,
    ("builtins", "bytearray"): _bytes,
    ("array", "array"): arrays.from_items,
    ("array", "_array_reconstructor"): arrays.from_machine_bytes,
    ("_codecs", "encode"): _bytes,
    ("copyreg", "_reconstructor"): _instance,
}
