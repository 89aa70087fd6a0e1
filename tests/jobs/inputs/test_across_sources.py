"""What files say of their episodes, and files that say it in different ways."""

import json

import h5py
import numpy as np
import pytest

import epistore
from tests.support.recordings import assert_holds, random_episodes, write_robomimic

ROWS = np.random.default_rng(0).normal(size=(20, 3))


def write(path, arrays, **attributes):
    with h5py.File(path, "w") as file:
        file.update(arrays)
        file.attrs.update(attributes)
    return path


@pytest.mark.parametrize("home", ["", "data/demo_0/"])
def test_the_task_and_success_of_a_file_are_those_of_its_episode(home, stored):
    arrays = {f"{home}obs": ROWS, f"{home}actions": ROWS}
    files = [
        write("a.h5", arrays, task="pick", success=False),
        write("b.h5", arrays, task="open", success=True),
    ]
    assert [(e.task, e.attributes["success"]) for e in stored(files)] == [("pick", False), ("open", True)]
    assert [e.task for e in stored(files, only_successful=True)] == ["open"]


def test_a_file_of_several_episodes_gives_them_its_task_alone(stored):
    path = write("a.h5", {"actions": ROWS, "dones": np.arange(20) % 10 == 9}, task="pick", success=True)
    assert [(e.task, e.attributes) for e in stored(path)] == [("pick", {})] * 2


@pytest.mark.parametrize("order", [1, -1])
def test_names_are_matched_in_any_order_of_the_sources(order, stored):
    usual = write("a.h5", {"obs": ROWS, "actions": ROWS, "rew": ROWS[:, 0]})
    own = write("c.h5", {"observations": ROWS, "u": ROWS, "rewards": ROWS[:, 0]})
    files = [usual, own][::order]
    assert_holds(stored(files, map="u=action"), [{"action": ROWS}] * 2)
    assert "reward" not in stored(files, map="u=action", drop="rew,rewards").fields
    with pytest.raises(epistore.UsageError, match="'v=obs' matches nothing"):
        stored(files, map="u=action,v=obs")


def test_episodes_of_one_file_may_spell_a_field_differently(stored):
    path = write("a.h5", {"data/demo_0/actions": ROWS, "data/demo_1/u": ROWS + 1})
    assert_holds(stored(path, map="u=action"), [{"action": ROWS}, {"action": ROWS + 1}])


def rate_warnings(sources, **options):
    findings = epistore.inspect(sources, workers=1, **options).findings
    return [finding.message for finding in findings if finding.kind == "frame_rate"]


def test_frame_rates_are_compared_wherever_they_are_stated():
    write_robomimic("a.hdf5", random_episodes())
    with h5py.File("a.hdf5", "a") as file:
        for demo, rate in zip(file["data"].values(), (30, 10, 29.97), strict=True):
            demo.attrs["fps"] = rate
    assert rate_warnings("a.hdf5") == ["The frame rates differ: 30 in demo_0, 10 in demo_1."]
    assert rate_warnings("a.hdf5", episodes="0,2") == []
    env_args = json.dumps({"env_kwargs": {"control_freq": 20}})
    write_robomimic("b.hdf5", random_episodes(), attributes={"env_args": env_args})
    assert "20 in b.hdf5" in rate_warnings(["a.hdf5", "b.hdf5"], episodes="2-5")[0]
