"""Flags that mean something else than done, and replay buffers whose rows are not in order."""

import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest

import epistore

TIME = np.arange(12.0)
DONE = np.isin(TIME, (4, 11))
STEPS = {
    "obs": np.stack([TIME, -TIME], 1),
    "action": np.ones((12, 3)),
    "reward": TIME / 4,
    "next_obs": np.stack([TIME + 1, -TIME - 1], 1) + 0.5 * DONE[:, None],
}


def save(value, name="a.pkl"):
    if name.endswith(".h5"):
        with h5py.File(name, "w") as file:
            file.update(value)
    else:
        Path(name).write_bytes(pickle.dumps(value))
    return name


def times(store):
    return [episode["obs/state"].reshape(episode.steps, -1)[:, 0].tolist() for episode in store]


@pytest.mark.parametrize("name", ["a.h5", "a.pkl"])
def test_episode_terminals_that_are_no_terminals_are_timeouts(stored, name):
    store = stored(save(STEPS | {"terminals": TIME == 11, "episode_terminals": DONE * 1.0}, name))
    assert store.episode_ends.tolist() == [5, 12]
    assert [episode.ending for episode in store] == ["truncated", "terminated"]


@pytest.mark.parametrize("name", ["a.h5", "a.pkl"])
def test_not_done_is_the_opposite_of_done(stored, name):
    store = stored(save(STEPS | {"not_done": 1.0 - DONE[:, None]}, name))
    assert store.episode_ends.tolist() == [5, 12]
    assert store.read("done")["done"].tolist() == DONE.tolist()
    assert store.read("not_done")["not_done"].ravel().tolist() == (~DONE).tolist()


@pytest.mark.parametrize(("name", "flag"), [("a.pkl", "4"), ("a.pkl", "dones"), ("a.h5", "terminals")])
def test_a_flag_that_marks_going_on_is_refused_with_its_remedy(cli, stored, name, flag):
    columns = STEPS | {flag: 1.0 - DONE}
    save(list(zip(*columns.values(), strict=True)) if flag == "4" else columns, name)
    error = " ".join(cli("inspect", name, status=1).err.split())
    assert "marks going on" in error
    assert f"--map {flag}=not_done" in error
    store = stored(name, map=f"{flag}=not_done")
    assert store.episode_ends.tolist() == [5, 12]
    assert store.read("done")["done"].tolist() == DONE.tolist()
    assert store.read("reward")["reward"].tolist() == STEPS["reward"].tolist()
    assert len(stored(name, split_on="terminal")) == 11


def test_a_bad_row_does_not_end_its_episode(stored):
    steps = [{"obs": [t, 0.5], "action": [1.0], "not_done": not DONE[t]} for t in range(12)]
    steps[7] = None
    assert times(stored(save(steps), skip_bad=True)) == [[0, 1, 2, 3, 4]]


@pytest.mark.parametrize("name", ["a.h5", "a.pkl"])
def test_a_jump_with_no_end_is_warned_of(cli, stored, name):
    text = cli("inspect", save(STEPS | {"done": TIME == 11, "reset": DONE}, name)).text
    assert "at 1 step with no end marked, first at row 4" in text
    assert stored(name, map="reset=truncated").episode_ends.tolist() == [5, 12]


def test_going_on_past_an_end_is_noted():
    notes = epistore.inspect(save(STEPS | {"done": DONE | (TIME == 7)})).notes
    assert any("next_obs continues" in note for note in notes)


def ring(written, environments=None):
    """The arrays of a buffer of 8 rows, after some steps. Episodes have 5."""
    arrays = {"obs": np.zeros((8, 2)), "action": np.zeros((8, 3)), "done": np.zeros(8)}
    for time in range(1, written + 1):
        row = (time - 1) % 8
        arrays["obs"][row], arrays["action"][row], arrays["done"][row] = time, time, time % 5 == 0
    if environments:
        return {key: np.stack([values] * environments, 1) for key, values in arrays.items()}
    return arrays


WRAPPED = [[4, 5], [6, 7, 8, 9, 10], [11]]


@pytest.mark.parametrize(
    "state", [{"pos": 3, "full": True}, {"ptr": 3, "size": 8}, {"_top": 3, "_size": 8}, {"mem_cntr": 11}]
)
def test_a_full_buffer_is_put_in_order(stored, state):
    assert times(stored(save(ring(11) | state))) == WRAPPED


def test_a_list_that_is_written_round(stored):
    arrays = ring(11)
    memory = [{key: values[row] for key, values in arrays.items()} for row in range(8)]
    assert times(stored(save({"memory": memory, "capacity": 8, "position": 3}))) == WRAPPED


def test_buffers_of_several_environments(stored):
    assert times(stored(save(ring(11, 2) | {"pos": 3, "full": True}), items="envs")) == WRAPPED * 2
    assert times(stored(save(ring(3, 2) | {"pos": 3, "full": False}), items="envs")) == [[1, 2, 3]] * 2


def test_a_buffer_that_shares_its_observations(stored):
    arrays = ring(11) | {"pos": 3, "full": True, "optimize_memory_usage": True}
    arrays["obs"][3] = 12
    store = stored(save(arrays))
    assert times(store) == [[5], *WRAPPED[1:]]
    assert store.episode(-1).final["obs/state"].tolist() == [12, 12]


def test_unfilled_rows_need_not_be_zeros_if_the_buffer_says_so(stored):
    assert times(stored(save(ring(8) | {"idx": 3, "full": False}))) == [[1, 2, 3]]


def test_unfilled_rows_of_not_done_are_no_ends(stored):
    arrays = ring(3) | {"size": 8, "ptr": 3}
    arrays["not_done"] = (np.arange(8) < 3) - arrays.pop("done")
    assert times(stored(save(arrays))) == [[1, 2, 3]]


def test_a_cursor_alone_is_a_doubt_and_an_empty_buffer_an_error(cli):
    assert "may be a ring buffer" in cli("inspect", save(ring(11) | {"pos": 3})).text
    assert "no row filled" in cli("inspect", save(ring(0) | {"pos": 0, "full": False}), status=1).err
