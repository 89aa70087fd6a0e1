"""Reports, laid out for an 80-column terminal."""

import contextlib
import json

from msgspec.structs import replace
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from epistore.cli.printing.episode import show_episode
from epistore.cli.printing.facts import first_lines, show_facts
from epistore.cli.printing.gamepad import show_gamepad
from epistore.schemas.reports import (
    ChatReport,
    ConvertReport,
    ExportReport,
    FieldReport,
    Lengths,
    Report,
    VerifyReport,
)
from epistore.schemas.wording import byte_size, counted, listing, printable

_MOST_FIELDS = 40
_BAR = 36


def show_inspection(out: Console, report: Report) -> None:
    if report.episode:
        show_episode(out, report.episode)
        own = [finding for finding in report.findings if finding.episode == report.episode.index]
        show_facts(out, replace(report, findings=own, notes=[], left_out=[], skipped=[], ignored={}), [])
        return
    _headline(out, f"{report.path} ({report.format})", report, f"{byte_size(report.bytes)} in ")
    out.print()
    _fields(out, report, ranges=True)
    out.print()
    _histogram(out, report.lengths)
    out.print()
    if report.gamepad:
        show_gamepad(out, report.gamepad)
        out.print()
    show_facts(
        out,
        report,
        [*_chat(report.chat), _splits(report)]
        if report.chat
        else [*_contents(report), ("Statistics", ", ".join(report.stats))],
    )
    if not report.findings:
        out.print(Text("No findings.", "green"))


def show_conversion(out: Console, report: ConvertReport) -> None:
    if report.dry_run:
        _headline(out, f"Would write {report.path}", report, f"about {byte_size(report.bytes)} in ")
        out.print()
        _fields(out, report, ranges=False)
        out.print()
        show_facts(out, report, _contents(report))
        out.print("Nothing was written.")
        return
    if report.up_to_date:
        out.print(
            printable(f"{report.path} is up to date: its sources and recipe are unchanged."), soft_wrap=True
        )
        return
    _headline(out, f"Wrote {report.path} in {report.seconds:.1f} s", report, f"{byte_size(report.bytes)} in ")
    if report.resumed_tasks:
        out.print(f"Resumed: {report.resumed_tasks:,} of {counted(report.total_tasks, 'task')} were done.")
    names = [name + (f"[{_shape(f.shape)}]" if f.shape else "") for name, f in _own_fields(report).items()]
    show_facts(out, report, [("Fields", listing(names, 12)), *_contents(report)])
    out.print()
    for line in report.load.split("\n"):
        out.print(Text(printable(line), "cyan"), soft_wrap=True)


def show_export(out: Console, report: ExportReport) -> None:
    title = f"Wrote {report.path} ({report.format}) in {report.seconds:.1f} s"
    _headline(out, title, report, f"{byte_size(report.bytes)} in ")
    show_facts(out, report, [])


def show_verification(out: Console, report: VerifyReport) -> None:
    for line in first_lines([finding.message for finding in report.findings], 20):
        out.print(Text.assemble(("Error  ", "bold red"), printable(line)), soft_wrap=True)
    for name, error in report.image_errors.items():
        out.print(printable(f"{name} is JPEG: its worst frame is off by {error:.2f} of 255 on average."))
    if report.ok:
        size = f"{byte_size(report.bytes)} in {counted(report.files, 'chunk')}"
        out.print(
            Text.assemble((printable(f"{report.path} is sound"), "bold green"), f": {size}."), soft_wrap=True
        )
        out.print(f"Checked: {', '.join(report.checked)}.")
    else:
        how = "differs from its sources" if "sources" in report.checked else "is damaged"
        out.print(
            printable(f"{report.path} {how}. Make it again from its original sources."),
            style="bold",
            soft_wrap=True,
        )


def _headline(out: Console, title: str, report: Report | ExportReport, size: str) -> None:
    out.print(Text(printable(title), "bold"), soft_wrap=True)
    is_chat = any(field.role == "token" for field in getattr(report, "fields", {}).values())
    episode, step = ("conversation", "token") if is_chat else ("episode", "step")
    content = f"{counted(report.episodes, episode)}, {counted(report.steps, step)}"
    out.print(f"{content}, {size}{counted(report.files, 'file')}")


def _own_fields(report: Report) -> dict[str, FieldReport]:
    """Without the next observations that only shadow an observation."""
    fields = report.fields
    return {
        n: f
        for n, f in fields.items()
        if f.role != "next_observation" or n.removeprefix("next_") not in fields
    }


