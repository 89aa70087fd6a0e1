"""Finding and reading a store's manifest."""

import json
from pathlib import Path
from typing import Any

import msgspec

from epistore.schemas.errors import StoreError
from epistore.schemas.manifest import Manifest
from epistore.schemas.version import FORMAT_VERSION
from epistore.store.paths import JOB, NODE, REMOTE_WORK, work_folder
from epistore.store.remote.location import Location, Remote

UNFINISHED = (
    "the store is unfinished: its conversion was stopped, or is still running.",
    "If it was stopped, run the same `epistore convert` with --resume.",
)


def raw_manifest(path: Location) -> dict[str, Any] | None:
    """The manifest as JSON, of any format version, or None if `path` is not a finished store."""
    try:
        manifest = json.loads((path / NODE).read_bytes())["attributes"]["epistore"]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, RecursionError):
        return None
    return manifest if isinstance(manifest, dict) and "format_version" in manifest else None


def looks_like_store(path: Location) -> bool:
    """Whether `path` is a store, or what is left of one."""
    if isinstance(path, Remote):
        return is_unfinished(path)
    return (path / "meta" / "episode_ends" / NODE).is_file() and (path / "integrity").is_dir()


def is_unfinished(path: Location) -> bool:
    """Of a place with no store: whether a conversion to it has begun."""
    if isinstance(path, Remote):
        return not path.is_web and (path / REMOTE_WORK / JOB).exists()
    return not path.exists() and work_folder(path.resolve()).is_dir()


def has_id(path: Location, store_id: str) -> bool:
    return (raw_manifest(path) or {}).get("store_id") == store_id


def read_manifest(path: Location) -> Manifest:
    manifest = raw_manifest(path)
    if manifest is None:
        raise StoreError(*_why_not(path), file=path)
    version = manifest["format_version"]
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise StoreError(
            f"the store has format version {version}, but this epistore reads up to {FORMAT_VERSION}.",
            "Upgrade epistore.",
            file=path,
        )
    try:
        return msgspec.convert(manifest, Manifest)
    except msgspec.ValidationError as error:
        raise StoreError(
            f"the store's manifest is damaged: {error}.", "Convert it again.", file=path
        ) from None


def _why_not(path: Location) -> tuple[str, str]:
    if is_unfinished(path):
        return UNFINISHED
    if isinstance(path, Path) and not path.exists():
        return (
            "there is no such store.",
            "Check the path, or make one with `epistore convert SOURCE -o STORE`.",
        )
    if looks_like_store(path):
        return f"the store is unfinished or damaged: {NODE} holds no manifest.", "Copy or convert it again."
    if isinstance(path, Remote):
        return "there is no store at this URL.", "Check the URL."
    return "this is not an epistore store.", f"Convert it first: epistore convert {path} -o STORE.zarr"
