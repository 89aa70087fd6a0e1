"""The report of each command, from top to bottom."""

from rich.console import Console
from rich.text import Text

from epistore.cli.printing import contents
from epistore.cli.printing.differences import show_differences
from epistore.cli.printing.episode import show_episode
from epistore.cli.printing.facts import (
    episode_facts,
    first_lines,
    hint_facts,
    remarks,
    rule_facts,
    show_facts,
)
from epistore.cli.printing.gamepad import show_gamepad
from epistore.cli.printing.topics import show_topics
from epistore.schemas.differences import DiffReport
from epistore.schemas.reports import AppendReport, ConvertReport, ExportReport, Report, VerifyReport
from epistore.schemas.wording import byte_size, counted, listing, printable


def show_report(out: Console, report: Report | ExportReport | VerifyReport | DiffReport) -> None:
    if isinstance(report, DiffReport):
        show_differences(out, report)
    elif isinstance(report, VerifyReport):
        _show_verification(out, report)
    elif isinstance(report, ExportReport):
        _headline(out, f"Wrote {report.path} ({report.format}) in {report.seconds:.1f} s", report)
        renames = [f"{old} as {new}" for old, new in report.renamed.items()]
        show_facts(out, [("Renamed", listing(renames, 20, empty="")), *remarks(report)])
    elif isinstance(report, AppendReport):
        _show_append(out, report)
    elif isinstance(report, ConvertReport):
        _show_conversion(out, report)
    elif report.episode:
        show_episode(out, report.episode, report.nouns)
        show_facts(out, [*episode_facts(report.episode.findings), *rule_facts(report)])
    else:
        _show_inspection(out, report)


def _show_inspection(out: Console, report: Report) -> None:
    _headline(out, f"{report.path} ({report.format})", report)
    out.print()
    if report.format == "bag":
        show_topics(out, report)
        out.print()
    contents.show_fields(out, report, with_ranges=True)
    out.print()
    contents.show_lengths(out, report.lengths)
    out.print()
    if report.gamepad:
        show_gamepad(out, report.gamepad)
        out.print()
    if report.chat:
        facts = contents.chat_facts(report, report.chat)
    else:
        facts = [("Returns", contents.returns_text(report.returns)), *contents.content_facts(report)]
        facts.append(("Statistics", ", ".join(report.stats)))
    show_facts(out, [*facts, *remarks(report), *hint_facts(report.hints), *rule_facts(report)])
    if not report.findings and not report.failed:
        out.print(Text("No findings, apart from hints." if report.hints else "No findings.", "green"))


def _show_conversion(out: Console, report: ConvertReport) -> None:
    if report.up_to_date:
        _line(out, f"{report.path} is up to date: its sources and recipe are unchanged.")
        return
    facts = contents.content_facts(report) + remarks(report)
    reasons = " ".join(report.reasons) if report.outcome == "rebuilt" else ""
    if report.dry_run:
        _headline(out, f"Would write {report.path}", report, is_estimate=True)
        show_facts(out, [("Would rebuild", reasons)])
        out.print()
        contents.show_fields(out, report, with_ranges=False)
        out.print()
        show_facts(out, facts)
        out.print("Nothing was written.")
        return
    _headline(out, f"Wrote {report.path} in {report.seconds:.1f} s", report)
    _show_resumption(out, report)
    names = [
        f"{name}[{contents.shape_text(field)}]" if field.shape else name
        for name, field in contents.own_fields(report).items()
    ]
    show_facts(out, [("Rebuilt", reasons), ("Fields", listing(names, 12)), *facts])
    out.print()
    for line in report.load.split("\n"):
        _line(out, line, "cyan")


def _show_append(out: Console, report: AppendReport) -> None:
    passed_over = ("Had already", listing(report.already_there, 3, empty=""))
    if report.up_to_date:
        _line(out, f"{report.path} is up to date: the sources have nothing to add.")
        show_facts(out, [passed_over, *remarks(report)])
        return
    episodes = report.nouns.amount(report.added_episodes, report.added_items)
    steps = counted(report.added_steps, report.nouns.step)
    _headline(out, f"Added {episodes} ({steps}) to {report.path} in {report.seconds:.1f} s", report)
    _show_resumption(out, report)
    reused = ("Reused", byte_size(report.reused_bytes) if report.reused_bytes else "")
    show_facts(out, [passed_over, reused, *contents.content_facts(report), *remarks(report)])


def _show_resumption(out: Console, report: ConvertReport) -> None:
    if report.resumed_tasks:
        out.print(f"Resumed: {report.resumed_tasks:,} of {counted(report.total_tasks, 'task')} were done.")


def _show_verification(out: Console, report: VerifyReport) -> None:
    for line in first_lines([finding.message for finding in report.findings], 20):
        out.print(Text.assemble(("Error  ", "bold red"), printable(line)), soft_wrap=True)
    for name, error in report.image_errors.items():
        out.print(printable(f"{name} is lossy: its worst frame is off by {error:.2f} of 255 on average."))
    if report.ok:
        verdict = Text(printable(f"{report.path} is sound"), "bold green")
        size = f"{byte_size(report.bytes)} in {counted(report.files, 'chunk')}"
        out.print(Text.assemble(verdict, f": {size}."), soft_wrap=True)
        out.print(f"Checked: {', '.join(report.checked)}.")
    else:
        how = "differs from its sources" if "sources" in report.checked else "is damaged"
        _line(out, f"{report.path} {how}. Make it again from its original sources.", "bold")


def _headline(out: Console, title: str, report: Report | ExportReport, is_estimate: bool = False) -> None:
    nouns = report.nouns
    size = f"about {byte_size(report.bytes)}" if is_estimate else byte_size(report.bytes)
    content = f"{nouns.amount(report.episodes, report.items)}, {counted(report.steps, nouns.step)}"
    _line(out, title, "bold")
    out.print(f"{content}, {size} in {counted(report.files, 'file')}")


def _line(out: Console, text: str, style: str = "") -> None:
    """It is not wrapped, so that a path or code in it can be copied."""
    out.print(Text(printable(text), style), soft_wrap=True)
