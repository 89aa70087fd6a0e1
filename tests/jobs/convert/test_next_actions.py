"""Recordings of positions alone get the next position as their action."""

from pathlib import Path

import numpy as np
import pytest

import epistore

LENGTHS = (5, 1, 7)


@pytest.fixture
def positions():
    """Three runs of an arm, a file each: two joints and a gripper."""
    Path("runs").mkdir()
    runs = [np.random.default_rng(length).integers(99, size=(length, 3)) / 4 for length in LENGTHS]
    for number, run in enumerate(runs):
        rows = [f"{step / 10},{a},{b},{grip}" for step, (a, b, grip) in enumerate(run)]
        Path(f"runs/run_{number}.csv").write_text("\n".join(["timestamp,joint1,joint2,gripper", *rows]))
    return runs


def test_each_action_is_the_next_position_of_its_own_episode(cli, positions):
    flags = ["--action-keys", "joint,gripper", "--action-from-next", "--workers", 1]
    result = cli("convert", "runs", "-o", "out.zarr", *flags, "--json").json
    expected = np.concatenate([np.concatenate([run[1:], run[-1:]]) for run in positions])
    with epistore.open("out.zarr") as store:
        found = store.read(["action", "joint"], 0, sum(LENGTHS))
        assert store.fields["action"].columns == ("next_joint1", "next_joint2", "next_gripper")
    np.testing.assert_array_equal(found["action"], expected)
    np.testing.assert_array_equal(found["joint"], np.concatenate(positions)[:, :2])
    assert result["obs_keys"] == ["gripper", "joint"]
    cli("verify", "out.zarr", "--against", "runs")


def test_a_store_is_not_shifted_again_when_it_is_converted(stored, positions):
    first = stored("runs", action_keys=["joint"], action_from_next=True)
    second = stored(first.path)
    np.testing.assert_array_equal(*(s.read(["action"], 0, sum(LENGTHS))["action"] for s in (first, second)))


def test_the_flag_needs_the_keys(cli, positions):
    assert "--action-keys" in cli("convert", "runs", "-o", "out.zarr", "--action-from-next", status=2).err
