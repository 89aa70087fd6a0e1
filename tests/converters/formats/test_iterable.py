import numpy as np
import pytest
import torch

import epistore
from tests.support.recordings import assert_holds, random_episodes


def test_a_generator_may_reuse_its_buffers(stored):
    def episodes():
        buffer = np.zeros((4, 2))
        for number in range(3):
            buffer[:] = number
            yield {"obs": buffer, "action": buffer}

    assert_holds(stored(episodes()), [{"obs/state": np.full((4, 2), float(n))} for n in range(3)])


def test_nested_dicts_tensors_text_and_attributes(stored):
    episode = {
        "observations": {"arm": {"q": torch.ones(2, 3)}},
        "actions": [1, 2],
        "note": ["é", ""],
        "task": "wave",
        "seed": 7,
    }
    found = stored([episode]).episode(0)
    assert found["obs/arm/q"].tolist() == [[1] * 3] * 2
    assert (found["action"].tolist(), found["note"].tolist()) == ([[1], [2]], ["é", ""])
    assert (found.task, found.attributes["seed"]) == ("wave", 7)


def test_an_empty_episode_is_kept(stored):
    episodes = random_episodes([0, 9, 0, 8])
    assert_holds(stored(episodes), episodes)


def test_a_ragged_row_is_named():
    with pytest.raises(
        epistore.DataError, match="episode episode_0, field action, row 1: expected 2 numbers"
    ):
        epistore.convert([{"action": [[1, 2], [3]]}], "a.zarr")
