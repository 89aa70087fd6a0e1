"""`--exclude`, `--drop-findings`, `--edits` and `--task`."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import epistore
from epistore.datasets import WindowDataset
from tests.support import edits as slow
from tests.support.formats import WRITERS


@pytest.fixture
def demos():
    rng = np.random.default_rng(0)
    return [slow.record(rng, f"demo_{n}", 20, split="train" if n else "valid") for n in range(4)]


def _edits(text):
    Path("edits.csv").write_text(text)
    return "edits.csv"


def test_a_row_or_an_exclusion_may_name_what_a_filter_took(stored, demos):
    edits = _edits("episode,stop\ndemo_3,5\n2,9")
    store = stored(slow.write("d.hdf5", demos), episodes="0-2", exclude="demo_3,0", edits=edits)
    assert (list(store.episodes.names), list(store.episodes.lengths)) == (["demo_1", "demo_2"], [20, 9])
    assert "--exclude leaves out 1 of 3 episodes, with 20 steps: 0 (demo_0)." in store.manifest.notes
    assert "--edits cuts 11 steps from 1 episode, and truncates 1." in store.manifest.notes


@pytest.mark.parametrize(
    ("flags", "rows", "message"),
    [
        ("--exclude 9", "", "--exclude has '9', but the episodes are 0 to 3"),
        ("--exclude demo_*", "", "--exclude leaves nothing"),
        ("--drop-findings duplicates", "", "Did you mean 'duplicate'"),
        ("--drop-findings constant", "", "not about single episodes"),
        ("--edits absent.csv", "", "absent.csv: the edits file cannot be read"),
        ("--edits edits.csv", "4,,,", "edits.csv, line 2: there is no episode '4'"),
        ("--edits edits.csv", "0,,,\n1,,,21", "edits.csv, line 3: stop is 21, but episode 1 has 20 steps"),
        ("--edits edits.csv", "1,,20,", "line 2: start is 20"),
        ("--edits edits.csv", "1,,5,5", "line 2: start 5 and stop 5 leave no step"),
        ("--edits edits.csv", "1,,,5\ndemo_1,x,,", "line 3: episode demo_1 has a row already, in line 2"),
        ("--edits edits.csv", "0,x\n1,x\n2,x\n3,x", "edits.csv, line 5: --edits leaves nothing"),
        ("--shift acton=1", "", "Did you mean 'action'"),
        ("--shift action=20", "", "--shift leaves nothing"),
        ("--resample 31", "", "above the 30 steps a second"),
        ("--resample 10 --sum-actions 3", "", "names dimension 3"),
    ],
)
def test_bad_input_writes_nothing(demos, flags, rows, message):
    _edits(f"episode,drop,start,stop\n{rows}")
    words = flags.split()
    options = {name[2:].replace("-", "_"): value for name, value in zip(words[::2], words[1::2], strict=True)}
    if "resample" in options:
        options["resample"] = float(options["resample"])
    with pytest.raises(epistore.EpistoreError, match=message):
        epistore.convert(slow.write("d.hdf5", demos), "out.zarr", workers=1, **options)
    assert {path.name for path in Path().iterdir()} == {"d.hdf5", "edits.csv"}


def test_a_changed_file_outdates_the_store_and_verify_replays_the_old_one(cli, demos):
    convert = "convert", slow.write("d.hdf5", demos), "-o", "out.zarr", "--edits", _edits("episode,stop\n1,9")
    cli(*convert, "--save-config", "recipe.toml")
    assert "up to date" in cli(*convert).text
    assert cli("inspect", "d.hdf5", "--config", "recipe.toml", "--json").json["steps"] == 69
    _edits("episode,stop\n1,12")
    with pytest.raises(epistore.EpistoreError, match=r"edits\.csv has changed"):
        epistore.convert("d.hdf5", "out.zarr", edits="edits.csv")
    assert epistore.verify("out.zarr", against="d.hdf5").ok
    cli(*convert, "--overwrite")
    Path("edits.csv").unlink()
    assert epistore.verify("out.zarr", against="d.hdf5").ok
    cli("convert", "out.zarr", "-o", "again.zarr")
    assert list(epistore.open("again.zarr").episodes.lengths) == [20, 12, 20, 20]


def test_findings_are_dropped_past_those_that_a_report_lists(stored):
    rng = np.random.default_rng(0)
    episodes = [{"obs": rng.random((9, 2)), "action": rng.random((9, 2))} for _ in range(125)]
    for episode in episodes[5:]:
        episode["action"][3] = np.nan
    store = stored([*episodes, *[episodes[0]] * 120], drop_findings="non_finite,duplicate")
    assert list(store.episodes.names) == [f"episode_{n}" for n in range(5)]


def test_findings_count_the_steps_of_the_source_and_their_remedies_work(demos):
    demos[1].steps[12]["reward"] = np.nan
    demos[2].steps[12]["obs/camera"][:] = 0
    source = slow.write("d.hdf5", demos)
    options = {"edits": _edits("episode,start\n1,4\n2,6\n3,15"), "resample": 15, "pred_horizon": 12}
    findings = {found.kind: found for found in epistore.inspect(source, **options).findings}
    for kind, episode in (("non_finite", 1), ("black_camera", 2)):
        assert (findings[kind].episode, findings[kind].step) == (episode, 12)
        assert "step 12." in findings[kind].message
    for kind in ("non_finite", "black_camera", "too_short"):
        assert f"--drop-findings {kind}" in findings[kind].remedy
        report = epistore.inspect(source, **options, drop_findings=kind)
        assert report.episodes == 3
        assert kind not in [found.kind for found in report.findings]


def test_a_split_is_moved_or_made(stored, demos):
    edits = _edits("episode,split\n0,train\n2,Val")
    plain = [{"action": slow.column(demo, "action")} for demo in demos]
    for source in (slow.write("d.hdf5", demos), plain):
        store = stored(source, edits=edits)
        assert {name: list(own) for name, own in store.episodes.splits.items()} == {
            "train": [0, 1, 3],
            "valid": [2],
        }
        assert "unsplit" not in [found.kind for found in store.manifest.findings]


def test_a_name_that_two_files_have_needs_its_number(stored, demos):
    sources = [slow.write("a.hdf5", demos), slow.write("b.hdf5", [replace(demos[1], task="lift")])]
    with pytest.raises(epistore.DataError, match="line 2: episodes 1, 4 are all named 'demo_1'"):
        stored(sources, edits=_edits("episode,drop\ndemo_1,x"))
    store = stored(sources, edits=_edits("episode,drop\n1,x"), task="stack")
    assert list(store.episodes.tasks) == ["stack", "stack", "stack", "lift"]


def test_a_new_task_reaches_datasets_and_exports(stored, tmp_path):
    source, _ = WRITERS["lerobot"](tmp_path)
    store = stored(source, edits=_edits("episode,task\n0,wipe"))
    assert WindowDataset(store, task=True)[0]["task"] == "wipe"
    with warnings.catch_warnings(action="ignore", category=epistore.EpistoreWarning):
        epistore.export(store, "exported", to="lerobot")
    assert list(stored("exported").episodes.tasks) == ["wipe", "pull", "push"]
