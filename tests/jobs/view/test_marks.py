"""Marks go into the edits file, and the page's command gives the store that was marked."""

import json
from pathlib import Path

import numpy as np
import pytest

import epistore
from tests.support import edits
from tests.support.viewing import viewing


@pytest.fixture(autouse=True)
def demos(_own_folder):
    rng = np.random.default_rng(0)
    splits = ["train", "valid", "train", "valid", "valid", "valid"]
    demos = [edits.record(rng, f"demo_{n}", 24 + n, 4, 3, split) for n, split in enumerate(splits)]
    edits.write("demos.hdf5", demos)


def episodes_of(path):
    with epistore.open(path) as store:
        table = store.episodes
        fields = ["action", "reward", "obs/state", "obs/camera"]
        rows = [store.read(fields, start, end) for start, end in zip(table.starts, table.ends, strict=True)]
        return list(zip(table.names, table.tasks, rows, strict=True))


@pytest.mark.parametrize(
    "words",
    [
        "demos.hdf5 --episodes 1,3-5",
        "demos.hdf5 --filter-key valid --drop next_obs",
        "part.zarr --exclude 0",
        "part.zarr",
        "demos.hdf5 --shift action=1 --shift obs=-2 --exclude demo_0",
        "demos.hdf5 --resample 10 --sum-actions all",
        "demos.hdf5 --resample 20 --shift action=-1",
        "demos.hdf5 --trim-idle --shift reward=-1 --resample 15",
        "demos.hdf5 --bgr --flip vertical --config recipe.toml",
    ],
)
def test_the_command_gives_what_was_shown_and_marked(cli, words):
    Path("recipe.toml").write_text('exclude = "2"\nselect = "action=2,0"\n')
    if "part.zarr" in words:
        cli("convert", "demos.hdf5", "-o", "part.zarr", "--exclude", "1")
    cli("convert", *words.split(), "-o", "shown.zarr")
    marks = {
        0: {"start": 2, "stop": 7},
        1: {"drop": True},
        2: {"start": 4, "task": 'it\'s, "é"'},
        3: {"stop": 5},
    }
    with viewing(*words.split()) as page:
        for position, mark in marks.items():
            page.mark(position, **mark)
        assert page.marks() == marks
        command = page.convert_words()
    cli(*command)

    shown = [(episode, marks.get(position, {})) for position, episode in enumerate(episodes_of("shown.zarr"))]
    kept = [(episode, mark) for episode, mark in shown if not mark.get("drop")]
    stored = episodes_of(command[command.index("-o") + 1])
    for ((name, task, rows), mark), found in zip(kept, stored, strict=True):
        cut = {field: values[mark.get("start") : mark.get("stop")] for field, values in rows.items()}
        np.testing.assert_equal(found, (name, mark.get("task", task), cut))


def test_a_start_that_resampling_cannot_keep_is_refused_with_one_that_it_can():
    with viewing("demos.hdf5", "--resample", 20) as page:
        assert "Start at step 2," in page.mark(0, status=400, start=3)["error"]
        assert page.marks() == {}
        page.mark(0, start=2)


def test_a_cut_in_a_pause_is_refused_where_the_pause_would_go_too():
    actions = np.tile([[1.0, -1], [-1, 1]], (20, 1))
    actions[10:20] = 0
    epistore.convert([{"action": actions}, {"action": -actions}], "pause.zarr", workers=1)
    with viewing("pause.zarr", "--trim-idle") as page:
        assert "keep only the steps 19 to 39" in page.mark(0, status=400, start=12)["error"]
        assert "keep only the steps 0 to 10" in page.mark(0, status=400, stop=15)["error"]
        assert page.marks() == {}
        page.mark(0, start=19)


def test_marks_survive_a_restart_with_other_flags():
    with viewing("demos.hdf5") as page:
        assert "--edits" not in page.convert_words()
        assert not list(Path().glob("*.csv"))
        page.mark(0, drop=True)
        file = Path(page.mark(4, start=6, stop=12)["file"])
    assert file.read_text() == "episode,drop,start,stop,task,split\ndemo_0,yes,,,,\ndemo_4,,6,12,,\n"
    with viewing("demos.hdf5", "--episodes", "3-5", "--resample", 10) as page:
        assert page.marks() == {1: {"start": 2, "stop": 4}}
        page.mark(1)
    assert file.read_text() == "episode,drop,start,stop,task,split\ndemo_0,yes,,,,\n"


