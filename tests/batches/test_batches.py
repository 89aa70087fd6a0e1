"""The NumPy batches are the torch datasets' values, and need no torch."""

import pickle
import subprocess
import sys
from inspect import Parameter, signature

import numpy as np
import pytest

from epistore.batches import Returns, StepOptions, Windows
from epistore.batches.tokenizer import BatchTokenizer, TokenizerOptions
from epistore.batches.windows import WindowOptions
from epistore.datasets import ReturnDataset, WindowDataset
from tests.support.recordings import random_episodes

WITHOUT_TORCH = """
import pkgutil, sys
import epistore.batches as batches

for module in pkgutil.walk_packages(batches.__path__, "epistore.batches."):
    __import__(module.name)
windows = batches.Windows(sys.argv[1], 4, 2, 2, delta="0-2", state_keys=["pos"])
order = iter(batches.samplers.shuffle.ShuffleOrder(windows))
print(windows.batch([next(order)])["action"].shape, batches.Returns(sys.argv[1], 5)[0]["mask"].shape)
print("torch" in sys.modules)
"""


def assert_same(arrays, tensors):
    assert list(arrays) == list(tensors)
    for key, values in arrays.items():
        if isinstance(values, dict):
            assert_same(values, tensors[key])
        else:
            assert type(values) is np.ndarray
            np.testing.assert_array_equal(values, tensors[key].numpy(), strict=True)


@pytest.mark.parametrize(
    ("plain", "adapter", "options"),
    [
        (Windows, WindowDataset, {"extra_keys": ["reward"]}),
        (Windows.robomimic, WindowDataset.robomimic, {"frame_stack": 2, "seq_length": 3}),
        (Returns, ReturnDataset, {}),
        (Returns, ReturnDataset, {"style": "paper"}),
    ],
)
def test_arrays_equal_the_datasets_tensors(stored, plain, adapter, options):
    store = stored(random_episodes(camera=True))
    arrays = pickle.loads(pickle.dumps(plain(store, **options)))
    tensors = adapter(store, **options)
    assert len(arrays) == len(tensors)
    assert_same(arrays[-1], tensors[-1])
    assert_same(arrays.batch([5, 0, 5]), tensors.batch([5, 0, 5]))


def test_torch_is_never_imported(stored):
    command = [sys.executable, "-c", WITHOUT_TORCH, stored(random_episodes(camera=True)).path]
    assert subprocess.check_output(command, text=True).splitlines() == ["(1, 4, 4) (5,)", "False"]


@pytest.mark.parametrize(("options", "taker"), [(WindowOptions, Windows), (TokenizerOptions, BatchTokenizer)])
def test_typed_options_are_the_constructors_keywords(options, taker):
    keywords = [p for p in signature(taker).parameters.values() if p.kind is Parameter.KEYWORD_ONLY]
    expected = {p.name: p.annotation for p in keywords if p.name != "history"}  # which `chunks` gives
    assert options.__annotations__ == expected | (StepOptions.__annotations__ if taker is Windows else {})
