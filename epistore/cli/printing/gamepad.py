"""A gamepad log's games, buttons and sticks."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from epistore.schemas.reports import (
    GamepadReport,
)
from epistore.schemas.wording import printable

_MOST_GAMES = 15


def show_gamepad(out: Console, gamepad: GamepadReport) -> None:
    columns = [Column(head, justify="right", no_wrap=True) for head in ("id", "episodes", "steps", "hours")]
    table = Table(Column("game", overflow="fold"), *columns, box=None, pad_edge=False, header_style="bold")
    for name, game in list(gamepad.games.items())[:_MOST_GAMES]:
        hours = (
            "needs --fps"
            if game.hours is None
            else f"{game.hours:,.2f}"
            if game.hours >= 1
            else f"{game.hours:.3g}"
        )
        table.add_row(printable(name), str(game.id), f"{game.episodes:,}", f"{game.steps:,}", hours)
    out.print(table)
    if len(gamepad.games) > _MOST_GAMES:
        out.print(f"And {len(gamepad.games) - _MOST_GAMES:,} more games: see --json.")
    out.print()
    out.print(Text.assemble(("Buttons down", "bold"), f"  idle in {gamepad.idle_share:.1%} of the steps"))
    shares = [
        f"{printable(name):14} {share:6.1%}" if share else f"{printable(name):14}  never"
        for name, share in gamepad.buttons.items()
    ]
    for start in range(0, len(shares), 3):
        out.print("  " + "    ".join(shares[start : start + 3]))
    ranges = [
        f"{axis.removeprefix('j_'):7} {low:+.2f} to {high:+.2f}"
        for axis, (low, high) in gamepad.sticks.items()
    ]
    out.print(Text("Sticks", "bold"))
    out.print(f"  {'    '.join(ranges[:2])}\n  {'    '.join(ranges[2:])}")
