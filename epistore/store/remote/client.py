"""The requests themselves. Credentials come from the environment here, and go nowhere else."""

import errno
import os
import re
from datetime import timedelta
from functools import cache
from http import HTTPStatus
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from epistore.schemas.errors import RemoteError, UsageError, missing_extra
from epistore.store.memory import threads
from epistore.store.remote import aws

Entry = tuple[int, str]  # an object's size, and a tag that changes with its content
Revision = dict[str, str]  # for a conditional write: S3 goes by its `e_tag`, and GCS by its `version`
_STATUS = re.compile(r"status code: (\d{3})")
_SECRET = re.compile(r"SECRET|TOKEN|ACCESS_KEY|ACCOUNT_KEY")
_IN_URL = re.compile(r"(?<=://)[^/\s@]*@|\?[^\s\"']*")
_REMEDY = "Check the URL, the endpoint and the credentials in the environment."


def perform(base: str, verb: str, key: str, *arguments: Any) -> Any:
    """`base` is a bucket or a host. A write that loses a race raises FileExistsError."""
    if find_spec("obstore") is None:
        raise UsageError(missing_extra("obstore", "cloud"))
    from obstore import exceptions

    settings = tuple(
        item for item in os.environ.items() if item[0].startswith(("AWS_", "GOOGLE_", "EPISTORE_"))
    )
    place = _IN_URL.sub("", base) + "/" + key
    try:
        verb = "peek" if verb == "head" and "?" in base else verb  # a URL is signed for GET alone
        return _VERBS[verb](_store(base, settings), key, *arguments)
    except FileNotFoundError as error:
        if "<Code>NoSuchBucket</Code>" in str(error):
            raise RemoteError("there is no such bucket.", _REMEDY, file=place) from None
        raise FileNotFoundError(errno.ENOENT, "No such object", place) from None
    except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
        raise FileExistsError(errno.EEXIST, "The object exists", place) from None
    except (exceptions.BaseError, ValueError) as error:
        if base.startswith("http") and isinstance(error, exceptions.PermissionDeniedError):
            # A bucket behind https answers so for a name that it lacks, or that a URL is not signed for.
            raise FileNotFoundError(errno.ENOENT, "Absent or forbidden", place) from None
        text = _IN_URL.sub("", str(error).partition("\n")[0].partition("<?xml")[0])
        for secret in (value for name, value in settings if _SECRET.search(name) and len(value) > 5):
            text = text.replace(secret, "***")
        raise RemoteError(f"the request failed: {text[:400].rstrip(' :.')}.", _REMEDY, file=place) from None


@cache
def _store(base: str, _: object) -> Any:
    from obstore import store

    backoff = {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=10), "base": 2}
    retries = {
        "max_retries": int(os.environ.get("EPISTORE_RETRIES", 10)),
        "retry_timeout": timedelta(minutes=3),
    }
    options: Any = {
        "retry_config": retries | {"backoff": backoff},
        "client_options": {"allow_http": True, "timeout": timedelta(minutes=10)},  # http only if it is named
    }
    scheme, host, *_ = urlsplit(base)
    if scheme == "s3":
        return store.S3Store(host, **options, **aws.profile_options())
    return store.GCSStore(host, **options) if scheme == "gs" else store.HTTPStore.from_url(base, **options)


def _entry(meta: Any) -> Entry:
    return meta["size"], meta["e_tag"] or str(meta["last_modified"])


def _revision(meta: Any) -> Revision:
    return {name: meta[name] for name in ("e_tag", "version") if meta[name] is not None}


def _status(error: Exception) -> int | None:
    """obstore gives it only as text: after the URL, which has no spaces, and before the server's words."""
    found = _STATUS.search(str(error))
    return int(found[1]) if found else None


def _get(store: Any, key: str) -> tuple[bytes, Revision]:
    reply = store.get(key)
    revision = _revision(reply.meta)
    return bytes(reply.bytes()), revision


def _ranges(store: Any, prefix: str, requests: list[tuple[str, int, int]]) -> list[tuple[bytes | None, int]]:
    """For each (name, start, stop), its bytes and the object's size; None for an object that is absent."""

    def fetch(request: tuple[str, int, int]) -> tuple[bytes | None, int]:
        key = f"{prefix}/{request[0]}".lstrip("/")
        try:
            reply = store.get(key, options={"range": request[1:]})
            size = reply.meta["size"]
            return bytes(reply.bytes()), size
        except FileNotFoundError:
            return None, 0
        except Exception as error:
            if _status(error) != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise
            return b"", store.head(key)["size"]

    return threads.in_parallel(fetch, requests)


def _put(store: Any, key: str, content: bytes | Path, mode: Any) -> Revision:
    return _revision(store.put(key, content, mode=mode, use_multipart=False))


def _list(store: Any, key: str) -> dict[str, Entry]:
    return {
        meta["path"][len(key) :].lstrip("/"): _entry(meta)
        for page in store.list(key or None)
        for meta in page
    }


def _download(store: Any, key: str, target: Path) -> Entry:
    reply = store.get(key)
    entry = _entry(reply.meta)
    with target.open("wb") as file:
        file.writelines(reply.stream())
    return entry


_VERBS: dict[str, Any] = {
    "get": _get,
    "head": lambda store, key: _entry(store.head(key)),
    "peek": lambda store, key: _entry(store.get(key, options={"range": (0, 1)}).meta),
    "ranges": _ranges,
    "put": _put,
    "list": _list,
    "download": _download,
    "delete": lambda store, key, names: store.delete([f"{key}/{name}".lstrip("/") for name in names]),
}
