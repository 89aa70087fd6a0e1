"""The stand-in for a pickle's classes, which knows how those of NumPy and pandas hold their values."""

from collections.abc import Callable
from typing import Any

from epistore.converters.containers.pickles import arrays, pandas_arrays, pandas_frames
from epistore.converters.containers.pickles.inert import Inert
from epistore.schemas.errors import DataError

_Reader = Callable[[Inert], Any]
# By package and name, since the modules between them change with the version.
_BY_NAME: dict[tuple[str, str], _Reader] = {
    ("numpy", "_mareconstruct"): lambda held: arrays.masked(held.state),
    ("numpy", "MaskedConstant"): lambda _: arrays.masked_constant(),
    ("pandas", "_unpickle_timestamp"): pandas_arrays.timestamp,
    ("pandas", "_nat_unpickle"): lambda _: None,
    ("pandas", "__nat_unpickle"): lambda _: None,
}
# pandas marks its tables in their state, so a user's subclass is known too.
_BY_MARK: dict[str, _Reader] = {"dataframe": pandas_frames.frame, "series": pandas_frames.series}


class StandIn(Inert):
    """An object of a known class is rebuilt once, when it is first looked at."""

    __slots__ = ("_rebuilt",)
    _rebuilt: Any

    def held(self) -> Any:
        if (reader := self._reader()) is None:
            return super().held()
        if not hasattr(self, "_rebuilt"):
            try:
                self._rebuilt = reader(self)
            except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
                raise DataError(
                    f"its {self!r} is damaged, or laid out in a way that is not known.",
                    "Copy it again, or save it as plain lists, dicts and arrays.",
                ) from None
        return self._rebuilt

    def _reader(self) -> _Reader | None:
        if type(self.state) is dict and type(mark := self.state.get("_typ")) is str:
            return _BY_MARK.get(mark)
        return _BY_NAME.get((self.package, self.name))
