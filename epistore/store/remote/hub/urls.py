"""What `hf://datasets/OWNER/NAME[@REVISION][/PATH]` means."""

import re
from urllib.parse import unquote

from epistore.schemas.errors import UsageError

_NAME = r"\w[\w.-]*/\w[\w.-]*"
_REVISION = r"refs/(?:pr|convert)/[\w.-]+|[^/]+"  # any other slash in one is written %2F
_URL = re.compile(rf"hf://(datasets/{_NAME}(?:@(?:{_REVISION}))?)(?:/(.*))?", re.ASCII)
_FILE_SUFFIX = re.compile(r"\.[A-Za-z]\w*$")


def split(url: str) -> tuple[str, str]:
    """The part up to the revision, and the path in the repository."""
    if not (match := _URL.fullmatch(url)):
        name = url.removeprefix("hf://")
        is_short = re.match(_NAME, name) and not name.startswith(("datasets/", "spaces/", "models/"))
        form = f"hf://datasets/{name}" if is_short else "hf://datasets/OWNER/NAME[@REVISION][/PATH]"
        raise UsageError("this URL names no dataset on the hub.", f"Write it as {form}.", file=url)
    return match[1], (match[2] or "").strip("/")


def repository_of(host: str) -> str:
    """`OWNER/NAME`"""
    return host.removeprefix("datasets/").partition("@")[0]


def revision_of(host: str) -> str:
    return unquote(host.partition("@")[2]) or "main"


def advice_for(absent: str) -> str:
    """A sentence for a path that looks like a dataset's name, and else nothing. The hub is not asked."""
    name = absent.partition("@")[0]
    if not re.fullmatch(_NAME, name, re.ASCII) or _FILE_SUFFIX.search(name):
        return ""
    return f"For the dataset on the Hugging Face hub, write hf://datasets/{absent}"
