"""One episode in the terminal: a line of bars for each dimension, or its messages."""

from typing import Any

from rich.console import Console
from rich.table import Column
from rich.text import Text

from epistore.cli.printing.tables import numbers, table
from epistore.schemas.reports import Curve, EpisodeReport, Nouns
from epistore.schemas.wording import counted, printable


def show_episode(out: Console, episode: EpisodeReport, nouns: Nouns) -> None:
    out.print(Text(printable(f"Episode {episode.index} ({episode.name})"), "bold"))
    about = [counted(episode.steps, nouns.step), *episode.splits]
    if episode.task:
        about.append(episode.task)
    if episode.ending != "unknown":
        about.append(episode.ending)
    out.print(printable(", ".join(about)))
    for message in episode.messages:
        _show_message(out, message)
    if episode.curves:
        _show_curves(out, episode)


def _show_message(out: Console, message: dict[str, Any]) -> None:
    head = f"{message['role']}, {counted(message['tokens'], 'token')}"
    if message["trained"]:
        head += ", trained"
    out.print(Text(f"\n{printable(head)}", "bold"))
    mark, style = ("+ ", "green") if message["trained"] else ("  ", "dim")
    for line in message["content"].removesuffix("\n").split("\n"):
        out.print(Text(mark + printable(line), style), soft_wrap=True)


def _show_curves(out: Console, episode: EpisodeReport) -> None:
    bars = "_.-=+*#@" if out.options.ascii_only else "▁▂▃▄▅▆▇█"
    points = len(episode.curves[0].lows)
    steps = Column(f"steps 0 to {episode.steps - 1:,}", no_wrap=True, style="cyan", min_width=points)
    rows = table("", steps, *numbers("min", "max"))
    previous = None
    for curve in episode.curves:
        name = Text(printable(curve.field), "bold")
        if curve.label:  # one of several dimensions, which stand under the field's name
            if curve.field != previous:
                rows.add_row(name)
            name = Text(f"  {printable(curve.label)}")
        rows.add_row(name, *_plot(curve, bars))
        previous = curve.field
    out.print(rows)
    if len(episode.curves) < episode.dimensions:
        out.print(f"{len(episode.curves):,} of {episode.dimensions:,} dimensions are shown.")


def _plot(curve: Curve, bars: str) -> tuple[str, str, str]:
    """The bars, the least value and the most. A bar shows its most extreme step, and `!` one not finite."""
    known = sorted(value for value in (*curve.lows, *curve.highs) if value is not None) or [0.0]
    least, middle, most = known[0], known[len(known) // 2], known[-1]
    half_range = (most / 2 - least / 2) or 1  # halves, since the whole range may overflow
    line = ""
    for low, high in zip(curve.lows, curve.highs, strict=True):
        if low is None or high is None:
            line += "!"
        else:
            value = high if high - middle > middle - low else low
            height = (value / 2 - least / 2) / half_range
            line += bars[round(height * (len(bars) - 1))]
    return line, f"{least:.3g}", f"{most:.3g}"
