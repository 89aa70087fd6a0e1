"""The table of scores, and the rules that accept findings or fail on them."""

import csv
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest

import epistore
from tests.support.recordings import write_robomimic

LENGTHS = (40, 44, 12, 48, 41, 35)  # episode 2 was aborted


def demos(lengths=LENGTHS):
    rng = np.random.default_rng(0)
    return [
        {name: rng.normal(size=(steps, 2)) for name in ("action", "obs/pos", "obs/goal")}
        | {"reward": rng.random(steps)}
        for steps in lengths
    ]


def test_the_table_has_a_row_for_each_episode(cli):
    episodes = demos()
    episodes[3]["obs/pos"][5, 1] = np.nan
    write_robomimic("a.hdf5", episodes, masks={"train": [0, 1, 2], "best": [1]})
    with h5py.File("a.hdf5", "a") as file:
        file["data/demo_1"].attrs["success"] = True
        file["data/demo_2"].attrs["success"] = False
    report = cli("inspect", "a.hdf5", "--episodes", "1-4", "--table", "a.parquet", "--json").json
    rows = pl.read_parquet("a.parquet")
    returns = [episode["reward"].sum() for episode in episodes[1:5]]
    assert rows.select("episode", "name", "length", "success", "split").rows() == [
        (1, "demo_1", 44, True, "best,train"),
        (2, "demo_2", 12, False, "train"),
        (3, "demo_3", 48, None, None),
        (4, "demo_4", 41, None, None),
    ]
    assert rows["return"].to_list() == pytest.approx(returns)
    assert ["non_finite" in (kinds or "") for kinds in rows["findings"]] == [False, False, True, False]
    assert [report["returns"][name] for name in ("p0", "p50", "p100")] == pytest.approx(
        [min(returns), np.median(returns), max(returns)]
    )
    assert f"Returns min {min(returns):.5g}" in cli("inspect", "a.hdf5").text


def test_a_formula_stays_text_in_a_csv_file():
    tasks = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", 'say "a=b", then\nstop']
    episodes = demos()
    episodes[0]["reward"] *= -1
    write_robomimic("a.hdf5", episodes)
    with h5py.File("a.hdf5", "a") as file:
        for number, task in enumerate(tasks):
            file[f"data/demo_{number}"].attrs["task"] = task
    known = list(epistore.inspect("a.hdf5", table="a.csv").tasks)
    with Path("a.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["task"] for row in rows] == [f"'{task}" for task in known[:5]] + tasks[5:]
    assert float(rows[0]["return"]) == pytest.approx(episodes[0]["reward"].sum())


def test_the_table_and_the_rules_see_past_the_first_hundred_places(cli):
    lengths = [3] * 130
    rows = np.random.default_rng(0).normal(size=(sum(lengths), 2))
    np.savez("a.npz", observations=rows, actions=rows[::-1], terminals=np.arange(len(rows)) % 3 == 2)
    plain = epistore.inspect("a.npz")
    report = epistore.inspect("a.npz", table="a.csv", fail_on="too_short")
    assert report.findings == plain.findings
    assert report.failed == {"too_short": 130}
    assert pl.read_csv("a.csv")["findings"].str.contains("too_short").sum() == 130
    assert "[too_short] Episode 129" in cli("inspect", "a.npz", "--episode", 129).text


def test_a_hint_fails_only_when_asked_to(cli):
    write_robomimic("a.hdf5", demos())
    report = cli("inspect", "a.hdf5", "--strict", "--json").json
    assert report["findings"] == []
    assert ("aborted", "hint") in [(hint["kind"], hint["severity"]) for hint in report["hints"]]
    text = cli("inspect", "a.hdf5", "--fail-on", "aborted", status=1).text
    assert "Hint [aborted] Episode 2 (demo_2) has 12 steps" in text
    assert "Failed aborted 1" in text
    cli("inspect", "a.hdf5", "--fail-on", "task_typo")
    cli("inspect", "a.hdf5", "--fail-on", "aborted", "--ignore", "aborted")
    assert not epistore.inspect("a.hdf5", fail_on="aborted").is_clean


def test_a_rule_with_a_field_covers_that_field_alone(cli):
    episodes = demos()
    for episode in episodes:
        episode["obs/goal"][:, 0] = episode["action"][:, 0] = 1
    write_robomimic("a.hdf5", episodes)
    report = cli("inspect", "a.hdf5", "--strict", "--ignore", "constant:obs/goal", "--json", status=1).json
    assert [finding["field"] for finding in report["findings"]] == ["action"]
    assert report["ignored"] == {"constant:obs/goal": 1}
    cli("inspect", "a.hdf5", "--strict", "--ignore", "constant:obs/*", "--ignore", "constant:action")
    cli("inspect", "a.hdf5", "--fail-on", "constant:obs/pos")
    cli("inspect", "a.hdf5", "--fail-on", "constant:obs", status=1)


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (("--fail-on", "abortd"), "aborted"),
        (("--ignore", "constant:"), "constant:FIELD"),
        (("--fail-on", "constant:obs/gaol"), "obs/goal"),
        (("--table", "a.xlsx"), ".csv or .parquet"),
        (("--table", "a.hdf5"), "Choose another file"),
    ],
)
def test_a_mistake_is_refused(cli, flags, advice):
    write_robomimic("a.hdf5", demos())
    assert advice in " ".join(cli("inspect", "a.hdf5", *flags, status=2).err.split())


def test_findings_name_columns():
    values = np.random.default_rng(0).normal(size=(30, 3))
    values[4, 1] = np.nan
    pl.DataFrame(values, ["obs_x", "obs_y", "action"]).write_csv("a.csv")
    report = epistore.inspect("a.csv")
    (finding,) = [finding for finding in report.findings if finding.kind == "non_finite"]
    assert f"dimension 1: {report.fields[finding.field].columns[1]}" in finding.message
