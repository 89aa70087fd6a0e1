import pickle
import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from epistore import EpistoreWarning, UsageError, convert
from epistore.batches import Transitions
from epistore.datasets import TransitionDataset
from tests.support.recordings import random_episodes, write_robomimic


def quietly(kind, *arguments, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The last step of", EpistoreWarning)
        return kind(*arguments, **options)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "data.zarr"
    convert([example("done")], path, windows=False, workers=1)
    return path


def example(ending, obs=(10.0, 20.0, 30.0)):
    flags = {name: np.array([False, False, name == ending]) for name in ("terminated", "truncated")}
    if ending == "done":
        flags = {"done": np.array([0, 0, 1])}
    return {"obs": np.array(obs), "action": np.arange(3, dtype=np.uint8), "reward": [1.0, 2, 3], **flags}


@pytest.mark.parametrize(
    ("episode", "rewards", "next_obs", "discounts"),
    [
        (example("terminated"), [2, 3.5, 3], [30, 30, 30], [0.25, 0, 0]),
        (example("done"), [2, 3.5, 3], [30, 30, 30], [0.25, 0, 0]),
        (example("truncated"), [2, 2], [30, 30], [0.25, 0.5]),
        (example("truncated", (10.0, 20, 30, 40)), [2, 3.5, 3], [30, 40, 40], [0.25, 0.25, 0.5]),
    ],
)
def test_worked_examples(stored, episode, rewards, next_obs, discounts):
    data = quietly(TransitionDataset, stored([episode]), 2, 0.5)
    (batch,) = DataLoader(data, 8)
    assert batch["reward"].tolist() == rewards
    assert batch["next_obs"][:, 0].tolist() == next_obs
    assert batch["discount"].tolist() == discounts
    assert {key: (value.dtype, value.shape) for key, value in data[0].items()} == {
        **dict.fromkeys(["obs", "next_obs"], (torch.float32, (1,))),
        **dict.fromkeys(["reward", "discount"], (torch.float32, ())),
        **dict.fromkeys(["terminated", "truncated"], (torch.bool, ())),
        "action": (torch.int64, (1,)),
    }


def recorded(rng, length, ending, following, flag):
    """An episode. `following` says what the recording has of the observations after its steps."""
    rows = length + (following == "final")
    episode = {
        "obs/x": rng.normal(size=(rows, 2)).astype(np.float32),
        "obs/cam": rng.integers(0, 256, (rows, 4, 4, 3), np.uint8),
        "action": rng.normal(size=(length, 2)).astype(np.float32),
        "reward": rng.normal(size=length),
        flag: rng.random(length) < 0.1,
        "truncated": np.zeros(length, bool),
    }
    episode[flag][-1], episode["truncated"][-1] = ending == "terminated", ending == "truncated"
    if following == "next_obs":  # which need not be the observation of the next step
        for name in ("obs/x", "obs/cam"):
            episode[f"next_{name}"] = np.roll(episode[name], -1, 0)
            episode[f"next_{name}"][rng.integers(length)] += 1
    return episode


def slow_items(episode, flag, n_step, depth):
    """Each item with gamma 0.9, scale 2 and shift -1, and the goals that it may have, the last one last."""
    length = len(episode["action"])
    has_final = len(episode["obs/x"]) > length or "next_obs/x" in episode
    steps = length if has_final or episode[flag][-1] else length - 1

    def at(name, step):
        return [episode[name][max(0, own)] for own in range(step - depth + 1, step + 1)]

    def after(name, step):
        if f"next_{name}" in episode:
            return [*at(name, step)[1:], episode[f"next_{name}"][step]]
        return at(name, step + 1 if step + 1 < len(episode[name]) else step)

    for start in range(steps):
        reward, discount = 0, 1
        for step in range(start, min(start + n_step, steps)):
            reward += discount * (2 * episode["reward"][step] - 1)
            discount *= 0.9
            if terminated := episode[flag][step]:
                discount = 0
                break
        item = {"obs": at("obs/x", start), "next_obs": after("obs/x", step), "step": start}
        item |= {"images": at("obs/cam", start), "next_images": after("obs/cam", step)}
        item |= {"action": episode["action"][start], "reward": reward, "discount": discount}
        item |= {"terminated": terminated, "truncated": step == steps - 1 and not terminated}
        yield item, [(after("obs/x", own), after("obs/cam", own)) for own in range(start, steps)]


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.integers(1, 12), st.sampled_from(["terminated", "truncated", None]), st.booleans()),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(["none", "final", "some", "next_obs"]),
    st.sampled_from(["done", "terminated"]),
    st.sampled_from([1, 2, 5, 10**9]),
    st.sampled_from([1, 2, 9]),
    st.sampled_from(["last", "future"]),
)
def test_against_the_slow_reference(stored, shapes, following, flag, n_step, depth, goals):
    rng, episodes = np.random.default_rng(0), []
    for length, ending, has_final in shapes:
        own = following if following != "some" else ("final" if has_final else "none")
        episodes.append(recorded(rng, length, ending, own, flag))
    store = stored(episodes, images="lossless", windows=False)
    data = quietly(Transitions, store, n_step, 0.9, depth, 2, -1, goals, ids=True)
    expected = [pair for episode in episodes for pair in slow_items(episode, flag, n_step, depth)]
    assert (len(data), len(data.shortened)) == (len(expected), store.steps - len(expected))
    order = rng.permutation(len(data))
    batch = pickle.loads(pickle.dumps(data)).batch(order)
    for place, index in enumerate(order):
        item, allowed = expected[index]
        found = {key: (own["cam"] if "images" in key else own)[place] for key, own in batch.items()}
        for key, value in item.items():
            wanted = value[0] if depth == 1 and isinstance(value, list) else value
            assert np.shape(found[key]) == np.shape(wanted)
            np.testing.assert_allclose(found[key], wanted, rtol=1e-6, err_msg=key)
        assert any(
            (found["goal_obs"] == vector).all() and (found["goal_images"] == frames).all()
            for vector, frames in (allowed[-1:] if goals == "last" else allowed)
        )
        np.testing.assert_array_equal(data[index]["goal_obs"], found["goal_obs"])


