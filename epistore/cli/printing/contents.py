"""What a report says that the data holds: its fields, its lengths and the facts about them."""

import json
import math
from collections.abc import Mapping

from rich.console import Console
from rich.table import Column
from rich.text import Text

from epistore.cli.printing.facts import Fact
from epistore.cli.printing.tables import numbers, table
from epistore.schemas.reports import ChatReport, FieldReport, Lengths, Report
from epistore.schemas.wording import byte_size, counted, listing, printable

_MOST_FIELDS = 40
_LONGEST_BAR = 36


def own_fields(report: Report) -> dict[str, FieldReport]:
    """Without the next observations that only shadow an observation."""
    return {
        name: field
        for name, field in report.fields.items()
        if field.role != "next_observation" or name.removeprefix("next_") not in report.fields
    }


def shape_text(field: FieldReport) -> str:
    return "x".join(map(str, field.shape)) or "scalar"


def show_fields(out: Console, report: Report, with_ranges: bool) -> None:
    """A table with each field's range, or else its encoding."""
    heads = ["min", "max"] if with_ranges else ["stored as"]
    texts = [Column("dtype", no_wrap=True), Column("shape", no_wrap=True)]
    rows = table("field", *texts, *numbers(*heads, "size"))
    fields = own_fields(report)
    for name, field in list(fields.items())[:_MOST_FIELDS]:
        details = [_bound(field.min), _bound(field.max)] if with_ranges else [field.encoding]
        size = field.bytes if field.stored_bytes is None else field.stored_bytes
        rows.add_row(
            printable(name), field.dtype, shape_text(field), *details, byte_size(size) if size else ""
        )
    out.print(rows)
    if len(fields) > _MOST_FIELDS:
        out.print(f"And {counted(len(fields) - _MOST_FIELDS, 'more field')}: see --json.")


def _bound(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"


def show_lengths(out: Console, lengths: Lengths) -> None:
    title = ("Episode lengths", "bold")
    if lengths.min == lengths.max:
        out.print(Text.assemble(title, f"  all {lengths.min:,}"))
        return
    middle = f"median {lengths.median:,.10g}, mean {lengths.mean:,.1f}"
    out.print(Text.assemble(title, f"  min {lengths.min:,}, {middle}, max {lengths.max:,}"))
    block = "#" if out.options.ascii_only else "█"
    most = max(entry.episodes for entry in lengths.histogram)
    labels = [f"{b.first:,}-{b.last:,}" if b.last > b.first else f"{b.first:,}" for b in lengths.histogram]
    width = max(map(len, labels))
    for label, entry in zip(labels, lengths.histogram, strict=True):
        bar = block * math.ceil(entry.episodes * _LONGEST_BAR / most)
        count = f" {entry.episodes:,}" if bar else "0"
        out.print(Text.assemble(f"  {label:>{width}} ", (bar, "cyan"), count))


def returns_text(percentiles: Mapping[str, float]) -> str:
    if not any(percentiles.values()):  # a note tells when all are 0
        return ""
    if percentiles["p0"] == percentiles["p100"]:
        return f"all {percentiles['p0']:.5g}"
    words = {"p0": "min", "p50": "median", "p100": "max"}
    return ", ".join(f"{words.get(name, name)} {value:.5g}" for name, value in percentiles.items())


def chat_facts(report: Report, chat: ChatReport) -> list[Fact]:
    roles = [
        f"{role} {own['messages']:,} ({counted(own['tokens'], 'token')})" for role, own in chat.roles.items()
    ]
    among_rows = f"{counted(chat.pairs, 'pair')} and {counted(chat.duplicates, 'duplicate')}"
    return [
        ("Tokenizer", chat.tokenizer),
        ("Rows", f"{chat.items:,}, with {among_rows}"),
        ("Tokens", ", ".join(counts(chat.percentiles))),
        ("Over-long", f"{chat.over_long:,} over {chat.max_length:,} tokens" if chat.max_length else ""),
        ("Trained on", f"{chat.trained_share:.1%} of the tokens"),
        ("Messages", listing(roles)),
        ("Tasks", listing(counts(chat.tasks), empty="")),
        ("Splits", listing(counts(report.splits), 10)),
    ]


def content_facts(report: Report) -> list[Fact]:
    fields = report.fields
    shadows = len(fields) - len(own_fields(report))
    finals = [name for name, field in fields.items() if field.final and f"next_{name}" not in fields]
    endings = report.endings if set(report.endings) != {"unknown"} else {}
    tasks = [f'"{task[:100]}" ({count:,})' for task, count in report.tasks.items()]
    games = [f"{name} = {number}" for name, number in report.game_mapping.items()]
    return [
        ("Next obs", f"for {counted(shadows, 'observation')}" if shadows else ""),
        ("Final row", listing(finals, empty="")),
        ("Per episode", listing(report.episode_fields, 2, empty="")),
        ("Obs keys", listing(report.obs_keys, 16, empty="")),
        ("Splits", listing(counts(report.splits), 10)),
        ("Windows", _windows(report)),
        ("Endings", ", ".join(counts(endings))),
        ("Tasks", listing(tasks, 3, empty="")),
        ("Games", "" if report.gamepad else listing(games, empty="")),
        ("Environment", _environment(report)),
    ]


def counts(by_name: Mapping[str, int]) -> list[str]:
    return [f"{name} {count:,}" for name, count in by_name.items()]


def _windows(report: Report) -> str:
    windows = report.windows
    if windows is None:
        return ""
    horizons = f"pred {windows.pred_horizon}, obs {windows.obs_horizon}, action {windows.action_horizon}"
    return f"{windows.count:,} (horizons: {horizons})"


def _environment(report: Report) -> str:
    """The name that robomimic, ManiSkill or Minari recorded, in a mapping or in the JSON text of one."""
    for key in ("env_args", "env_info", "env_spec"):
        about = report.metadata.get(key)
        if isinstance(about, str):
            try:
                about = json.loads(about)
            except (ValueError, RecursionError):
                continue
        for name in ("env_name", "env_id", "id"):
            if isinstance(about, dict) and name in about:
                return str(about[name])[:100]
    return ""
