"""Arrays whose place or shape hides what they are: counters among the actions, and stacks of one frame."""

import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest

import epistore

RNG = np.random.default_rng(0)
STEPS = 12
JOINTS, STATE = RNG.normal(size=(STEPS, 3)), RNG.normal(size=(STEPS + 1, 1, 4))
FRAMES = RNG.integers(0, 256, (STEPS + 1, 1, 16, 20, 3), np.uint8)


def write_hdf5(arrays):
    with h5py.File("a.h5", "w") as file:
        file.update(arrays)
    return "a.h5"


@pytest.mark.parametrize(
    ("name", "values", "is_joined"),
    [
        ("joint/index", np.arange(STEPS) + 40, False),
        ("timestamp", np.arange(STEPS) / 30, False),
        ("hand/index", np.linspace(0, 1, STEPS), True),  # a finger that closes
        ("choice/index", np.arange(STEPS) % 3, True),
    ],
)
def test_a_counter_is_no_part_of_the_action(stored, name, values, is_joined):
    arrays = {"state/joint/position": -JOINTS, "action/joint/position": JOINTS, f"action/{name}": values}
    store = stored(write_hdf5(arrays))
    expected = np.column_stack([values, JOINTS]) if is_joined else JOINTS
    np.testing.assert_array_equal(next(iter(store))["action"], expected)
    if not is_joined:
        np.testing.assert_array_equal(next(iter(store))[f"source_action/{name}"], values)


def serl_transitions():
    def observed(step):
        return {"state": STATE[step], "wrist": FRAMES[step]}

    steps = [
        {"observations": observed(t), "next_observations": observed(t + 1), "actions": JOINTS[t]}
        | {"rewards": 0.0, "dones": t == STEPS - 1}
        for t in range(STEPS)
    ]
    Path("a.pkl").write_bytes(pickle.dumps(steps))
    return "a.pkl"


def at_the_root():
    arrays = {"observations/state": STATE[:-1], "observations/wrist": FRAMES[:-1], "actions": JOINTS}
    return write_hdf5(arrays | {"rewards": np.zeros(STEPS), "terminals": np.arange(STEPS) == STEPS - 1})


def in_groups():
    arrays = {"obs/state": STATE[:-1], "obs/wrist": FRAMES[:-1], "actions": JOINTS}
    return write_hdf5({f"data/demo_0/{name}": values for name, values in arrays.items()})


@pytest.mark.parametrize("write", [serl_transitions, at_the_root, in_groups])
def test_a_stack_of_one_frame_is_a_camera(stored, write):
    path = write()
    store = stored(path)
    assert (store.fields["obs/wrist"].kind, store.manifest.obs_keys) == ("image", ("state",))
    np.testing.assert_array_equal(next(iter(store))["obs/wrist"], FRAMES[:-1, 0], strict=True)
    assert epistore.verify(store.path, path, workers=1).findings == []
