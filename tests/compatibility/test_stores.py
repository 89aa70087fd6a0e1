"""A store of any released format opens, whole."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import epistore
from epistore.datasets import ChatDataset, GamepadDataset, ReturnDataset, WindowDataset
from epistore.schemas.version import FORMAT_VERSION
from tests.compatibility.recordings import demos
from tests.support.recordings import assert_holds
from tests.support.videos import numbers_in


@pytest.fixture(autouse=True, params=range(1, FORMAT_VERSION + 1))
def _unpacked(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{request.param}.zip"), tmp_path)


@pytest.mark.parametrize("kind", ["lossless", "jpeg", "raw", "compressed"])
def test_demonstrations(kind):
    store = epistore.open(f"{kind}.zarr")
    assert epistore.verify(store).ok
    assert_holds(store, demos())
    assert (store.split("valid").tolist(), store.metadata["env_args"]) == ([1], "{}")
    assert store.windows[0].tolist() == [0, 9, 1, 10]
    assert WindowDataset(store)[0]["action"][:3, 0].tolist() == [-1, -1, -0.75]
    assert ReturnDataset(store, 3)[6]["returns_to_go"].ravel().tolist() == [1.75, 1.5, 1]


def test_saved_statistics():
    data = WindowDataset("lossless.zarr", split="train", delta="all", stats="deltas")
    actions = data.batch(range(len(data)))["action"]
    np.testing.assert_allclose([actions.min(), actions.max()], [-1, 1])


def test_a_gamepad_log():
    item = GamepadDataset("gamepad.zarr")[1]
    assert epistore.verify("gamepad.zarr").ok
    assert (item["actions"][0, 18:].tolist(), item["game_ids"]) == ([1, 0, 0, 0, 1, 0.5, 0.5], 1)


def test_conversations():
    talk, pair, prompt = ChatDataset("chat.zarr")
    assert epistore.verify("chat.zarr").ok
    assert bytes(talk["message_log"][1]["token_ids"].tolist()) == b"assistant: A\x03"
    assert (pair["length_chosen"], pair["length_rejected"], pair["task_name"]) == (24, 23, "b")
    assert prompt["extra_env_info"] == {"answer": 1}


@pytest.mark.parametrize("_unpacked", range(2, FORMAT_VERSION + 1), indirect=True)
def test_video():
    kept, encoded = epistore.open("packets.zarr"), epistore.open("encoded.zarr")
    assert epistore.verify(kept).ok
    assert epistore.verify(encoded).ok
    assert numbers_in(kept.episode(0)["obs/frames"]) == list(range(20))
    for found, expected in zip(encoded, demos(), strict=True):
        np.testing.assert_allclose(found["obs/front"], expected["obs/front"], atol=3)
        np.testing.assert_array_equal(found["obs/depth"], expected["obs/depth"])
