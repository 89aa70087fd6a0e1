"""One episode in the terminal: a line of bars for each dimension, or its messages."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from epistore.schemas.reports import Curve, EpisodeReport
from epistore.schemas.wording import counted, printable


def show_episode(out: Console, episode: EpisodeReport) -> None:
    out.print(Text(printable(f"Episode {episode.index} ({episode.name})"), "bold"))
    about = [counted(episode.steps, "token" if episode.messages else "step"), *episode.splits, episode.task]
    out.print(printable(", ".join(filter(None, about + [episode.ending] * (episode.ending != "unknown")))))
    for message in episode.messages:
        head = f"{message['role']}, {counted(message['tokens'], 'token')}{', trained' * message['trained']}"
        out.print(Text(f"\n{printable(head)}", "bold"))
        for line in message["content"].removesuffix("\n").split("\n"):
            mark, style = ("+ ", "green") if message["trained"] else ("  ", "dim")
            out.print(Text(mark + printable(line), style), soft_wrap=True)
    if not episode.curves:
        return
    numbers = [Column(head, justify="right", no_wrap=True) for head in ("min", "max")]
    steps = Column(
        f"steps 0 to {episode.steps - 1:,}", no_wrap=True, style="cyan", min_width=len(episode.curves[0].lows)
    )
    table = Table(Column(overflow="fold"), steps, *numbers, box=None, pad_edge=False, header_style="bold")
    field = None
    for curve in episode.curves:
        if curve.field != field and curve.label:
            table.add_row(Text(printable(curve.field), "bold"))
        name = Text(f"  {printable(curve.label)}") if curve.label else Text(printable(curve.field), "bold")
        field = curve.field
        table.add_row(name, *_plot(curve, "_.-=+*#@" if out.options.ascii_only else "▁▂▃▄▅▆▇█"))
    out.print(table)
    if len(episode.curves) < episode.dimensions:
        out.print(f"{len(episode.curves):,} of {episode.dimensions:,} dimensions are shown.")


def _plot(curve: Curve, bars: str) -> tuple[str, str, str]:
    """A bar shows the more extreme of its steps, and `!` one that is not finite."""
    known = sorted(value for value in (*curve.lows, *curve.highs) if value is not None) or [0.0]
    least, middle, most, line = known[0], known[len(known) // 2], known[-1], ""
    for low, high in zip(curve.lows, curve.highs, strict=True):
        if low is None or high is None:
            line += "!"
        else:
            value = high if high - middle > middle - low else low
            line += bars[round((value / 2 - least / 2) / ((most / 2 - least / 2) or 1) * (len(bars) - 1))]
    return line, f"{least:.3g}", f"{most:.3g}"
