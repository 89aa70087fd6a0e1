"""Writing a source in another project's format. Each has `write(source, path, job)` and `is_own(path)`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Field, next_name, without_returns
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source
from epistore.schemas.stats import Stats

TARGETS = {
    "diffusion-policy": "diffusion_policy",
    "robomimic": "robomimic",
    "lerobot": "lerobot.writer",
    "minari": "rl.minari",
    "d4rl": "rl.d4rl",
    "hf": "hf.writer",
}
_BLOCK_BYTES = 8 << 20
Read = Callable[[Sequence[str], int, int], Mapping[str, Array]]  # as `Source.read`


@dataclass
class ExportContext:
    """What a writer gets, and where it tells what the format could not hold."""

    metadata: Mapping[str, Any]
    progress: Progress
    fit: Callable[[Read, list[Field]], Stats]
    fps: float | None
    state_keys: tuple[str, ...]
    max_length: int | None
    notes: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    episodes_left_out: int = 0
    steps_left_out: int = 0

    def rename(self, fields: list[Field], name_of: Callable[[Field], str]) -> dict[str, Field]:
        """Fields by their name in the export. Those whose name changes are reported."""
        named = distinct(fields, name_of)
        self.renamed |= {own.name: name for name, own in named.items() if name != own.name}
        return named

    def start(self, source: Source, fields: list[Field]) -> None:
        self.progress.start("Exporting", source.episodes.steps * sum(f.row_bytes for f in fields), "bytes")

    def leave_out_finals(self, source: Source) -> None:
        """Those that stand for a next observation are named with it."""
        self.left_out += [
            f"final/{name}" for name in source.episodes.finals if next_name(name) not in source.fields
        ]

    def blocks(
        self, source: Source, field: Field, start: int, stop: int, step: int = 0
    ) -> Iterator[tuple[int, Array]]:
        """Rows `start:stop`, a few at a time, each block with its first row counted from `start`."""
        step = step or max(1, _BLOCK_BYTES // max(1, field.row_bytes))
        for first in range(start, stop, step):
            rows = source.read([field.name], first, min(first + step, stop))[field.name]
            yield first - start, rows
            self.progress.advance(len(rows) * field.row_bytes)


def distinct(fields: list[Field], name_of: Callable[[Field], str]) -> dict[str, Field]:
    """Fields by their name in the export."""
    named: dict[str, Field] = {}
    for own in fields:
        if (other := named.setdefault(name_of(own), own)) is not own:
            raise UsageError(
                f"'{other.name}' and '{own.name}' would both become '{name_of(own)}'.",
                "Leave one out with --drop.",
            )
    return named


def flat_name(name: str, joint: str) -> str:
    """A name as one level of a path, which it cannot leave."""
    safe = "".join(c if c.isalnum() or c in "-_. " else "_" for c in name.replace("/", joint))
    return f"_{safe}" if safe.startswith(".") or not safe else safe


def safe_path(name: str) -> str:
    """A name as a path inside a file, with the levels that it has."""
    return "/".join(flat_name(level, "_") for level in name.split("/"))


def recorded_fields(source: Source) -> list[Field]:
    """All but the returns-to-go, which follow from the rewards."""
    return list(without_returns(source.fields).values())
