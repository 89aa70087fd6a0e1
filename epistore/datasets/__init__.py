"""Thin torch datasets over a store."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from epistore.schemas.errors import BudgetExhausted, ProducerError, missing_extra

if find_spec("torch") is None:
    raise ImportError(missing_extra("torch", "torch"), name="torch")

from epistore.datasets.chat.collate import (
    dpo_collate_fn,
    eval_collate_fn,
    loss_mask,
    rl_collate_fn,
    sft_collate_fn,
)
from epistore.datasets.chat.sampler import LengthGroupedBatchSampler
from epistore.datasets.chat.stored import ChatDataset
from epistore.datasets.chat.tasks import TaskDataset
from epistore.datasets.contexts.source import ContextSource
from epistore.datasets.contexts.stored import StoreSource
from epistore.datasets.contexts.tensors import TensorSource
from epistore.datasets.gamepad import GamepadDataset
from epistore.datasets.returns import ReturnDataset
from epistore.datasets.sampler import ShuffleSampler
from epistore.datasets.tokenizer import GamepadTokenizer
from epistore.datasets.windows import WindowDataset
from epistore.prep.chat.processors import (
    auto_processor,
    conversation_processor,
    preference_processor,
    prompt_processor,
)
from epistore.prep.normalizer import Normalizer
from epistore.schemas.chat import TaskSpec
from epistore.schemas.contexts import ContextSpec

if TYPE_CHECKING:
    from epistore.datasets.contexts.dataset import ContextDataset
    from epistore.datasets.contexts.live import LiveSource

__all__ = [
    "BudgetExhausted",
    "ChatDataset",
    "ContextDataset",
    "ContextSource",
    "ContextSpec",
    "GamepadDataset",
    "GamepadTokenizer",
    "LengthGroupedBatchSampler",
    "LiveSource",
    "Normalizer",
    "ProducerError",
    "ReturnDataset",
    "ShuffleSampler",
    "StoreSource",
    "TaskDataset",
    "TaskSpec",
    "TensorSource",
    "WindowDataset",
    "auto_processor",
    "conversation_processor",
    "dpo_collate_fn",
    "eval_collate_fn",
    "loss_mask",
    "preference_processor",
    "prompt_processor",
    "rl_collate_fn",
    "sft_collate_fn",
]

_NEED_TENSORDICT = {"ContextDataset": "dataset", "LiveSource": "live"}  # which the others do without


def __getattr__(name: str) -> Any:
    if name not in _NEED_TENSORDICT:
        raise AttributeError(f"module 'epistore.datasets' has no attribute {name!r}")
    if find_spec("tensordict") is None:
        raise ImportError(missing_extra("tensordict", "torch"), name="tensordict")
    return getattr(import_module(f"epistore.datasets.contexts.{_NEED_TENSORDICT[name]}"), name)
