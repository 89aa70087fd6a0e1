"""Step logs as pickles or `torch.save` files. None of a pickle's code is run."""

from pathlib import Path

from epistore.converters.assembly.logs.source import scan_value, without_collection
from epistore.converters.containers import compression
from epistore.converters.containers.pickles.loading import load, warn_of_unread
from epistore.schemas.source import ScanContext, Source


def detect(path: Path) -> bool:
    start = compression.head(path)
    if start.startswith(compression.ZIP):
        return b"data.pkl" in start[:512]
    by_protocol = len(start) > 1 and start[0] == 0x80 and 2 <= start[1] <= 5
    return by_protocol or start.startswith((b"(lp", b"(dp", b"]q", b"}q", b"ccopy_reg\n", b"ccollections\n"))


def scan(path: Path, context: ScanContext) -> Source:
    unread: set[str] = set()
    with without_collection():
        value, size = load(compression.read_all(path), unread)
        source = scan_value(value, path, "pickle", size, context)
    warn_of_unread(unread, path, source.account)
    return source
