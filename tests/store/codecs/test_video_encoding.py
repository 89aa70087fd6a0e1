"""`--images video` on frames that have to be encoded, and what the summary says of it."""

import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import epistore
from tests.support.recordings import random_episodes, write_robomimic
from tests.support.robots import write_lerobot


def waves(steps, shape, first=0):
    """Smooth frames that move, in colours that differ."""
    height, width, *channels = shape
    step, row, column, channel = np.ogrid[first : first + steps, :height, :width, : max(channels, default=1)]
    levels = 128 + 100 * np.sin(step / 2 + row / 19 + column / 23 + 2 * channel)
    return levels.astype(np.uint8).reshape(steps, *shape)


def filmed(shape, lengths=(7, 11), **others):
    episodes = []
    for number, steps in enumerate(lengths):
        episode = {"action": np.zeros((steps, 2), np.float32), "obs/top": waves(steps, shape, 40 * number)}
        episodes.append(episode | {name: frames[:steps] for name, frames in others.items()})
    return episodes


def errors_of(store, episodes):
    given = np.concatenate([episode["obs/top"] for episode in episodes])
    return store.read("obs/top")["obs/top"].astype(float) - given


@pytest.mark.parametrize("shape", [(128, 130, 3), (129, 131, 3), (5, 3, 3), (33, 17, 1), (17, 33)])
def test_frames_of_any_size_come_back_close(stored, shape):
    episodes = filmed(shape)
    store = stored(episodes, images="video")
    assert store.manifest.encodings["obs/top"] == "video"
    assert np.abs(errors_of(store, episodes)).reshape(18, -1).mean(1).max() < 4


def test_depth_masks_and_other_layouts_stay_lossless(stored):
    rng = np.random.default_rng(0)
    others = {
        "obs/depth": rng.integers(0, 256, (11, 16, 16), np.uint8),
        "obs/range": rng.integers(0, 60_000, (11, 16, 16, 1), np.uint16),
        "obs/seg_mask": rng.integers(0, 9, (11, 16, 16, 3), np.uint8),
        "obs/alpha": rng.integers(0, 256, (11, 16, 16, 4), np.uint8),
    }
    store = stored(filmed((16, 16, 3), [11], **others), images="video")
    for name, frames in others.items():
        np.testing.assert_array_equal(store.read(name)[name], frames, strict=True)
        assert any(note.startswith(f"{name} stays lossless") for note in store.manifest.notes)


def test_crf_and_keyframes_take_effect_also_on_packets_that_could_be_kept(stored):
    episodes = filmed((48, 48, 3))
    fine, coarse = (stored(episodes, images="video", crf=crf) for crf in (10, 40))
    assert np.abs(errors_of(fine, episodes)).mean() < np.abs(errors_of(coarse, episodes)).mean() / 2
    for store, interval in ((fine, 4), (stored(fine, images="video", keyframes=7), 7)):
        needed = [len(frame.packets) for frame in store.read_packets("obs/top", 0, 18)]
        assert needed == [row % interval + 1 for row in range(18)]


def test_the_summary_has_the_true_error_and_a_dry_run_foretells_it():
    episodes = filmed((64, 64, 3), [32])
    options = {"images": "video", "crf": 30, "workers": 1}
    planned = epistore.convert(episodes, "a.zarr", dry_run=True, **options)
    made = epistore.convert(episodes, "a.zarr", **options)
    errors = errors_of(epistore.open("a.zarr"), episodes)
    pattern = r"off by (\S+) of 255 on average in 32 sampled frames \(PSNR (\S+) dB\)"
    told, foretold = (list(map(float, re.search(pattern, str(r.notes)).groups())) for r in (made, planned))
    assert told[0] == pytest.approx(np.abs(errors).mean(), abs=0.01)
    assert told[1] == pytest.approx(10 * np.log10(255**2 / (errors**2).mean()), abs=0.1)
    assert foretold == pytest.approx(told, rel=0.2)


def test_verify_allows_the_loss_and_finds_a_wrong_frame(cli):
    episodes = random_episodes()
    for episode in episodes:
        episode["obs/top"] = waves(len(episode["action"]), (32, 32, 3))
    write_robomimic("a.hdf5", episodes)
    cli("convert", "a.hdf5", "-o", "a.zarr", "--images", "video", "--crf", 30)
    assert "its worst frame is off by" in cli("verify", "a.zarr", "--against", "a.hdf5").text
    episodes[1]["obs/top"][5] = episodes[1]["obs/top"][7]
    write_robomimic("b.hdf5", episodes)
    assert "obs/top in the source at step 5" in cli("verify", "a.zarr", "--against", "b.hdf5", status=1).text


def test_video_sources_get_both_sizes_and_the_offer(cli, tmp_path, monkeypatch):
    write_lerobot(tmp_path / "robot", random_episodes(), video=True)
    sizes, others = {}, {}
    for images, other in (("auto", "video"), ("video", "jpeg")):
        report = epistore.convert("robot", f"{images}.zarr", images=images, workers=1)
        told = re.search(rf"With --images {other} the store would take about (\S+) kB", str(report.notes))
        sizes[images], others[images] = report.bytes, 1000 * float(told[1])
    assert others == pytest.approx({"auto": sizes["video"], "video": sizes["auto"]}, rel=0.1)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=5000))
    text = cli("convert", "robot", "-o", "a.zarr", "--dry-run").text
    assert "With --images video the store" in text
    assert "store less with --images video (about" in text


def test_options_that_would_do_nothing_are_refused(cli):
    write_robomimic("a.hdf5", random_episodes(camera=True))
    convert = "convert", "a.hdf5", "-o", "a.zarr"
    assert "Add --images video" in cli(*convert, "--crf", 25, status=2).err
    assert "only to video" in cli(*convert, "--images", "jpeg", "--keyframes", 2, status=2).err
    assert "from 1 to 51" in cli(*convert, "--images", "video", "--crf", 52, status=2).err
    assert "--crf 25 --keyframes 4" in cli(*convert, "--crf", 25, "--images", "video").text


def test_without_the_extra_writing_and_reading_give_the_install_command(stored, monkeypatch):
    store = stored(filmed((18, 22, 3)), images="video")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(epistore.UsageError, match="pip install av"):
        stored(filmed((18, 22, 3)), images="video")
    # This process has a decoder already.
    code = f"""
import sys; sys.modules["av"] = None
import epistore
store = epistore.open({str(store.path)!r})
print(store.read("action")["action"].shape)
store.read("obs/top")
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert run.stdout == "(18, 2)\n"
    assert "pip install av" in run.stderr


@pytest.mark.parametrize("side", [64, 128])  # with colour at full and at half the resolution
def test_frames_keep_their_brightness(stored, side):
    episodes = filmed((side, side, 3))
    store = stored(episodes, images="video", crf=10)
    assert np.abs(errors_of(store, episodes).mean((0, 1, 2))).max() < 0.4
    np.testing.assert_array_equal(
        errors_of(stored(store, images="video"), episodes), errors_of(store, episodes)
    )
