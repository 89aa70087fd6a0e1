"""A gamepad log's games, buttons and sticks."""

from rich.console import Console
from rich.text import Text

from epistore.cli.printing.tables import numbers, table
from epistore.schemas.reports import GamepadReport
from epistore.schemas.wording import printable

_MOST_GAMES = 15


def show_gamepad(out: Console, gamepad: GamepadReport) -> None:
    rows = table("game", *numbers("id", "episodes", "steps", "hours"))
    for name, game in list(gamepad.games.items())[:_MOST_GAMES]:
        rows.add_row(
            printable(name), str(game.id), f"{game.episodes:,}", f"{game.steps:,}", _hours(game.hours)
        )
    out.print(rows)
    if len(gamepad.games) > _MOST_GAMES:
        out.print(f"And {len(gamepad.games) - _MOST_GAMES:,} more games: see --json.")
    out.print()
    out.print(Text.assemble(("Buttons down", "bold"), f"  idle in {gamepad.idle_share:.1%} of the steps"))
    shares = [f"{printable(name):14} {_share(share):>6}" for name, share in gamepad.buttons.items()]
    _show_in_rows(out, shares, 3)
    out.print(Text("Sticks", "bold"))
    sticks = gamepad.sticks.items()
    ranges = [f"{axis.removeprefix('j_'):7} {low:+.2f} to {high:+.2f}" for axis, (low, high) in sticks]
    _show_in_rows(out, ranges, 2)


def _hours(hours: float | None) -> str:
    if hours is None:
        return "needs --fps"
    return f"{hours:,.2f}" if hours >= 1 else f"{hours:.3g}"


def _share(share: float) -> str:
    return f"{share:.1%}" if share else "never"


def _show_in_rows(out: Console, cells: list[str], per_row: int) -> None:
    for start in range(0, len(cells), per_row):
        out.print("  " + "    ".join(cells[start : start + per_row]))
