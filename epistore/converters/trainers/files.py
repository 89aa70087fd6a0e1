"""A trainer's document as JSON values, and as the bytes of its file."""

import io
import json
import pickle
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from epistore.schemas.errors import DataError, UsageError, missing_extra


def plain(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: plain(item, f"{key}/{name}".lstrip("/")) for name, item in value.items()}
    if isinstance(value, np.ndarray) and not np.isfinite(value).all():
        raise DataError(
            f"{key} is not finite, and the trainer could not use it.", "`epistore inspect` tells where."
        )
    if isinstance(value, np.ndarray):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value


def encode(document: dict[str, Any], file: str) -> bytes:
    """In the form that the suffix of the trainer's own file name stands for."""
    if file.endswith(".json"):
        return (json.dumps(plain(document), indent=1, allow_nan=False) + "\n").encode()
    buffer = io.BytesIO()
    if file.endswith(".pkl"):
        _ArrayPickler(buffer, 4).dump(document)
    elif find_spec("torch") is None:
        raise UsageError(missing_extra("torch", "torch"))
    else:
        torch = import_module("torch")
        torch.save({key: torch.from_numpy(values) for key, values in document.items()}, buffer)
    return buffer.getvalue()


class _ArrayPickler(pickle.Pickler):
    """NumPy 2's own pickles name a module that ACT's NumPy 1 lacks."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return np.array, (value.tolist(), value.dtype.name)
        return NotImplemented
