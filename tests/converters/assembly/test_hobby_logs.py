"""Logs as games and small robots write them: the offered command must lead to the right store."""

import csv
from pathlib import Path

import numpy as np
import pytest

import epistore

STEPS = 30
RANDOM = np.random.default_rng(0)
PATH = RANDOM.normal(size=(STEPS + 1, 4)).round(3)
NOW, AFTER = PATH[:-1], PATH[1:]
KEYS = RANDOM.integers(2, size=(STEPS, 9))
CHOICES, REWARDS = RANDOM.integers(3, size=(STEPS, 1)), RANDOM.normal(size=(STEPS, 1)).round(2)
DONE = (np.arange(STEPS) % 10 == 9).astype(int)[:, None]


def write(header, *blocks):
    """A block is an array with a column for each value, or a list with a cell for each row."""
    with Path("log.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        if header:
            writer.writerow(header.split(","))
        for row in range(STEPS):
            parts = ([block[row]] if isinstance(block, list) else block[row].tolist() for block in blocks)
            writer.writerow([cell for part in parts for cell in part])


@pytest.fixture
def followed(cli):
    """Converts by the flags that the error offers, and gives the summary and all the numbers."""

    def convert(path="log.csv", flags=None):
        command = ("convert", path, "-o", "out.zarr", "--json", "--workers", 1, "--overwrite")
        flags = cli(*command, status=1).json["error"]["try"] if flags is None else flags
        summary = cli(*command, *flags).json
        with epistore.open("out.zarr") as store:
            names = [name for name, field in store.fields.items() if field.kind == "array"]
            arrays = store.read(names, 0, store.episodes.steps)
            return summary, arrays | {"lengths": store.episodes.lengths.tolist()}

    return convert


@pytest.mark.parametrize("keys", ["w,a,s,d", "Left,Right,Up,Down,A,B,Y_btn,L,R", "up,down,left,right,space"])
def test_keys_beside_a_place_are_the_action(followed, keys):
    pressed = KEYS[:, : len(keys.split(","))]
    write(f"X,Y,{keys}", 100 * NOW[:, :2], pressed)
    summary, found = followed()
    np.testing.assert_array_equal(found["action"], pressed)
    assert summary["obs_keys"] == ["X", "Y"]
    assert found.keys().isdisjoint({"reward", "done"})


@pytest.mark.parametrize("name", ["planned action", "key_pressed", "direction"])
def test_a_column_of_words_is_offered_as_the_action(followed, name):
    words = [["duck", "jump", "wait"][choice] for choice in CHOICES[:, 0]]
    write(f"gap,height,{name},last action,lives", NOW[:, :2], words, words[::-1], KEYS[:, :1])
    np.testing.assert_array_equal(followed()[1]["action"], CHOICES)


def test_both_wheels_are_the_action_and_the_score_is_not(followed):
    write("front,back,left_speed,right_speed,score", NOW, KEYS[:, :1])
    summary, found = followed()
    np.testing.assert_array_equal(found["action"], NOW[:, 2:])
    assert summary["obs_keys"] == ["back", "front"]


@pytest.mark.parametrize(
    ("header", "taken"),
    [("x,y,z,gripper", [0, 1, 2, 3]), ("z,q1,q2,gripper", [1, 2, 3]), ("q1,q2,dq1,dq2", [0, 1])],
)
def test_positions_alone_lead_to_the_next_position(followed, header, taken):
    write(f"time,{header}", np.arange(STEPS)[:, None] / 10, NOW)
    np.testing.assert_array_equal(followed()[1]["action"][:-1], AFTER[:-1, taken])


@pytest.mark.parametrize("names", [("state_old", "state_new"), ("Previous State", "New State")])
def test_states_before_and_after(followed, names):
    write(f"{names[0]},action,{names[1]}", NOW.tolist(), CHOICES, AFTER.tolist())
    found = followed(flags=[])[1]
    np.testing.assert_array_equal(found["obs/state"], NOW)
    np.testing.assert_array_equal(found["next_obs/state"], AFTER)


def test_a_state_beside_the_previous_one_gets_advice_that_works(followed):
    write("prev_state,action,state", NOW.tolist(), CHOICES, AFTER.tolist())
    (note,) = (note for note in followed(flags=[])[0]["notes"] if "prev_state" in note)
    found = followed(flags=note.rstrip(".").split()[-2:])[1]
    np.testing.assert_array_equal(found["obs/state"], NOW)


@pytest.mark.parametrize("saved_as", ["columns", "lists", "npy"])
@pytest.mark.parametrize("order", ["sarnd", "sanrd", "sardn", "sarn", "san"])
def test_transitions_without_names_are_known_by_their_next_observation(followed, order, saved_as):
    states = (NOW.tolist(), AFTER.tolist()) if saved_as == "lists" else (NOW, AFTER)
    blocks = [{"s": states[0], "a": CHOICES, "r": REWARDS, "n": states[1], "d": DONE}[key] for key in order]
    if saved_as == "npy":
        np.save("log.npy", np.hstack(blocks))
    else:
        write("", *blocks)
    found = followed("log.npy" if saved_as == "npy" else "log.csv")[1]
    for name, expected in (("obs/state", NOW), ("action", CHOICES), ("next_obs/state", AFTER)):
        np.testing.assert_array_equal(found[name], expected)
    assert found["lengths"] == ([10] * 3 if "d" in order else [STEPS])
    assert ("reward" in found) == ("r" in order)


def test_arrays_printed_over_several_lines_are_no_header(followed):
    wide = np.tile(NOW, 8)
    write("", list(wide), list(wide[::-1, :24]))
    np.testing.assert_array_equal(followed()[1]["obs/state"], wide)


@pytest.mark.parametrize("time_first", [False, True])
@pytest.mark.parametrize("sign", ["all start alike", "rewards are smooth"])
def test_time_is_found_where_the_observations_do_not_change_slowly(followed, sign, time_first):
    arrays = {"actions": RANDOM.normal(size=(40, 12, 2))}
    if sign == "all start alike":  # as an expert's runs in a world without chance
        arrays["obs"] = np.tile(np.eye(12), (40, 1, 1))
    else:
        arrays["obs"] = RANDOM.normal(size=(40, 12, 5))
        arrays["rewards"] = RANDOM.normal(size=(40, 1)) + np.arange(12) / 100
    np.savez("log.npz", **{key: a.swapaxes(0, 1) if time_first else a for key, a in arrays.items()})
    found = followed("log.npz")[1]
    assert found["lengths"] == [12] * 40
    np.testing.assert_array_equal(found["action"], arrays["actions"].reshape(-1, 2))


def test_shuffled_steps_are_noticed_though_next_obs_has_a_batch_axis(followed):
    np.savez("log.npz", states=NOW[::2], actions=CHOICES[::2], next_states=AFTER[::2, None])
    assert any("order of time" in note for note in followed("log.npz", [])[0]["notes"])


def test_fields_named_as_observations_get_no_warning(followed):
    np.savez("log.npz", obs_joints=NOW, actions=CHOICES, dones=DONE)
    summary = followed("log.npz", [])[0]
    assert (summary["obs_keys"], summary["findings"]) == (["obs_joints"], [])
