"""Requests to the hub, with huggingface_hub's token, cache and session, which it renews after a fork."""

import contextlib
import errno
import os
from collections.abc import Callable
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from huggingface_hub import HfApi, RepoFile, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff
from huggingface_hub.utils.tqdm import tqdm

from epistore.schemas.errors import RemoteError
from epistore.store.memory import threads
from epistore.store.remote.cache import cache_folder
from epistore.store.remote.client import Entry, Revision
from epistore.store.remote.hub import urls
from epistore.store.remote.hub.errors import translated
from epistore.store.writing import atomic

_TIMEOUT_SECONDS = 60
_WORTH_RETRYING = (429, 500, 502, 503, 504)


class Snapshot(NamedTuple):
    """A repository at one commit, which never changes."""

    repository: str
    commit: str


def perform(host: str, commit: str, verb: str, key: str, *arguments: Any) -> Any:
    """Without a `commit`, the revision in `host` is looked up first. Offline, the cache may know it."""
    repository = urls.repository_of(host)
    with translated(host):
        revision = commit or urls.revision_of(host)
        commit = HfApi().resolve_revision(repository, repo_type="dataset", revision=revision).resolved
        return _VERBS[verb](Snapshot(repository, commit), key, *arguments)


def _tree(snapshot: Snapshot) -> dict[str, Entry]:
    name = f"{snapshot.repository.replace('/', '--')}@{snapshot.commit}.json"
    return _kept_tree(snapshot, cache_folder() / "epistore-hub" / name)


@lru_cache(8)
def _kept_tree(snapshot: Snapshot, path: Path) -> dict[str, Entry]:
    """A commit's files are listed once, and the list is kept on disk for other processes and later runs."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, Entry])
    except (OSError, msgspec.DecodeError):
        pass
    listed = HfApi().list_repo_tree(
        snapshot.repository, repo_type="dataset", revision=snapshot.commit, recursive=True
    )
    tree = {own.path: (own.size, own.blob_id) for own in listed if isinstance(own, RepoFile)}
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        atomic.replace(path, msgspec.json.encode(tree))
    return tree


def _head(snapshot: Snapshot, key: str) -> Entry:
    if (entry := _tree(snapshot).get(key)) is None:
        raise FileNotFoundError(errno.ENOENT, "No such file", f"hf://datasets/{snapshot.repository}/{key}")
    return entry


def _list(snapshot: Snapshot, key: str) -> dict[str, Entry]:
    folder = f"{key}/" if key else ""
    return {path[len(folder) :]: entry for path, entry in _tree(snapshot).items() if path.startswith(folder)}


def _request(snapshot: Snapshot, key: str, headers: dict[str, str]) -> Any:
    repository, commit = snapshot
    reply = http_backoff(
        "GET",
        hf_hub_url(repository, key, repo_type="dataset", revision=commit),
        headers=build_hf_headers() | headers,
        follow_redirects=True,
        timeout=_TIMEOUT_SECONDS,
        max_retries=int(os.environ.get("EPISTORE_RETRIES", 10)),
        retry_on_status_codes=_WORTH_RETRYING,
    )
    hf_raise_for_status(reply)
    return reply


def _get(snapshot: Snapshot, key: str) -> tuple[bytes, Revision]:
    _head(snapshot, key)
    return _request(snapshot, key, {}).content, {}


def _ranges(
    snapshot: Snapshot, prefix: str, requests: list[tuple[str, int, int]]
) -> list[tuple[bytes | None, int]]:
    """For each (name, start, stop), its bytes and the file's size; None for a file that is absent."""
    tree = _tree(snapshot)

    def fetch(request: tuple[str, int, int]) -> tuple[bytes | None, int]:
        name, start, stop = request
        if (key := f"{prefix}/{name}".lstrip("/")) not in tree:
            return None, 0
        if start >= (size := tree[key][0]):
            return b"", size
        reply = _request(snapshot, key, {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"})
        is_whole = reply.status_code != HTTPStatus.PARTIAL_CONTENT  # a server may ignore the range
        return reply.content[start:stop] if is_whole else reply.content, size

    return threads.in_parallel(fetch, requests)


class _NoBar(tqdm):
    """epistore shows the progress itself."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]


def _cached(snapshot: Snapshot, key: str) -> Path:
    """The file in huggingface_hub's cache, to which it is downloaded unless it is there."""
    repository, commit = snapshot
    path = Path(
        HfApi().hf_hub_download(repository, key, repo_type="dataset", revision=commit, tqdm_class=_NoBar)
    )
    if (found := path.stat().st_size) != (size := _head(snapshot, key)[0]):
        cause = f"this file in the hub's cache has {found:,} bytes, but the hub lists {size:,}."
        raise RemoteError(cause, "Delete it, and it is downloaded again.", file=path.resolve())
    return path


_VERBS: dict[str, Callable[..., Any]] = {
    "commit": lambda snapshot, _: snapshot.commit,
    "head": _head,
    "list": _list,
    "get": _get,
    "ranges": _ranges,
    "cached": _cached,
}
