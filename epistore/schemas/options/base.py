"""How an option is declared, and how a given value becomes the one that a recipe holds."""

from collections.abc import Callable, Iterable
from os import PathLike, fspath
from typing import Any, ClassVar, Literal, dataclass_transform, get_args, get_origin, get_type_hints

import msgspec

from epistore.schemas.edits import EditsFile
from epistore.schemas.errors import UsageError
from epistore.schemas.wording import counted, printable

Names = tuple[str, ...]  # may be given as comma-separated text
Rule = tuple[Callable[[Any], bool], str]  # a test, and the words that finish "must be"
_SEPARATORS = {"resize": "x", "stick_range": ":", "trigger_range": ":"}


class Option(msgspec.Struct, frozen=True):
    """One option. `option` documents the first fields; its group fills in `name` and `type`."""

    default: Any
    help: str
    metavar: str | None = None
    parse: Callable[[Any], Any] | None = None
    must: Rule | None = None
    repeatable: bool = False
    is_path: bool = False
    beside_recipe: bool = False  # in a recipe file, a relative path is looked for beside that file first
    is_document: bool = False  # a path stands for the JSON in that file, or for a store's manifest
    lists_sources: bool = False  # named tables, whose `files` are sources. It has no flag.
    takes_function: bool = False  # a function becomes a name here, and goes into `ScanContext.processors`
    has_flag: bool = True
    inherited: bool = False  # stores among the sources give the default, where they agree
    for_any_source: bool = False  # it acts after the scan, so also on stores and other formats
    spelling: str | None = None  # the flag, where that is not the name
    bare: str | None = None  # the value of the flag when none follows it
    title: str | None = None  # its heading in --help, where that is not its group's
    name: str = ""
    type: Any = Any

    def parsed(self, value: Any) -> Any:
        """What a user gave, in the shape of `type`."""
        if isinstance(value, PathLike):
            value = fspath(value)
        if hasattr(value, "tolist"):
            value = value.tolist()
        if self.parse is not None:
            value = self._own_parse(self.parse, value)
        if self.type == Names:
            items = [value] if isinstance(value, str) else value
            if isinstance(items, list | tuple) and all(isinstance(item, str) for item in items):
                return [part.strip() for item in items for part in item.split(",") if part.strip()]
        return value

    def checked(self, value: Any) -> Any:
        """`value` as a `type` that keeps the rule."""
        try:
            value = msgspec.convert(value, self.type)
        except msgspec.ValidationError as error:
            problem = str(error).partition(" - at `$")[0]
            raise UsageError(f"{flag(self.name)} cannot be {value!r}: {problem}.", self._choices()) from None
        if self.must is not None and value is not None:
            holds, rule = self.must
            if not holds(value):
                raise UsageError(f"{flag(self.name)} must be {rule}, but is {value}.")
        return value

    @property
    def description(self) -> str:
        """The help, with the default unless that is nothing or the help tells it."""
        if self.default is False or self.default in (None, "", (), {}) or "default" in self.help.lower():
            return self.help
        shown = "yes" if self.default is True else str(self.default).removesuffix(".0")
        return f"{self.help} Default: {shown}.".strip()

    def _own_parse(self, parse: Callable[[Any], Any], value: Any) -> Any:
        try:
            return parse(value)
        except UsageError:
            raise
        except (ValueError, TypeError) as error:
            raise UsageError(f"{flag(self.name)} cannot be {value!r}: {error}.") from None

    def _choices(self) -> str:
        for kind in (self.type, *get_args(self.type)):
            if get_origin(kind) is Literal:
                *others, last = map(str, get_args(kind))
                return f"Choose {', '.join(others)} or {last}." if others else f"Choose {last}."
        return ""


def option(
    default: Any,
    help: str,
    metavar: str | None = None,
    *,
    parse: Callable[[Any], Any] | None = None,
    must: Rule | None = None,
    repeatable: bool = False,
    is_path: bool = False,
    **traits: Any,
) -> Any:
    """Declares a field of an `Options` class.

    Args:
        default: The value when the option is not given.
        help: A sentence for `--help`.
        metavar: What `--help` shows after the flag, such as `N` or `FILE`.
        parse: Turns what the user gave, which may be a flag's text, into a value of the field's type.
        must: A test of the value, and the words that finish the error "must be", such as
            `(lambda rate: rate > 0, "above 0")`.
        repeatable: Whether the flag may be given several times, for a field that is a tuple of str.
        is_path: Whether the value names a file or folder. A store is out of date once that has changed.
        **traits: Other fields of `Option`, which the built-in options use.
    """
    return Option(default, help, metavar, parse, must, repeatable, is_path, **traits)


@dataclass_transform(eq_default=False, frozen_default=True, kw_only_default=True)
class Options:
    """A group of options. A subclass declares its fields with `option`, and an instance holds their values.

    The field `sample_rate` is the flag `--sample-rate`, the key `sample-rate` of a recipe file and the
    keyword `sample_rate=`. Its type must be one that JSON can hold, since the store's manifest keeps the
    value. A rule that spans several options goes into `__post_init__`, and raises `UsageError`.

    Example:
        class LoggerOptions(Options):
            title = "Logger files"
            sample_rate: float = option(50.0, "Rows a second.", "HZ")

    Attributes:
        title: The heading over the flags in `--help`.
    """

    title: ClassVar[str] = "Other formats"

    def __init__(self, **values: Any) -> None:  # a dataclass for each group would slow --help by a tenth
        """Holds the values as they are given.

        Args:
            **values: Options of this group, by name. The others get their defaults.
        """
        defaults = {name: own.default for name, own in declared(type(self)).items()}
        vars(self).update(defaults | values)
        self.__post_init__()

    def __post_init__(self) -> None:
        """Checks the rules that span several options."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"options are frozen, so {name} cannot be set")


def declared(group: type[Options]) -> dict[str, Option]:
    """A group's options by name. A field with a plain default is an option with no help."""
    options = {}
    for name, kind in get_type_hints(group).items():
        if get_origin(kind) is not ClassVar:
            value = getattr(group, name)
            own = value if isinstance(value, Option) else Option(value, "")
            options[name] = msgspec.structs.replace(own, name=name, type=kind)
    return options


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_typed(name: str, value: Any, unset: str = "not set") -> str:
    """An option's value as it is written after the flag."""
    if value is None or value in ((), [], {}):
        return unset
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, EditsFile):
        return f"{value.path} with {counted(len(value.rows), 'row')}"
    if isinstance(value, list | tuple):
        return _SEPARATORS.get(name, ",").join(map(str, value))
    if isinstance(value, dict):
        return msgspec.json.encode(value).decode()
    return printable(str(value)) or "empty"


def as_texts(value: Any) -> Any:
    """Numbers, ranges and names, as a list of texts. A single text stays as it is."""
    if isinstance(value, str):
        return value
    items = value if isinstance(value, Iterable) else [value]
    return [str(item) for item in items]


def check_distinct(name: str, keys: Names) -> None:
    if len(set(keys)) < len(keys):
        raise UsageError(f"{flag(name)} names a field twice: {','.join(keys)}.")
