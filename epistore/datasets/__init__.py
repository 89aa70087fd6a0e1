"""Thin torch datasets over a store."""

from importlib.util import find_spec

from epistore.schemas.errors import missing_extra

if find_spec("torch") is None:
    raise ImportError(missing_extra("torch", "torch"), name="torch")

from epistore.datasets.gamepad import GamepadDataset
from epistore.datasets.returns import ReturnDataset
from epistore.datasets.tokenizer import GamepadTokenizer
from epistore.datasets.windows import WindowDataset
from epistore.prep.normalizer import Normalizer

__all__ = ["GamepadDataset", "GamepadTokenizer", "Normalizer", "ReturnDataset", "WindowDataset"]
