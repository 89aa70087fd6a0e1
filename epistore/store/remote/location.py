"""A place in object storage, with as much of `Path` as a store needs."""

import re
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from epistore.schemas.errors import UsageError, missing_extra
from epistore.store.remote.client import Entry, Revision
from epistore.store.remote.hub import urls as hub_urls
from epistore.store.remote.relay import request

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+]*://")


@dataclass(frozen=True)
class Remote:
    """Its text leaves out a URL's password and query, so it may be printed and stored.

    On the hub, `host` is `datasets/OWNER/NAME[@REVISION]`, and `commit` is set by `pinned`.
    """

    scheme: str
    host: str
    key: str
    base: str = field(repr=False)
    commit: str = field(default="", compare=False)

    @classmethod
    def of(cls, url: str) -> "Remote":
        if url.startswith("hf://"):
            return cls("hf", *hub_urls.split(url), "")
        scheme, authority, path, query, _ = urlsplit(url)
        host = authority.rpartition("@")[2]
        if scheme == "gcs":
            scheme = "gs"
        if scheme in ("http", "https") and host:
            base = f"{scheme}://{authority}?{query}" if query else f"{scheme}://{authority}"
            return cls(scheme, host, unquote(path).strip("/"), base)
        if scheme not in ("s3", "gs") or not host or host != authority:
            remedy = (
                "Use s3://BUCKET/KEY, gs://BUCKET/KEY, hf://datasets/OWNER/NAME or https://, "
                "with credentials in the environment."
            )
            raise UsageError(f"this {scheme}:// URL is not one that epistore reads.", remedy)
        return cls(scheme, host, url.partition(host)[2].strip("/"), f"{scheme}://{host}")

    def __str__(self) -> str:
        text = f"{self.scheme}://{self.host}/{self.key}"
        return text.removesuffix("/") if self.is_hub else text

    def __truediv__(self, name: str) -> "Remote":
        return replace(self, key=f"{self.key}/{name}".strip("/"))

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> "Remote":
        return replace(self, key=self.key.rpartition("/")[0])

    @property
    def is_web(self) -> bool:
        """A web server can be read, but neither listed nor written."""
        return self.scheme.startswith("http")

    @property
    def is_hub(self) -> bool:
        return self.scheme == "hf"

    def pinned(self) -> "Remote":
        """On the hub, the same place at the commit that its revision has now, wherever that moves later."""
        return replace(self, commit=self.ask("commit")) if self.is_hub else self

    def ask(self, verb: str, *arguments: Any) -> Any:
        if not self.is_hub:
            return request(self.base, verb, self.key, *arguments)
        if find_spec("huggingface_hub") is None:
            raise UsageError(missing_extra("huggingface_hub", "hub"), file=self)
        from epistore.store.remote.hub.client import perform

        return perform(self.host, self.commit, verb, self.key, *arguments)

    def read_bytes(self) -> bytes:
        return self.read_with_revision()[0]

    def read_with_revision(self) -> tuple[bytes, Revision]:
        data, revision = self.ask("get")
        return data, revision

    def write_bytes(self, content: bytes | Path, mode: str | Revision = "overwrite") -> Revision:
        """Returns the new revision. `mode` may be "create", or the only revision that may be replaced."""
        return dict(self.ask("put", content, mode))

    def entry(self) -> Entry | None:
        try:
            size, version = self.ask("head")
        except FileNotFoundError:
            return None
        return size, version

    def exists(self) -> bool:
        return self.entry() is not None

    def listing(self) -> dict[str, Entry]:
        """The objects below, by their path from here."""
        return {} if self.is_web else dict(self.ask("list"))

    def delete(self, names: list[str]) -> None:
        if names:
            self.ask("delete", names)


Location = Path | Remote


def locate(given: str | PathLike[str] | Remote) -> Location:
    if isinstance(given, Remote):
        return given
    return Remote.of(given) if isinstance(given, str) and _URL.match(given) else Path(given).expanduser()


def resolved(given: str | PathLike[str] | Remote) -> Location:
    place = locate(given)
    return place.resolve() if isinstance(place, Path) else place
