"""The page as one document, with its style and scripts inside it."""

import base64
import functools
import hashlib
from importlib.resources import files
from typing import Any

import msgspec

_SCRIPTS = (
    "dom", "data", "marks", "query", "table", "plots", "camera", "gamepad", "conversation", "player",
    "episode", "report", "keys", "main",
)  # fmt: skip


@functools.cache
def served_page() -> str:
    """The page of `view`, which asks its own server for the data. It has one inline script and style."""
    return _page("connect-src 'self'", "")


def page_with(content: dict[str, Any]) -> str:
    """The page of `--html`, which holds its data and may load nothing."""
    data = msgspec.json.encode(content).decode().replace("<", "\\u003c")
    return _page("connect-src 'none'", f'<script type="application/json" id="data">{data}</script>')


def _page(policy: str, data: str) -> str:
    folder = files(__package__)
    style = (folder / "page.css").read_text("utf-8")
    script = "\n".join((folder / "scripts" / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    policy = f"{policy}; style-src {_digest(style)}; script-src {_digest(script)}"
    template = (folder / "page.html").read_text("utf-8")
    return template.format(policy=policy, style=style, script=script, data=data)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
