"""`export --to lerobot` copies packets where they make a plain video, and else encodes the frames."""

import json
from pathlib import Path

import numpy as np
import pytest

import epistore
from tests.support.recordings import random_episodes
from tests.support.robots import write_lerobot
from tests.support.videos import numbered, numbers_in, write_video

CAMERA = "obs/top"


def episodes(lengths=(7, 10, 6)):
    ends = np.cumsum(lengths)
    return [
        {
            "action": np.zeros((steps, 2), np.float32),
            CAMERA: np.stack([numbered(row) for row in range(end - steps, end)]),
        }
        for steps, end in zip(lengths, ends, strict=True)
    ]


def exported(stored, sources, **options):
    """Whether the packets were copied, and the frames of the export."""
    report = epistore.export(sources, "out", to="lerobot", workers=1, **({"fps": 30} | options))
    is_copied = any("packets of video are copied" in note for note in report.notes)
    return is_copied, stored("out", images="lossless").read(CAMERA)[CAMERA]


@pytest.mark.parametrize("megabytes", [0, 200])
@pytest.mark.parametrize("chosen", [[0, 1, 2], [1], [0, 2]])
def test_episodes_that_start_between_keyframes_are_copied_exactly(stored, monkeypatch, megabytes, chosen):
    monkeypatch.setattr("epistore.converters.exports.lerobot.writer._VIDEO_MB", megabytes)
    store = stored(episodes(), images="video")
    is_copied, frames = exported(stored, store, episodes=chosen)
    clips = np.split(store.read(CAMERA)[CAMERA], store.episode_ends)
    expected = np.concatenate([clips[number] for number in chosen])
    assert is_copied
    np.testing.assert_array_equal(frames, expected)
    stats = json.loads(Path("out/meta/stats.json").read_text())["observation.images.top"]
    np.testing.assert_allclose(np.ravel(stats["mean"]), expected.mean((0, 1, 2)) / 255)


def test_streams_with_other_parameters_get_files_of_their_own(stored):
    stores = [stored(episodes(), images="video", crf=crf) for crf in (15, 35)]
    is_copied, frames = exported(stored, [store.path for store in stores])
    assert is_copied
    assert len(list(Path("out").rglob("*.mp4"))) == 2
    np.testing.assert_array_equal(frames, np.concatenate([store.read(CAMERA)[CAMERA] for store in stores]))


def test_episodes_with_gaps_are_encoded_again(stored):
    is_copied, frames = exported(stored, stored(episodes([12]), images="video"), resample=15)
    assert not is_copied
    assert numbers_in(frames) == list(range(0, 12, 2))


@pytest.mark.parametrize(
    ("codec", "options", "can_be_copied"),
    [
        ("libsvtav1", {"g": "2"}, True),
        ("libx264", {"g": "3", "bf": "0"}, True),
        ("libx264", {"g": "4", "bf": "2", "b_strategy": "0"}, False),
    ],
)
def test_a_lerobot_source_is_copied_unless_it_has_b_frames(stored, tmp_path, codec, options, can_be_copied):
    write_lerobot(tmp_path / "robot", random_episodes(), "v2.1", video=True)
    for path, episode in zip(sorted(tmp_path.rglob("*.mp4")), random_episodes(), strict=True):
        write_video(path, [numbered(row, 64) for row in range(len(episode["action"]))], 30, codec, **options)
    info = tmp_path / "robot/meta/info.json"
    info.write_text(info.read_text().replace("[32, 96, 3]", "[64, 96, 3]"))
    expected = stored("robot", images="lossless").read(CAMERA)[CAMERA]
    is_copied, frames = exported(stored, "robot")
    assert is_copied == can_be_copied
    assert numbers_in(frames) == numbers_in(expected)
    assert np.array_equal(frames, expected) or not can_be_copied
