"""Which control a column stands for."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from epistore.prep.actions.gamepad import AXES, BUTTONS
from epistore.schemas.errors import DataError

STICKS = ("j_left", "j_right")
GAME, EPISODE = "game_label", "episode"

_ALIASES = {
    "SOUTH": "a cross",
    "EAST": "b circle",
    "WEST": "x square",
    "NORTH": "y triangle",
    "BACK": "select view share create",
    "START": "menu options",
    "GUIDE": "home ps xbox mode",
    GAME: "game gamename gametitle",
    EPISODE: "episodeid episodeindex episodeidx ep",
    **{f"DPAD_{way}": f"{way} D{way} {way}DPAD".lower() for way in ("UP", "DOWN", "LEFT", "RIGHT")},
}
_SIDED = {
    "{SIDE}_SHOULDER": "{s}b {s}1 t{s} {side}bumper {s}bumper {s}shoulder shoulder{side} bumper{side}",
    "{SIDE}_TRIGGER": "{s}t {s}2 t{s}2 {s}trigger trigger{side} trigger{s}",
    "{SIDE}_THUMB": "{s}3 {s}s {s}sb thumb{s} {s}thumb thumb{side} {side}stickclick {side}stickpress",
}
_STICK = (
    "j{side} {side}stick {s}stick stick{side} stick{s} "
    "{side}joystick joystick{side} {side}analog {side}thumbstick"
)
_AXIS_ONLY = "{s} {side} {s}s thumb{s} {side}thumb axis{s} axis{side} {side}axis"
# Words that also name other things: one or two of these do not make a table a gamepad log.
_COMMON = "a b x y start back left right up down home view menu mode share create options select"
# Keys of a keyboard that no gamepad has, and those that have a gamepad button's name.
_KEYBOARD_ONLY = {*"defghijkmnopqstuvw", "space", "shift", "ctrl", "alt", "enter", "tab", "esc", "escape"}
_KEY_OR_BUTTON = {*"abxy", "up", "down", "left", "right", "home", "menu"}
_PLAYSTATION = {"circle", "square", "triangle"}  # beside these, x is the cross


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _table() -> dict[str, str]:
    table = {_key(name): name for name in (*BUTTONS, *AXES, GAME, EPISODE)}
    table |= {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
    for side in ("left", "right"):
        words = {"side": side, "s": side[0], "SIDE": side.upper()}
        for name, aliases in _SIDED.items():
            table |= dict.fromkeys(aliases.format(**words).split(), name.format(**words))
        whole = _STICK.format(**words).split()
        if side == "left":
            whole += ["stick", "joystick"]
        table |= dict.fromkeys(whole, f"j_{side}")
        for axis, number in (("x", "0"), ("y", "1")):
            table |= {stem + axis: f"j_{side}_{axis}" for stem in whole + _AXIS_ONLY.format(**words).split()}
            table |= {stem + number: f"j_{side}_{axis}" for stem in whole if side in stem}
    return table


_TABLE = _table()


def control_of(name: str) -> str | None:
    key = _key(name)
    bare = re.sub(r"^(xinput|gamepad|controller|buttons?|btn)+|(button|btn|pressed)$", "", key)
    return _TABLE.get(key) or _TABLE.get(bare)


def button_names(given: Sequence[str]) -> tuple[str, ...]:
    """`--buttons`, with a gamepad's under their usual names. A keyboard's keys keep their own."""
    keys = set(map(_key, given))
    buttons = []
    for name in given:
        is_key = _key(name) in _KEY_OR_BUTTON and not keys.isdisjoint(_KEYBOARD_ONLY)
        control = _control_among(name, keys)
        buttons.append(control if control in BUTTONS and not is_key else name)
    return tuple(buttons) or BUTTONS


def _control_among(name: str, keys: set[str]) -> str | None:
    """What a name stands for, given the names beside it."""
    return "SOUTH" if _key(name) == "x" and keys >= _PLAYSTATION else control_of(name)


@lru_cache(64)
def assign(
    columns: tuple[str, ...], buttons: tuple[str, ...], chosen: tuple[tuple[str, str], ...]
) -> Mapping[str, str]:
    """For each control that the table has, its column. `chosen` is `--map`."""
    own, given = {_key(name): name for name in buttons}, {source.lower(): field for source, field in chosen}
    keys = set(map(_key, columns))
    has_wasd = buttons == BUTTONS and keys >= set("wasd")
    found: dict[str, str] = {}
    for column in sorted(columns, key=lambda column: column.lower() not in given):
        name = given.get(column.lower(), column)
        if has_wasd and _key(name) == "a" and column.lower() not in given:
            continue
        control = own.get(_key(name)) or _control_among(name, keys)
        if control is None or (control in BUTTONS and control not in buttons):
            continue
        if (other := found.setdefault(control, column)) == column:
            continue
        if other.lower() in given and column.lower() not in given:
            continue
        if control not in (GAME, EPISODE):
            raise DataError(
                f"the columns '{other}' and '{column}' both stand for {control}.",
                f"Say which is meant with --map '{column}={control}'. The other is then kept as a field.",
            )
        found[control] = column if _key(column) == _key(control) else other
    return found


def _control_keys(found: Mapping[str, str]) -> set[str]:
    return {_key(column) for control, column in found.items() if control not in (GAME, EPISODE)}


def has_own_word(found: Mapping[str, str]) -> bool:
    """Whether a control's column has a name that other things seldom have."""
    return bool(_control_keys(found) - set(_COMMON.split()))


def is_convincing(found: Mapping[str, str]) -> bool:
    keys = _control_keys(found)
    return has_own_word(found) or len(keys) > 3 or {"a", "b"} <= keys
