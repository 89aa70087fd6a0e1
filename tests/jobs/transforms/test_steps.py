"""`--shift`, `--trim-idle` and `--resample`, beyond what the reference covers."""

from pathlib import Path

import h5py
import numpy as np
import pytest

import epistore
from epistore.jobs.transforms.steps import base
from epistore.prep import blocks
from epistore.schemas.episodes import ENDINGS
from epistore.schemas.robot import stated_rate
from tests.support import edits as slow
from tests.support.formats import OPTIONS, WRITERS
from tests.support.gamepads import random_controls, write_chunk
from tests.support.language import add_language, spoken
from tests.support.recordings import random_episodes
from tests.support.robots import write_lerobot


def _all(store, name):
    return store.read([name], 0, store.steps)[name]


def test_thirty_to_twenty(stored):
    episode = {"obs": np.arange(8.0), "action": np.ones((7, 2), "i1"), "reward": np.ones(7, bool)}
    episode["action"] *= 100
    with pytest.raises(epistore.UsageError, match=r"states no fps\.\nGive it with --fps"):
        stored([episode], resample=20)
    store = stored([episode], resample=20, fps=30, sum_actions="1")
    assert _all(store, "obs/state").ravel().tolist() == [0, 1, 3, 4, 6]
    assert _all(store, "reward").tolist() == [1, 2, 1, 2, 1]
    assert _all(store, "action").T.tolist() == [[100] * 5, [100, 200, 100, 200, 100]]
    assert store.read_final("obs/state", np.array([0])).item() == 7
    assert not [note for note in store.manifest.notes if "changes nothing" in note]


