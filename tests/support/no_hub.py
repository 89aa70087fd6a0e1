"""Keeps the tests, and the processes that they start, from the real Hugging Face hub and the user's token."""

import contextlib
import os
import socket
import tempfile
from pathlib import Path


@contextlib.contextmanager
def cut_off():
    """Must run before huggingface_hub is imported. Only the `hub` fixture opens a way, to its own server."""
    with socket.socket() as unanswered, tempfile.TemporaryDirectory() as home:
        unanswered.bind(("127.0.0.1", 0))  # it never listens, so every connection is refused
        _set_variables(f"http://127.0.0.1:{unanswered.getsockname()[1]}", home)
        yield


def _set_variables(endpoint, home):
    usual_home = os.environ.get("HF_HOME") or Path(
        os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface"
    )
    usual_cache = os.environ.get("HF_HUB_CACHE") or Path(usual_home, "hub").expanduser()
    os.environ.setdefault("EPISTORE_TOKENIZER_CACHE", str(usual_cache))  # xdist's workers inherit it
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        del os.environ[name]
    os.environ.update(
        HF_ENDPOINT=endpoint,
        HF_HOME=home,
        HF_HUB_OFFLINE="1",
        HF_HUB_DISABLE_XET="1",
        HF_HUB_DISABLE_TELEMETRY="1",
    )
    for name in ("NO_PROXY", "no_proxy"):
        os.environ[name] = ",".join(filter(None, ["127.0.0.1", os.environ.get(name)]))
