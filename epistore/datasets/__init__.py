"""torch datasets, samplers and collates. `epistore.batches` has the same items as NumPy arrays."""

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
from epistore.datasets.chat.stored import ChatDataset
from epistore.datasets.chat.tasks import TaskDataset
from epistore.datasets.contexts.sources import ContextSource, StoreSource, TensorSource
from epistore.datasets.mixture import Mixture
from epistore.datasets.samplers import LengthGroupedBatchSampler, ShuffleSampler
from epistore.datasets.steps import GamepadDataset, ReturnDataset, TransitionDataset, WindowDataset
from epistore.datasets.tokenizer import GamepadTokenizer
from epistore.prep.chat.processors import (
    auto_processor,
    conversation_processor,
    preference_processor,
    prompt_processor,
)
from epistore.prep.normalizer import Normalizer
from epistore.prep.sampling.sequences import create_sample_indices, sample_sequence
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
    "Mixture",
    "Normalizer",
    "ProducerError",
    "ReturnDataset",
    "ShuffleSampler",
    "StoreSource",
    "TaskDataset",
    "TaskSpec",
    "TensorSource",
    "TransitionDataset",
    "WindowDataset",
    "auto_processor",
    "conversation_processor",
    "create_sample_indices",
    "dpo_collate_fn",
    "eval_collate_fn",
    "loss_mask",
    "preference_processor",
    "prompt_processor",
    "rl_collate_fn",
    "sample_sequence",
    "sft_collate_fn",
]

_NEED_TENSORDICT = {"ContextDataset": "datasets.contexts.dataset", "LiveSource": "datasets.contexts.live"}


def __getattr__(name: str) -> Any:
    if name not in _NEED_TENSORDICT:
        raise AttributeError(f"module 'epistore.datasets' has no attribute {name!r}")
    if find_spec("tensordict") is None:
        raise ImportError(missing_extra("tensordict", "torch"), name="tensordict")
    return getattr(import_module(f"epistore.{_NEED_TENSORDICT[name]}"), name)