def test_two_datasets_of_one_name_do_not_share_marks():
    Path("other").mkdir()
    Path("other/demos.hdf5").write_bytes(Path("demos.hdf5").read_bytes())
    with viewing("demos.hdf5") as page:
        page.mark(0, drop=True)
    with viewing("other/demos.hdf5") as page:
        assert page.marks() == {}
    with viewing(*Path().glob("demos*")) as page:  # which now matches the marks too
        assert page.marks() == {0: {"drop": True}}


def test_episodes_of_one_name_are_marked_by_number(cli):
    Path("-more $1.hdf5").write_bytes(Path("demos.hdf5").read_bytes())
    with viewing("--edits", "my marks.json", "--", "demos.hdf5", "-more $1.hdf5") as page:
        page.mark(7, drop=True)
        cli(*page.convert_words())
    assert json.loads(Path("my marks.json").read_text()) == [{"episode": 7, "drop": True}]
    assert len(episodes_of("demos-reviewed.zarr")) == 11


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_what_else_a_spreadsheet_holds_stays(encoding):
    rows = ["Review of May;;", "Episode;Note;split", "1;schön;valid", 'demo_2;"a;b";', "Episode;Note;split"]
    Path("edits.csv").write_bytes("\r\n".join(rows).encode(encoding))
    with viewing("demos.hdf5", "--edits", "edits.csv") as page:
        page.mark(1, task="掴む")
        page.mark(2, drop=True)
        page.mark(2)
        page.mark(3, drop=True)
    assert Path("edits.csv").read_text("utf-8-sig").splitlines() == [
        "Review of May;;",
        "Episode;Note;split;task;drop",
        "1;schön;valid;掴む",
        'demo_2;"a;b";;;',
        "Episode;Note;split;task;drop",
        "demo_3;;;;yes",
    ]


def test_a_recipe_names_the_file_and_changes_by_hand_are_kept():
    Path("recipe.toml").write_text('edits = "edits.json"\n')
    Path("edits.json").write_text('[{"episode": 0, "drop": true}]')
    with viewing("demos.hdf5", "--config", "recipe.toml") as page:
        assert page.marks() == {0: {"drop": True}}
        assert page.get("/api/episodes/5").status == 200  # a dropped episode is still shown
        rows = [{"episode": 0, "drop": True}, {"episode": "demo_1", "split": "test", "note": "dark"}]
        Path("edits.json").write_text(json.dumps(rows))
        page.mark(1, stop=3)
    assert json.loads(Path("edits.json").read_text()) == [rows[0], rows[1] | {"stop": 3}]


def test_a_file_that_was_spoiled_meanwhile_is_left_alone():
    with viewing("demos.hdf5", "--edits", "edits.csv") as page:
        Path("edits.csv").write_text("episode,drop\n1,perhaps\n")
        assert "edits.csv, line 2: drop is 'perhaps'" in page.mark(0, status=400, drop=True)["error"]
        assert Path("edits.csv").read_text() == "episode,drop\n1,perhaps\n"
        Path("edits.csv").unlink()


def test_bad_marks_change_nothing():
    cuts = [
        {"start": -1},
        {"start": 31},
        {"stop": 32},
        {"stop": 0},
        {"start": 5, "stop": 5},
        {"start": 10**30},
    ]
    others = [{"start": 1.5}, {"drop": "yes"}, {"task": "x" * 5000}, {"task": "\ud800"}, {"split": "train"}]
    with viewing("demos.hdf5", "--edits", "edits.csv") as page:
        for mark in cuts + others:
            assert page.mark(0, status=400, **mark)["error"]
        for body in (b"{", b'{"task": "\xff"}', b"[" * 50_000):
            assert page.request("PUT", "/api/marks/0", body).status == 400
        page.mark(6, status=404, drop=True)
    assert not Path("edits.csv").exists()


def test_a_file_that_does_not_fit_is_refused_at_the_start(cli):
    Path("edits.csv").write_text("episode,drop\ndemo_9,yes\n")
    assert "line 2: there is no episode" in cli("view", "demos.hdf5", "--edits", "edits.csv", status=1).err
    assert "would change a source" in cli("view", "demos.hdf5", "--edits", "demos.hdf5", status=2).err


@pytest.mark.parametrize("here", ["store.zarr", "."])
def test_marks_do_not_disturb_the_folder_that_is_viewed(cli, monkeypatch, here):
    cli("convert", "demos.hdf5", "-o", "store.zarr")
    Path("folder").mkdir()
    Path("demos.hdf5").rename("folder/demos.hdf5")
    monkeypatch.chdir("folder" if here == "." else here)
    before = sorted(Path().rglob("*"))
    with viewing(".") as page:
        page.mark(0, drop=True)
        cli(*page.convert_words())
    assert sorted(Path().rglob("*")) == before
