"""The options of tables, which they share with step logs and with gamepad logs."""

from epistore.schemas.options.base import Names
from epistore.schemas.options.gamepad import GamepadOptions
from epistore.schemas.options.logs import StepLogOptions


class TableOptions(StepLogOptions):
    columns: Names = GamepadOptions.columns
    encoding: str | None = GamepadOptions.encoding
