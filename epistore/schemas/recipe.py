"""The recipe: every option that decides what a store holds, as one flat struct."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.options.bags import TopicOptions
from epistore.schemas.options.base import Option, Options, declared
from epistore.schemas.options.base import flag as flag
from epistore.schemas.options.chat import ChatOptions
from epistore.schemas.options.chat import TaskRecipe as TaskRecipe  # where pickled recipes look for it
from epistore.schemas.options.diffusion_policy import ReplayBufferOptions
from epistore.schemas.options.edits import EditOptions
from epistore.schemas.options.gamepad import GamepadOptions
from epistore.schemas.options.general import (
    CameraOptions,
    SelectionOptions,
    StoreOptions,
    TrainingOptions,
    WindowOptions,
    field_mapping,
)
from epistore.schemas.options.logs import StepLogOptions, row_widths
from epistore.schemas.options.timed import TimedOptions
from epistore.schemas.windows import WindowSpec

Group = TypeVar("Group", bound=Options)
_ALWAYS_KEPT = ("action", "reward", "done")


class _BuiltIn(
    SelectionOptions,
    EditOptions,
    CameraOptions,
    ReplayBufferOptions,
    StepLogOptions,
    TimedOptions,
    TopicOptions,
    GamepadOptions,
    ChatOptions,
    TrainingOptions,
    WindowOptions,
    StoreOptions,
):
    """Every group, in the order of `--help`."""


GROUPS: tuple[type[Options], ...] = _BuiltIn.__bases__
OPTIONS = {name: option for group in GROUPS for name, option in declared(group).items()}
INHERITED = tuple(name for name, option in OPTIONS.items() if option.inherited)

if TYPE_CHECKING:

    class _Flat(_BuiltIn, msgspec.Struct, frozen=True, kw_only=True): ...

else:  # a struct cannot inherit fields from several classes, so they are copied
    _fields = [(option.name, option.type, option.default) for option in OPTIONS.values()]
    _Flat = msgspec.defstruct("_Flat", _fields, module=__name__, frozen=True, kw_only=True)


class Recipe(_Flat, frozen=True, kw_only=True):
    """The options of `convert`, named as its flags are. Build one with `Recipe.of`, which validates.

    Example:
        recipe = Recipe.of({"keep": "obs/state", "val_ratio": 0.1})
        epistore.convert("demos.hdf5", "demos.zarr", config=recipe)

    Args:
        format_options: The options of installed formats that differ from their defaults, as JSON values.
    """

    format_options: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)

    @classmethod
    def of(cls, options: Mapping[str, Any], base: "Recipe | None" = None) -> "Recipe":
        """A recipe whose values have been parsed and checked.

        Args:
            options: Values by name. Lists may be comma-separated text, and None means not given.
            base: The recipe that gives the other values, instead of the defaults.

        Raises:
            UsageError: If a name is unknown, or a value is not allowed.
        """
        values = msgspec.structs.asdict(base or cls())
        for name, value in options.items():
            if name not in _FIELDS:
                raise unknown_name("option", name, list(OPTIONS))
            if value is not None:
                values[name] = _FIELDS[name].parsed(value)
        recipe = cls(**{name: _FIELDS[name].checked(value) for name, value in values.items()})
        for group in GROUPS:
            recipe.options(group)  # which runs the rules that span several options
        if recipe.fit != "stretch" and recipe.resize is None:
            raise UsageError("--fit applies only to --resize.", "Add that, such as --resize 224x224.")
        return recipe

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults, with those of installed formats."""
        values = {name: getattr(self, name) for name in OPTIONS}
        return self.format_options | {name: v for name, v in values.items() if v != OPTIONS[name].default}

    def options(self, group: type[Group]) -> Group:
        """The values of one group of options, such as a format's own.

        Args:
            group: The class that declares them.
        """
        values = {}
        for name, own in declared(group).items():
            value = getattr(self, name) if name in OPTIONS else self.format_options.get(name)
            if value is not None:
                values[name] = own.checked(value)
        return group(**values)

    def listed_sources(self) -> list[str]:
        """The files that options such as `tasks` add to the sources."""
        listings = [getattr(self, name) for name, own in OPTIONS.items() if own.lists_sources]
        return [file for tables in listings for table in tables.values() for file in table.files]

    @property
    def mapping(self) -> dict[str, str]:
        """`map`, from the source's name to the field's."""
        return field_mapping(self.map)

    @property
    def row_widths(self) -> dict[str, int]:
        """`row_layout`, from each name to its number of columns."""
        return row_widths(self.row_layout)

    @property
    def window_spec(self) -> WindowSpec:
        """The shape of the windows that the three horizons ask for."""
        return WindowSpec.from_horizons(self.pred_horizon, self.obs_horizon, self.action_horizon)

    def keeps(self, name: str, source_name: str | None = None) -> bool:
        """Whether `keep` and `drop` let a field into the store.

        Args:
            name: The field's name in the store.
            source_name: Its name in the source, which patterns may use too.
        """
        if any(matches(pattern, name, source_name) for pattern in self.drop):
            return False
        if not self.keep or name.partition("/")[0] in _ALWAYS_KEPT:
            return True
        return any(matches(pattern, name, source_name) for pattern in self.keep)

    def needs(self, name: str, source_name: str | None = None) -> bool:
        """Whether a source must offer a field: it is kept, or goes into the packed action.

        Args:
            name: The field's name in the store.
            source_name: Its name in the source.
        """
        return self.keeps(name, source_name) or self.is_action_key(name, source_name)

    def is_action_key(self, *names: str | None) -> bool:
        """Whether `action_keys` has one of a field's names, or a glob that matches one.

        Args:
            *names: The field's names in the store and in the source.
        """
        given = [name for name in names if name is not None]
        return any(name == key or fnmatchcase(name, key) for name in given for key in self.action_keys)


_FIELDS = OPTIONS | {"format_options": Option({}, "", name="format_options", type=dict[str, Any])}
Recipe.__doc__ = (Recipe.__doc__ or "").rstrip() + "".join(
    f"\n        {name}: {option.description}" for name, option in OPTIONS.items()
)


def matches(pattern: str, *names: str | None) -> bool:
    """Whether a `--keep` or `--drop` pattern names a field, or a group that it is in."""
    pattern = pattern.rstrip("/")
    return any(
        name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")
        for name in names
        if name is not None
    )
