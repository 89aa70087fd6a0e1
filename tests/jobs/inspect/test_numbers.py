"""An episode has one number, which `--episodes` takes, whatever the filters leave out."""

import json
import re
from pathlib import Path

import h5py
import numpy as np
import polars as pl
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


def without_actions(file):
    del file["data/demo_1/actions"]


def with_another_field(file):
    file["data/demo_1/obs/extra"] = np.zeros((20, 2))


@pytest.mark.parametrize("spoil", [without_actions, with_another_field])
def test_a_refused_demo_leaves_a_gap(cli, stored, demos, spoil):
    with h5py.File(demos, "r+") as file:
        spoil(file)
    assert placed(cli("inspect", demos, "--skip-bad", "--json").json) == [NAN, TWICE]
    assert list(stored(demos, skip_bad=True, episodes="0-2,6").episodes.names) == [
        f"demo_{number}" for number in (0, 2, 6)
    ]


@pytest.mark.parametrize("form", ["steps", "episodes", "python"])
def test_a_refused_episode_of_a_log_leaves_a_gap(stored, form):
    steps = [{"obs": [n, -n], "act": [n / 7], "rew": 1.0, "done": n % 10 == 9} for n in range(40)]
    steps[12]["obs"] = [1, 2, 3]
    steps[33]["act"] = [float("nan")]
    columns = [{key: [step[key] for step in steps[n : n + 10]] for key in steps[0]} for n in (0, 10, 20, 30)]
    Path("log.json").write_text(json.dumps(steps if form == "steps" else columns))
    source = columns if form == "python" else "log.json"
    report = epistore.inspect(source, skip_bad=True, min_length=2)
    assert len(report.skipped) == 1
    assert [f.episode for f in report.findings if f.kind == "non_finite"] == [3]
    assert np.isnan(stored(source, skip_bad=True, episodes="3").read(["action"])["action"][3]).all()


def test_a_missing_lerobot_episode_leaves_a_gap(demos):
    epistore.export(demos, "robot", to="lerobot", fps=10, episodes="0-3")
    path = next(Path("robot/data").rglob("*.parquet"))
    table = pl.read_parquet(path)
    table.filter(pl.col("episode_index") != 1).write_parquet(path)
    report = epistore.inspect("robot", skip_bad=True, episode=2)
    assert (len(report.skipped), report.episode.index, report.episode.steps) == (1, 2, 21)