def _shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def _fields(out: Console, report: Report, ranges: bool) -> None:
    heads = ["dtype", "shape", *(["min", "max"] if ranges else ["stored as"]), "size"]
    columns = [Column(head, justify="left" if head in heads[:2] else "right", no_wrap=True) for head in heads]
    table = Table(Column("field", overflow="fold"), *columns, box=None, pad_edge=False, header_style="bold")
    fields = _own_fields(report)
    for name, field in list(fields.items())[:_MOST_FIELDS]:
        middle = (
            ["" if v is None else f"{v:.4g}" for v in (field.min, field.max)] if ranges else [field.encoding]
        )
        size = field.bytes if field.stored_bytes is None else field.stored_bytes
        table.add_row(
            printable(name), field.dtype, _shape(field.shape), *middle, byte_size(size) if size else ""
        )
    out.print(table)
    if len(fields) > _MOST_FIELDS:
        out.print(f"And {len(fields) - _MOST_FIELDS:,} more fields: see --json.")


def _histogram(out: Console, lengths: Lengths) -> None:
    if lengths.min == lengths.max:
        out.print(Text.assemble(("Episode lengths", "bold"), f"  all {lengths.min:,}"))
        return
    summary = (
        f"  min {lengths.min:,}, median {lengths.median:,.10g}, mean {lengths.mean:,.1f}, max {lengths.max:,}"
    )
    out.print(Text.assemble(("Episode lengths", "bold"), summary))
    most, block = max(b.episodes for b in lengths.histogram), "#" if out.options.ascii_only else "█"
    labels = [f"{b.first:,}" + (f"-{b.last:,}" if b.last > b.first else "") for b in lengths.histogram]
    for label, entry in zip(labels, lengths.histogram, strict=True):
        bar = block * -(-entry.episodes * _BAR // most)
        out.print(
            Text.assemble(
                f"  {label:>{max(map(len, labels))}} ", (bar, "cyan"), f"{' ' * bool(bar)}{entry.episodes:,}"
            )
        )


def _chat(chat: ChatReport) -> list[tuple[str, str]]:
    roles = [
        f"{role} {own['messages']:,} ({counted(own['tokens'], 'token')})" for role, own in chat.roles.items()
    ]
    return [
        ("Tokenizer", chat.tokenizer),
        (
            "Rows",
            f"{chat.items:,}, with {counted(chat.pairs, 'pair')} and {counted(chat.duplicates, 'duplicate')}",
        ),
        ("Tokens", ", ".join(f"{name} {length:,}" for name, length in chat.percentiles.items())),
        ("Over-long", f"{chat.over_long:,} over {chat.max_length:,} tokens" if chat.max_length else ""),
        ("Trained on", f"{chat.trained_share:.1%} of the tokens"),
        ("Messages", listing(roles)),
        ("Tasks", listing(f"{name} {count:,}" for name, count in chat.tasks.items()) if chat.tasks else ""),
    ]


def _splits(report: Report) -> tuple[str, str]:
    return "Splits", listing((f"{name} {count:,}" for name, count in report.splits.items()), 10)


def _contents(report: Report) -> list[tuple[str, str]]:
    following = [name for name in report.fields if name not in _own_fields(report)]
    finals = [
        name for name, field in report.fields.items() if field.final and f"next_{name}" not in report.fields
    ]
    windows = report.windows
    horizons = (
        windows and f"{windows.pred_horizon}, obs {windows.obs_horizon}, action {windows.action_horizon}"
    )
    tasks = [f'"{task[:100]}" ({count:,})' for task, count in report.tasks.items()]
    games = [f"{name} = {number}" for name, number in report.game_mapping.items()]
    endings = report.endings if set(report.endings) != {"unknown"} else {}
    return [
        ("Next obs", f"for {counted(len(following), 'observation')}" if following else ""),
        ("Final row", listing(finals) if finals else ""),
        ("Per episode", listing(report.episode_fields, 2) if report.episode_fields else ""),
        ("Obs keys", listing(report.obs_keys, 16) if report.obs_keys else ""),
        _splits(report),
        ("Windows", f"{windows.count:,} (horizons: pred {horizons})" if windows else ""),
        ("Endings", ", ".join(f"{name} {count:,}" for name, count in endings.items())),
        ("Tasks", listing(tasks, 3) if tasks else ""),
        ("Games", listing(games) if games and not report.gamepad else ""),
        ("Environment", _environment(report)),
    ]


def _environment(report: Report) -> str:
    for key in ("env_args", "env_info", "env_spec"):
        with contextlib.suppress(KeyError, TypeError, ValueError, RecursionError, StopIteration):
            about = json.loads(given) if isinstance(given := report.metadata[key], str) else given
            return next(str(about[name])[:100] for name in ("env_name", "env_id", "id") if name in about)
    return ""
