"""Turn recorded episodes into one Zarr store that is ready to train on.

Names load on first use, so that `import epistore` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from epistore.schemas.version import __version__

if TYPE_CHECKING:
    from epistore.jobs.append.run import append
    from epistore.jobs.convert.run import convert
    from epistore.jobs.diff.run import diff
    from epistore.jobs.export import export
    from epistore.jobs.fit_norm import fit_norm
    from epistore.jobs.inspect.run import inspect
    from epistore.jobs.run.run import run
    from epistore.jobs.verify.run import verify
    from epistore.prep.actions.gamepad import pack_gamepad, unpack_gamepad
    from epistore.prep.actions.rotations import from_rotation_6d, to_rotation_6d
    from epistore.prep.normalizer import Normalizer
    from epistore.prep.sampling.sequences import create_sample_indices, sample_sequence
    from epistore.schemas.errors import (
        DataError,
        EpistoreError,
        EpistoreWarning,
        RemoteError,
        StoreError,
        UsageError,
    )
    from epistore.schemas.recipe import Recipe
    from epistore.store.reader import Store, open

_HOMES = {
    "jobs.append.run": ["append"],
    "jobs.convert.run": ["convert"],
    "jobs.diff.run": ["diff"],
    "jobs.export": ["export"],
    "jobs.fit_norm": ["fit_norm"],
    "jobs.inspect.run": ["inspect"],
    "jobs.run.run": ["run"],
    "jobs.verify.run": ["verify"],
    "prep.actions.gamepad": ["pack_gamepad", "unpack_gamepad"],
    "prep.normalizer": ["Normalizer"],
    "prep.actions.rotations": ["from_rotation_6d", "to_rotation_6d"],
    "prep.sampling.sequences": ["create_sample_indices", "sample_sequence"],
    "schemas.errors": [
        "DataError",
        "EpistoreError",
        "EpistoreWarning",
        "RemoteError",
        "StoreError",
        "UsageError",
    ],
    "schemas.recipe": ["Recipe"],
    "store.reader": ["Store", "open"],
}

__all__ = [
    "DataError",
    "EpistoreError",
    "EpistoreWarning",
    "Normalizer",
    "Recipe",
    "RemoteError",
    "Store",
    "StoreError",
    "UsageError",
    "__version__",
    "append",
    "convert",
    "create_sample_indices",
    "diff",
    "export",
    "fit_norm",
    "from_rotation_6d",
    "inspect",
    "open",
    "pack_gamepad",
    "run",
    "sample_sequence",
    "to_rotation_6d",
    "unpack_gamepad",
    "verify",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"epistore.{module}"), name)
    raise AttributeError(f"module 'epistore' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
