"""`transform=`."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import epistore
from tests.support import edits as slow
from tests.support.formats import OPTIONS, WRITERS

pytestmark = pytest.mark.filterwarnings("ignore::epistore.EpistoreWarning")


@pytest.fixture
def demos():
    rng = np.random.default_rng(0)
    splits = ["train", "valid", "train"]
    return [
        replace(slow.record(rng, f"demo_{n}", 6 + n, split=own), task="lift") for n, own in enumerate(splits)
    ]


@pytest.fixture
def path(demos, tmp_path):
    return slow.write(tmp_path / "demos.hdf5", demos)


def _steps(episode, chosen):
    return {name: values[chosen] for name, values in episode.items()}


def _halves(episode):
    if episode.name != "demo_0":
        yield _steps(episode, slice(1, 4))
        yield _steps(episode, slice(4, None))


def _doubled(episode):
    episode["action"] *= 2
    return episode


def test_none_and_several_equal_the_reference(stored, demos, path):
    store = stored(path, transform=_halves, images="lossless")
    expected = [slow.cut(demo, *part) for demo in demos[1:] for part in ((1, 4), (4, None))]
    assert store.episodes.names == ["demo_1.0", "demo_1.1", "demo_2.0", "demo_2.1"]
    assert store.episodes.splits["valid"].tolist() == [0, 1]
    for number, demo in enumerate(expected):
        episode = store.episode(number)
        assert (episode.ending, episode.task) == (demo.ending, "lift")
        for key in demo.steps[0]:
            np.testing.assert_array_equal(episode[key].squeeze(), slow.column(demo, key), key)
        for key, row in demo.final.items():
            np.testing.assert_array_equal(episode.final[key], row)
    assert "transform= makes 4 episodes and 13 steps of 3 and 21." in store.manifest.notes


@pytest.mark.parametrize("format", WRITERS)
def test_returning_the_episode_changes_nothing_in_any_format(stored, tmp_path, format):
    source, _ = WRITERS[format](tmp_path)
    plain = stored(source, **OPTIONS.get(format, {}))
    same = stored(source, transform=dict, **OPTIONS.get(format, {}))
    assert same.fields == plain.fields
    assert same.manifest.encodings == plain.manifest.encodings
    assert epistore.verify(plain, against=source, transform=dict, workers=1).ok
    assert not [note for note in same.manifest.notes if "rewrites" in note]


def test_untouched_jpeg_frames_are_copied_and_touched_ones_are_not(stored, path):
    first = stored(path, images="jpeg", drop="next_obs")
    frames = first.read_jpeg("obs/camera", 0, first.steps)
    chosen = stored(first, transform=lambda episode: _steps(episode, [0, 2, 3]))
    assert chosen.read_jpeg("obs/camera", 0, 3) == [frames[0], frames[2], frames[3]]

    def blackened(episode):
        episode["obs/camera"][1:][:] = 0
        return episode

    assert not stored(first, transform=blackened).episode(0)["obs/camera"][1:].any()


def test_changes_hold_in_every_command(stored, demos, path, tmp_path):
    actions = 2 * np.concatenate([slow.column(demo, "action") for demo in demos if demo.split == "train"])
    store = stored(path, transform=_doubled)
    assert "transform= rewrites action." in store.manifest.notes
    for source, options in ((store, {}), (path, {"transform": _doubled})):
        report = epistore.fit_norm(source, tmp_path / "stats.json", workers=1, **options)
        assert np.allclose(report.stats["action"].max, actions.max(0))
    assert epistore.inspect(path, transform=_halves, workers=1).episodes == 4
    epistore.export(path, tmp_path / "out.hdf5", to="robomimic", transform=_doubled, workers=1)
    np.testing.assert_array_equal(stored(tmp_path / "out.hdf5").episode(0)["action"], actions[:6])


def test_words_attributes_and_fields(stored, path):
    def labelled(episode):
        del episode["reward"]
        speed = np.abs(episode["action"]).sum(1)
        return episode | {"obs/speed": speed, "task": "stack", "ending": "terminated", "operator": "Ada"}

    episode = stored(path, transform=labelled).episode(1)
    assert (episode.task, episode.ending, episode.name) == ("stack", "terminated", "demo_1")
    assert (episode.attributes["operator"], episode.attributes["lang"]) == ("Ada", "stack")
    assert "obs/speed" in episode
    assert "reward" not in episode


def test_new_fields_get_the_usual_names_and_shapes(stored, path):
    def bare(episode):
        return {"obs": episode["action"], "action": episode["reward"], "reward": episode["reward"][:, None]}

    shapes = {name: field.shape for name, field in stored(path, transform=bare).fields.items()}
    assert shapes.items() >= {"obs/state": (3,), "action": (1,), "reward": ()}.items()


def test_column_names_stay_unless_the_columns_move(stored, tmp_path):
    source, _ = WRITERS["lerobot"](tmp_path)
    assert stored(source, transform=_doubled).fields["action"].columns == ("a", "b", "c", "d")
    moved = stored(source, transform=lambda episode: episode | {"action": episode["action"][:, ::-1]})
    assert moved.fields["action"].columns is None


def test_the_pieces_of_an_episode_are_drawn_to_one_side(stored, path):
    store = stored(path, transform=lambda episode: [episode] * 4, val_ratio=0.34)
    assert store.episodes.splits["valid"].tolist() in ([0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11])


def test_thinning_steps_warns_of_the_rate(path, tmp_path):
    with pytest.warns(epistore.EpistoreWarning, match="fps stays"):
        epistore.convert(path, tmp_path / "out.zarr", transform=lambda e: _steps(e, slice(0, None, 2)))


def test_append_asks_for_the_function(stored, path, tmp_path):
    store = stored(path, transform=_doubled)
    demo = replace(slow.record(np.random.default_rng(1), "demo_9", 5), task="lift")
    later = slow.write(tmp_path / "later.hdf5", [demo])
    with pytest.raises(epistore.UsageError, match="transform="):
        epistore.append(store, later, workers=1)
    epistore.append(store, later, transform=_doubled, workers=1)
    grown = epistore.open(store.path)
    np.testing.assert_array_equal(grown.episode(3)["action"], 2 * slow.column(demo, "action"))
    assert epistore.verify(grown, against=[path, later], transform=_doubled, workers=1).ok


def test_findings_name_the_steps_of_the_source(demos, tmp_path):
    demos[2].steps[6]["action"][0] = np.nan
    path = slow.write(tmp_path / "nan.hdf5", demos)
    findings = epistore.inspect(path, transform=_halves, workers=1).findings
    assert [(own.episode, own.step) for own in findings if own.kind == "non_finite"] == [(2, 6)]


def test_a_store_is_never_taken_for_up_to_date_or_verified_without_its_function(path, tmp_path):
    target = tmp_path / "data.zarr"
    epistore.convert(path, target, transform=_doubled, workers=1)
    for options in ({}, {"transform": _doubled}, {"transform": _halves, "resume": True}):
        with pytest.raises(epistore.UsageError, match="exists"):
            epistore.convert(path, target, workers=1, **options)
    with pytest.raises(epistore.UsageError, match=r"(?s)_doubled.*pass the function itself as transform="):
        epistore.verify(target, against=path, workers=1)
    assert epistore.verify(target, against=path, transform=_doubled, workers=1).ok
    assert not epistore.verify(target, against=path, transform=dict, workers=1).ok
    with pytest.raises(epistore.UsageError, match="cannot hold transform="):
        epistore.inspect(path, transform=_doubled, save_config=tmp_path / "recipe.toml")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda e: 1 / 0, r"raised ZeroDivisionError.*test_function.py, line \d+"),
        (lambda e: e["actions"], "'actions' is not among the fields"),
        (lambda e: e["action"], "returned a value of type ndarray"),
        (lambda e: e | {"action": e["action"][1:]}, "different lengths"),
        (lambda e: e | {"action": None}, "one NoneType"),
        (lambda e: e | {"action": [[1], [1, 2]]}, "no array"),
        (lambda e: _steps(e, slice(0)), "no steps"),
        (lambda e: e | {"reward": ["high"] * e.steps}, "text where numbers"),
        (lambda e: e | {"split": "valid"}, "cannot set a split"),
        (lambda e: e | {"score": np.nan}, "nan as the attribute"),
        (lambda e: e | {"obs": e["reward"]}, "both obs and obs/state"),
        (lambda e: e | {"ending": "over"}, "ending"),
        (lambda e: e | {e.name: e["reward"]}, "other fields"),
    ],
)
def test_faults_name_the_episode(path, tmp_path, function, message):
    def faulty(episode):
        return function(episode) if episode.name == "demo_1" else episode

    with pytest.raises(epistore.UsageError, match=f"(?s)demo_1.*{message}"):
        epistore.convert(path, tmp_path / "out.zarr", transform=faulty, skip_bad=True, workers=1)
    assert [own.name for own in tmp_path.iterdir()] == [path.name]


_SCRIPT = """
import json, os, pathlib, sys, time
import epistore

CALLER = os.getpid()

def tagged(episode):
    print("printing is harmless")
    if os.getpid() != CALLER:
        pathlib.Path("helped").touch()
    for _ in range(3000):
        if not pathlib.Path("helped").exists():
            time.sleep(0.01)
    return episode | {"helped": os.getpid() != CALLER}

epistore.convert(sys.argv[1], "out.zarr", transform=tagged, workers=2)
seen = []
epistore.inspect(sys.argv[1], transform=lambda episode: seen.append(episode.name) or episode, workers=2)
pathlib.Path("seen.json").write_text(json.dumps(seen))
"""


def test_a_scripts_function_reaches_workers_and_a_lambda_stays(path, tmp_path):
    subprocess.run([sys.executable, "-c", _SCRIPT, path], cwd=tmp_path, check=True, capture_output=True)
    store = epistore.open(tmp_path / "out.zarr")
    assert any(store.attributes(number)["helped"] for number in range(3))
    assert json.loads((tmp_path / "seen.json").read_text()) == ["demo_0", "demo_1", "demo_2"]