@pytest.mark.parametrize("format", [name for name in WRITERS if name != "chat"])
def test_every_format_is_cut_and_resampled(stored, tmp_path, format):
    source, _ = WRITERS[format](tmp_path)
    whole = stored(source)
    rate = stated_rate(whole.attributes(0) | whole.metadata) or 30
    store = stored(source, shift="action=-1", resample=rate / 2, fps=rate)
    assert list(store.episodes.lengths) == [length // 2 for length in whole.episodes.lengths if length > 1]
    first = int(whole.episodes.lengths[0])
    np.testing.assert_array_equal(_all(store, "action")[: first // 2], _all(whole, "action")[: first - 1 : 2])
    assert epistore.verify(store, against=source, workers=1).ok


def test_conversations_are_not_cut(stored, tmp_path):
    with pytest.raises(epistore.UsageError, match="--shift cannot cut the tokens"):
        stored(WRITERS["chat"](tmp_path)[0], **OPTIONS["chat"], shift="role=1")


def test_clocks_and_fps_follow(stored, cli, tmp_path):
    source, _ = WRITERS["lerobot"](tmp_path)
    Path("edits.csv").write_text("episode,start\n0,10")
    store = stored(source, edits="edits.csv", resample=20, episodes=0)
    assert _all(store, "frame_index").ravel().tolist() == list(range(54))
    np.testing.assert_allclose(_all(store, "timestamp").ravel(), np.arange(54) / 20, atol=1e-6)
    assert "timestamp" not in [found.kind for found in epistore.inspect(store).findings]
    assert store.metadata["fps"] == 20


def test_an_export_takes_fps_for_the_rate_to_start_from(stored, cli):
    source = slow.write("d.hdf5", [slow.record(np.random.default_rng(0), "demo_0", 30)], fps=None)
    cli("export", source, "-o", "out", "--to", "lerobot", "--drop", "*camera", "--fps", 30, "--resample", 10)
    store = stored("out")
    assert (store.steps, store.metadata["fps"]) == (10, 10)


def test_rates_are_brought_to_one(stored):
    demos = [slow.record(np.random.default_rng(0), "demo_0", 30)]
    sources = [slow.write("a.hdf5", demos, 30), slow.write("b.hdf5", demos, 10)]
    remedies = {found.kind: found.remedy for found in stored(sources).manifest.findings}
    assert "--resample" in remedies["frame_rate"]
    store = stored(sources, resample=10)
    assert list(store.episodes.lengths) == [10, 30]
    assert "frame_rate" not in [found.kind for found in store.manifest.findings]


def test_jpeg_frames_are_copied(stored, monkeypatch):
    demos = [slow.record(np.random.default_rng(0), "demo_0", 30)]
    whole = stored(slow.write("d.hdf5", demos), images="jpeg", drop="next_obs")
    monkeypatch.setattr(base, "BLOCK_BYTES", 300)
    store = stored(whole, shift="obs/camera=2", resample=10)
    assert store.read_jpeg("obs/camera", 0, store.steps) == whole.read_jpeg("obs/camera", 0, 30)[2::3]


def test_a_lost_end_is_a_timeout_and_an_idle_one_is_not(stored):
    demo = slow.record(np.random.default_rng(0), "demo_0", 30, tail=9)
    episode = {key: slow.column(demo, key) for key in ("obs/state", "action", "reward", "done")}
    episode["truncated"] = np.zeros(39, bool)
    for options, ending, flags in (
        ({"shift": "action=1"}, "truncated", [False, True]),
        ({"shift": "reward=1,done=1"}, "terminated", [True, False]),
        ({"trim_idle": True}, "terminated", [True, False]),
    ):
        store = stored([episode], **options)
        assert ENDINGS[store.episodes.endings[0]] == ending
        assert [_all(store, name)[-1] for name in ("done", "truncated")] == flags
    assert any("cuts 8 steps whose reward is not 0" in note for note in store.manifest.notes)


def test_trimming_mends_the_finding(cli, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 500)
    rng = np.random.default_rng(0)
    source = slow.write("d.hdf5", [slow.record(rng, "demo_0", 40, 30, 25), slow.record(rng, "demo_1", 40)])
    assert "first 30 of 95 steps. --trim-idle cuts" in cli("inspect", source).text
    trimmed = cli("inspect", source, "--trim-idle").text
    assert "--trim-idle cuts 53 steps from 1 episode." in trimmed
    assert "idle_start" not in trimmed


def test_a_resting_gamepad_is_trimmed(stored, tmp_path):
    controls = random_controls(40)
    for values in controls.values():
        values[:10] = values[-5:] = 0
    write_chunk(tmp_path / "shard", "video", 0, controls)
    assert stored(tmp_path / "shard", trim_idle=True).steps == 27


def test_timed_instructions_stay_with_their_steps(stored, tmp_path):
    root = write_lerobot(tmp_path / "set", random_episodes([9]), fps=10)
    add_language(root, [spoken("reach", timestamp=0.0), spoken("grasp", timestamp=0.7)], [[]] * 9)
    Path("edits.csv").write_text("episode,start\n0,3")
    epistore.export(root, "out", to="lerobot", edits="edits.csv")
    store = stored("out")
    labels = store.fields["subtask_index"].labels
    assert [labels[n] for n in _all(store, "subtask_index")] == ["reach"] * 4 + ["grasp"] * 2


def test_a_keyboard_at_rest_is_idle_and_a_discrete_move_is_not(stored):
    keys = np.zeros((100, 2))
    keys[40:44, 0], keys[60:64, 0], keys[:, 1] = 1, -1, -1
    settling = np.linspace(0, 1, 100)[:, None]
    assert stored([{"obs": settling, "action": keys}], trim_idle=True).steps == 26
    walk = {"obs": np.eye(24), "action": np.arange(24) // 3}
    assert stored([walk], trim_idle=True).steps == 24


def test_a_rate_far_below_the_recordings_leaves_one_step(stored):
    episode = {"obs": np.arange(7.0), "action": np.ones(7), "reward": np.ones(7)}
    assert _all(stored([episode], resample=1e-30, fps=30), "reward").tolist() == [7]


def test_a_gamepad_is_not_summed(stored, tmp_path):
    write_chunk(tmp_path / "shard", "video", 0, random_controls(40))
    with pytest.raises(epistore.UsageError, match="sticks and buttons are absolute"):
        stored(tmp_path / "shard", resample=5, fps=10, sum_actions="all")


def test_what_an_edit_does_not_follow_is_noted(stored):
    path = slow.write("d.hdf5", [slow.record(np.random.default_rng(0), "demo_0", 9)])
    with h5py.File(path, "r+") as file:
        file["data/demo_0/initial_state/pose"] = np.zeros((1, 7))
    notes = " ".join(stored(path, shift="action=-1", resample=10, fps=20).manifest.notes)
    assert "initial_state is still that of the recording" in notes
    assert "--fps 20 is not used" in notes


def test_a_new_task_is_the_one_that_gr00t_reads(stored, shared):
    Path("edits.csv").write_text("episode,task\n0,wipe")
    store = stored(shared / "lerobot/v20-gr00t-picknplace", edits="edits.csv", episodes="0", drop="obs/ego*")
    for name, text in (("action.task_description", "wipe"), ("validity", "valid")):
        field = store.fields[f"annotation.human.{name}"]
        assert {field.labels[number] for number in _all(store, field.name)} == {text}
    assert store.attributes(0)["tasks"] == ["wipe", "valid"]
