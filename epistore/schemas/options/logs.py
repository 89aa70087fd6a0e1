"""The options of step logs, and of D4RL's flat arrays."""

import re
from typing import Any, Literal

from epistore.schemas.errors import UsageError
from epistore.schemas.options.base import Options, option

_USUAL_ROW = "obs:9,act:3,rew:1,done:1"
_SPELLINGS = {"terminals": "terminal", "done": "terminal", "timeouts": "timeout", "truncated": "timeout"}


def _ending_flags(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    words = {_SPELLINGS.get(word, word) for word in re.split(r"\s*,\s*", value.lower())}
    return "both" if words == {"terminal", "timeout"} else ",".join(sorted(words))


def row_widths(layout: str) -> dict[str, int]:
    """`--row-layout`, from each name to its number of columns."""
    parts = [re.fullmatch(r"\s*([^:]+?)\s*(?::\s*([1-9]\d{0,8}))?\s*", part) for part in layout.split(",")]
    widths = {part[1]: int(part[2] or 1) for part in parts if part}
    if len(widths) < len(parts):
        raise UsageError(
            f"--row-layout takes distinct NAME:WIDTH pairs, such as {_USUAL_ROW}, but is '{layout}'."
        )
    return widths


class CuttingOptions(Options):
    title = "Step logs and tables (pickle, JSON, npz, CSV, parquet, D4RL)"

    split_on: Literal["terminal", "timeout", "both", "none"] = option(
        "both", "End episodes on terminal, timeout, both or none.", "FLAG", parse=_ending_flags
    )
    join_files: bool = option(False, "Let an episode go on in the next file.")


class StepLogOptions(CuttingOptions):
    row_layout: str = option(_USUAL_ROW, "The names and widths of the parts of unnamed rows.", "NAME:N,...")
    items: Literal["steps", "episodes", "envs"] | None = option(
        None, "What the first axis holds, where unclear: steps, episodes or envs.", "KIND"
    )
    root: str | None = option(None, "The key that holds the steps, where several do.", "KEY")

    def __post_init__(self) -> None:
        row_widths(self.row_layout)