def test_future_goals_are_even_and_follow_the_seed(stored):
    store = stored([example("truncated", (10.0, 20, 30, 40))] * 300)
    firsts = range(0, 900, 3)
    goals = [Transitions(store, goals="future", seed=seed).batch(firsts)["goal_obs"] for seed in (0, 1)]
    values, counts = np.unique(goals[0], return_counts=True)
    assert (values.tolist(), counts.min() > 75) == ([20, 30, 40], True)
    assert 0.2 < (goals[0] == goals[1]).mean() < 0.45


def test_a_done_that_a_terminated_flag_denies_is_a_timeout(stored):
    episode = example("done") | {"terminated": np.zeros(3, bool)}
    with pytest.warns(EpistoreWarning, match="last step of 2 episodes"):
        data = Transitions(stored([episode] * 2))
    assert data.batch(range(4))["discount"].all()


def test_a_split_keeps_its_episodes_numbers_and_one_scale(stored):
    episodes = random_episodes()
    store = stored(write_robomimic("a.hdf5", episodes, {"train": [0, 1], "valid": [2]}))
    data = quietly(Transitions, store, split="valid", normalize="zscore", goals="last", ids=True, pad_dims=8)
    batch = data.batch(range(len(data)))
    assert (data.shortened.tolist(), set(batch["episode"])) == ([2], {2})
    scaled = data.normalizer.normalize_obs(np.hstack([episodes[2]["obs/grip"], episodes[2]["obs/pos"]]))
    for key, rows in {"obs": scaled[:-1], "next_obs": scaled[1:], "goal_obs": scaled[[-1] * 12]}.items():
        np.testing.assert_allclose(batch[key], rows, atol=1e-6)


@pytest.mark.parametrize("key", ["done", "terminal"])
def test_time_limits_under_another_name_can_be_mapped(cli, key):
    np.savez("log.npz", obs=np.arange(6.0), action=np.ones(6), reward=np.ones(6), **{key: [0, 0, 1] * 2})
    cli("convert", "log.npz", "-o", "a.zarr", "--map", f"{key}=truncated")
    assert quietly(Transitions, "a.zarr").batch(range(4))["truncated"].tolist() == [False, True] * 2


def test_integer_actions_are_not_normalized(stored):
    data = Transitions(stored([example("done")]), normalize="minmax")
    assert (data[2]["obs"].tolist(), data[2]["action"].tolist()) == ([1], [2])


@pytest.mark.parametrize(
    "name", ["n_step", "gamma", "frame_stack", "reward_scale", "goals", "seed", "normalizer"]
)
@pytest.mark.parametrize("value", [object(), "x", float("nan"), True, np.ones(2)])
def test_bad_arguments_are_named(small, name, value):
    with pytest.raises(UsageError, match=name):
        Transitions(small, **{name: value})


def test_without_rewards_there_must_be_goals(stored, shared):
    store = stored(shared / "logs/rlds-builder-episodes")
    with pytest.raises(UsageError, match="goals='future'"):
        Transitions(store)
    item = quietly(Transitions, store, goals="future", task=True)[0]
    assert ("reward" in item, item["goal_images"]["image"].shape) == (False, (64, 64, 3))


@pytest.mark.parametrize(
    ("name", "items", "terminated", "truncated"),
    [
        ("d4rl/maze2d-umaze", 9999, 136, 1),
        ("pickle/cs285-hopper", 2000, 2, 0),
        ("pickle/imitation-pendulum", 11200, 56, 0),
        ("logs/imitation-cartpole", 26964, 57, 0),
        ("logs/rllib-samplebatch", 102, 3, 0),
        ("logs/sb2-expert-cartpole", 49427, 0, 100),
        ("maniskill/rl-boilerplate", 100, 0, 2),
        ("tables/rllib-cartpole", 609, 3, 1),
    ],
)
def test_real_datasets(stored, shared, name, items, terminated, truncated):
    data = quietly(Transitions, stored(shared / name))
    batch = data.batch(np.arange(len(data)))
    assert (len(data), batch["terminated"].sum(), batch["truncated"].sum()) == (items, terminated, truncated)
    goes_on = ~(batch["terminated"] | batch["truncated"])[:-1]
    np.testing.assert_array_equal(batch["next_obs"][:-1][goes_on], batch["obs"][1:][goes_on])
