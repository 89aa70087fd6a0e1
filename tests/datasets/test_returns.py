import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils.data import DataLoader

from epistore import UsageError
from epistore.datasets import ReturnDataset
from tests.support.recordings import random_episodes

EXAMPLE = {"obs": [10, 20, 30], "action": [5, 6, 7], "reward": [1, 2, 3]}


def flat(item):
    return {key: value.flatten().tolist() for key, value in item.items()}


def test_example(stored):
    data = ReturnDataset(stored([EXAMPLE]), seq_len=3)
    assert (flat(data[0])["actions"], flat(data[0])["returns_to_go"]) == ([0, 5, 6], [6, 5, 3])
    assert flat(data[1]) == {
        "observations": [20, 30, 0],
        "actions": [5, 6, 0],
        "target_actions": [6, 7, 0],
        "returns_to_go": [5, 3, 0],
        "timesteps": [1, 2, 0],
        "mask": [1, 1, 0],
    }


@pytest.mark.parametrize("done", [{}, {"done": [0, 0, 1]}])
def test_paper_example(stored, done):
    assert flat(ReturnDataset(stored([EXAMPLE | done]), 3, style="paper", scale=10)[1]) == {
        "states": pytest.approx([-2.4495, 0, 1.2247], abs=1e-4),
        "actions": [-10, 6, 7],
        "rewards": [0, 2, 3],
        "dones": [2, 0, 1],
        "returns_to_go": pytest.approx([0, 0.5, 0.3, 0]),
        "timesteps": [0, 1, 2],
        "mask": [0, 1, 1],
    }


@pytest.mark.parametrize(("share", "kept"), [(0.6, [0, 1]), (0.01, [0]), (0.9, [0, 1, 2]), (1, [0, 1, 2, 3])])
def test_top_share(stored, share, kept):
    pairs = [(2, 9), (3, 7), (4, 5), (1, 1)]
    store = stored(
        [{"obs": np.zeros(n), "action": np.zeros(n), "reward": np.full(n, r / n)} for n, r in pairs]
    )
    data = ReturnDataset(store, top_share=share)
    assert (data.episodes.tolist(), len(data)) == (kept, sum(pairs[i][0] for i in kept))


def slow_items(episodes, size, gamma, delayed, paper):
    everything = np.concatenate([episode["obs/pos"] for episode in episodes])

    def padded(values, fill=0, dtype=np.float32, length=size):
        pad = np.full((length - len(values), *np.shape(values)[1:]), fill)
        return np.concatenate([pad, values] if paper else [values, pad]).astype(dtype)

    for episode in episodes:
        rewards, steps = episode["reward"], len(episode["reward"])
        if delayed and steps:
            rewards = np.append(np.zeros(steps - 1), rewards.sum())
        returns = np.array([[sum(gamma**k * r for k, r in enumerate(rewards[t:]))] for t in range(steps + 1)])
        for t in range(steps):
            at = np.arange(t, min(t + size, steps))
            item = {"mask": padded(at >= 0, dtype=bool)}
            if paper:
                states = padded(episode["obs/pos"][at], dtype=float)
                item["states"] = ((states - everything.mean(0)) / (everything.std(0) + 1e-6)).astype(
                    np.float32
                )
                item["actions"], item["rewards"] = (
                    padded(episode["action"][at], -10),
                    padded(rewards[at, None]),
                )
                item["dones"] = padded(at == steps - 1, 2, np.int64)
                item["returns_to_go"] = padded(returns[t : at[-1] + 2] / 7, length=size + 1)
                item["timesteps"] = padded(np.minimum(at, 4), dtype=np.int64)
            else:
                item["observations"] = padded(episode["obs/pos"][at])
                item["actions"] = padded(np.vstack([np.zeros(4), episode["action"]])[at])
                item["target_actions"], item["returns_to_go"] = (
                    padded(episode["action"][at]),
                    padded(returns[at]),
                )
                item["timesteps"] = padded(at, dtype=np.int64)
            yield item | {"images": {"front": padded(episode["obs/front"][at], dtype=np.uint8)}}


@pytest.mark.parametrize("paper", [False, True])
@given(
    lengths=st.lists(st.integers(0, 9), max_size=3),
    size=st.integers(1, 8),
    gamma=st.sampled_from([1, 0.9, 0]),
    delayed=st.booleans(),
)
def test_equals_the_slow_rule(stored, paper, lengths, size, gamma, delayed):
    episodes = random_episodes([*lengths, 6], camera=True)
    options = {"style": "paper", "scale": 7, "max_ep_len": 5} if paper else {}
    data = ReturnDataset(
        stored(episodes, gamma=gamma), size, obs_keys=["pos"], delayed_reward=delayed, **options
    )
    expected = list(slow_items(episodes, size, gamma, delayed, paper))
    assert_close(list(DataLoader(data, 5)), list(DataLoader(expected, 5)))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"seq_len": 0}, "at least 1"),
        ({"style": "papr"}, "Did you mean 'paper'"),
        ({"scale": 10}, "style='paper'"),
        ({"top_share": 10}, "at most 1"),
    ],
)
def test_wrong_arguments(stored, options, words):
    with pytest.raises(UsageError, match=words):
        ReturnDataset(stored([EXAMPLE]), **options)


def test_no_rewards(stored):
    with pytest.raises(UsageError, match="no reward"):
        ReturnDataset(stored([EXAMPLE], drop="reward"))
