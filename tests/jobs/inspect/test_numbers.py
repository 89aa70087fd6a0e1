"""An episode has one number, which `--episodes` takes, whatever the filters leave out."""

import json
import re
from pathlib import Path

import h5py
import numpy as np
import pytest

import epistore
from tests.support.recordings import random_episodes, write_robomimic

FILTERS = [
    ("--episodes", "2,4-6"),
    ("--min-length", 10),
    ("--min-return", 10),
    ("--filter-key", "late"),
    ("--episodes", "1-6", "--min-length", 10, "--filter-key", "late"),
]


@pytest.fixture
def demos():
    """Episode 4 has a NaN, and 6 repeats 5. Each filter leaves out 0 and 3."""
    episodes = random_episodes((9, 20, 21, 9, 22, 23))
    for episode in episodes:
        episode["reward"][:] = 1
    episodes[4]["action"][7, 0] = np.nan
    masks = {"late": [2, 4, 5, 6]}
    return write_robomimic("demos.hdf5", [*episodes, episodes[5]], masks, compression="gzip")


def placed(report):
    findings = (f for f in report["findings"] if f["kind"] in ("non_finite", "duplicate"))
    return [(f["episode"], f["episode_name"], f["message"]) for f in findings]


NAN = (4, "demo_4", "action has NaN (dimension 0) in episode 4 (demo_4), step 7.")
TWICE = (6, "demo_6", "Episode 6 (demo_6) is the same as episode 5 (demo_5).")


@pytest.mark.parametrize("flags", FILTERS)
def test_filters_change_no_number(cli, demos, flags):
    report = cli("inspect", demos, *flags, "--episode", 5, "--html", "page.html", "--json").json
    assert placed(report) == [NAN, TWICE]
    assert (report["episode"]["index"], report["episode"]["name"]) == (5, "demo_5")
    shown = re.findall(r'"index":(\d+),"name":"demo_(\d+)"', Path("page.html").read_text())
    assert shown[:3] == [("5", "5"), ("4", "4"), ("6", "6")]
    assert all(number == name for number, name in shown)


def test_one_episode_is_found_by_its_number(cli, demos):
    text = cli("inspect", demos, "--episodes", "2,4-6", "--episode", 4).text
    assert text.startswith("Episode 4 (demo_4)")
    assert NAN[2] in text
    assert epistore.inspect(demos, episodes="2,4", episode=-1).episode.index == 4
    error = cli("inspect", demos, "--episodes", "2,4-6", "--episode", 3, status=2).err
    assert "--episode is 3, but the episodes are 2, 4, 5, 6." in error


def test_a_mask_changes_no_number_in_any_file(demos, stored):
    first = write_robomimic("a.hdf5", random_episodes((20, 21, 22), seed=1), {"late": [1]})
    report = epistore.inspect([first, demos], filter_key="late")
    assert [f.episode for f in report.findings if f.kind == "non_finite"] == [3 + 4]
    for options in ({}, {"filter_key": "late"}):
        assert list(stored([first, demos], episodes="7", **options).episodes.names) == ["demo_4"]


def test_a_conversion_says_which_numbers_it_shows(cli, demos):
    report = cli("convert", demos, "--episodes", "4-5", "-o", "some.zarr", "--json").json
    assert placed(report) == [NAN]
    assert "Findings number episodes as --episodes does. The store counts its own from 0." in report["notes"]
    assert [episode for episode, *_ in placed(cli("inspect", "some.zarr", "--json").json)] == [0]
    assert "Findings number" not in cli("convert", demos, "--episodes", "0-4", "-o", "first.zarr").text


def test_an_unreadable_episode_leaves_a_gap(cli, demos):
    with h5py.File(demos) as file:
        offset = file["data/demo_1/actions"].id.get_chunk_info(0).byte_offset
    with Path(demos).open("r+b") as file:
        file.seek(offset)
        file.write(bytes(16))
    report = cli("convert", demos, "--skip-bad", "-o", "rest.zarr", "--json").json
    assert [skipped["episode"] for skipped in report["skipped"]] == ["demo_1"]
    assert placed(report) == [NAN]


def test_an_episode_that_is_refused_at_once_has_no_number(cli, stored):
    steps = [{"obs": [n, -n], "act": [n / 7], "rew": 1.0, "done": n % 10 == 9} for n in range(40)]
    steps[12]["obs"] = [1, 2, 3]
    steps[33]["act"] = [float("nan")]
    Path("log.json").write_text(json.dumps(steps))
    report = cli("inspect", "log.json", "--skip-bad", "--min-length", 2, "--json").json
    [(number, name, _)] = placed(report)
    assert (len(report["skipped"]), number) == (1, 2)
    store = stored("log.json", skip_bad=True, episodes=str(number))
    assert list(store.episodes.names) == [name]
    assert np.isnan(store[0]["action"][3]).all()
