"""What findings and summaries say about edits is true when it is followed."""

from pathlib import Path

import numpy as np
import pytest

import epistore
from epistore.datasets import WindowDataset
from tests.support.chats import write_rows
from tests.support.gamepads import random_controls, write_chunk
from tests.support.motions import sound_episodes
from tests.support.recordings import write_robomimic

pytestmark = pytest.mark.filterwarnings("ignore::epistore.EpistoreWarning")


def frozen_camera():
    episodes = sound_episodes()
    episodes[2]["obs/front"][30:70] = episodes[2]["obs/front"][30]
    return write_robomimic("a.hdf5", episodes), {}


def timestamp():
    episodes = sound_episodes()
    episodes[2]["timestamp"][30:] += 0.05
    return write_robomimic("a.hdf5", episodes), {}


def over_long():
    rows = [{"prompt": "Q", "completion": "A" * length} for length in (3, 90, 5)]
    return write_rows("a.jsonl", rows), {"tokenizer": "bytes", "max_length": 50}


@pytest.mark.parametrize("write", [frozen_camera, timestamp, over_long])
def test_drop_findings_mends_what_names_it(stored, write):
    (path, options), kind = write(), write.__name__
    report = epistore.inspect(path, workers=1, **options)
    (finding,) = [own for own in report.findings if own.kind == kind]
    assert f"--drop-findings {kind}" in finding.remedy
    store = stored(path, drop_findings=kind, **options)
    assert len(store) == report.episodes - 1
    assert finding.episode_name not in store.episodes.names
    assert kind not in [own.kind for own in epistore.inspect(store, workers=1).findings]


def test_an_edits_file_cuts_frozen_frames_off(stored):
    path, _ = frozen_camera()
    (finding,) = epistore.inspect(path, workers=1).findings
    assert "--edits" in finding.remedy
    Path("edits.csv").write_text(f"episode,stop\n{finding.episode},{finding.step}\n")
    store = stored(path, edits="edits.csv")
    assert store.episodes.lengths[2] == 30
    assert "frozen_camera" not in [own.kind for own in epistore.inspect(store, workers=1).findings]


@pytest.mark.parametrize(
    ("shift", "lost"),
    [("reward=-1", ["reward"]), ("done=-1", ["done"]), ("action=1", ["reward", "done"]), ("obs=-1", [])],
)
def test_a_shift_tells_of_the_last_values_that_it_loses(shift, lost):
    last = np.arange(5) == 4
    episode = {"obs/x": np.eye(5), "action": np.eye(5), "reward": last * 1.0, "done": last}
    notes = " ".join(epistore.convert([episode], "s.zarr", shift=shift, workers=1).notes)
    assert [name for name in ("reward", "done") if f"last 1 value of {name}" in notes] == lost
    assert epistore.open("s.zarr").read("reward")["reward"].sum() == ("reward" not in lost)


def test_a_cut_gamepad_action_is_loaded_as_windows(cli):
    write_chunk(Path("in"), "v", 0, random_controls(30))
    assert "GamepadDataset" in cli("convert", "in", "-o", "whole.zarr").out
    assert "WindowDataset" in cli("convert", "in", "-o", "s.zarr", "--select", "action=0-3").out
    assert len(WindowDataset("s.zarr"))
