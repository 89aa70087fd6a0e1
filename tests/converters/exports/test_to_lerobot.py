import json
from pathlib import Path

import av
import numpy as np
import polars as pl
import pytest

import epistore
from tests.support.language import add_language, spoken
from tests.support.recordings import assert_holds, random_episodes
from tests.support.robots import write_lerobot
from tests.support.videos import numbers_in


def meta(name):
    return json.loads(Path(f"out/meta/{name}.json").read_text())


def test_episodes_are_written_a_group_at_a_time(stored, tmp_path, monkeypatch):
    monkeypatch.setattr("epistore.converters.exports.lerobot.writer._FILE_EPISODES", 2)
    episodes = random_episodes([9, 3, 1, 12, 5])
    epistore.export(write_lerobot(tmp_path / "set", episodes, video=True), "out", to="lerobot")
    assert_holds(back := stored("out"), episodes)
    assert numbers_in(back.read("obs/top")["obs/top"]) == list(range(30))
    rows, steps = (pl.read_parquet(f"out/{home}/*/*.parquet") for home in ("meta/episodes", "data"))
    assert rows["meta/episodes/file_index"].to_list() == rows["data/file_index"].to_list() == [0, 0, 1, 1, 2]
    assert rows["dataset_to_index"].to_list() == [9, 12, 13, 25, 30]
    np.testing.assert_allclose(rows["stats/action/max"].to_list(), [e["action"].max(0) for e in episodes])
    for name in ("timestamp", "frame_index", "episode_index", "index", "task_index"):
        values, stats = steps[name].to_numpy().astype(float), meta("stats")[name]
        expected = [values.std(), np.quantile(values, 0.9), 30]
        np.testing.assert_allclose(stats["std"] + stats["q90"] + stats["count"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "shape", "unit"),
    [("uint16", (16, 20), "mm"), ("uint8", (16, 20, 1), "mm"), ("float32", (16, 20, 1), "m")],
)
def test_depth_is_a_depth_image(stored, dtype, shape, unit):
    depths = (np.random.default_rng(0).random((9, *shape)) * (60_000 if dtype == "uint16" else 200)).astype(
        dtype
    )
    epistore.export(stored([{"action": np.ones((9, 1)), "obs/depth": depths}]), "out", to="lerobot")
    feature = meta("info")["features"]["observation.images.depth"]
    assert (feature["dtype"], feature["info"]) == ("image", {"is_depth_map": True, "depth_unit": unit})
    np.testing.assert_allclose(meta("stats")["observation.images.depth"]["max"], [[[depths.max()]]])
    np.testing.assert_array_equal(stored("out").episode(0)["obs/depth"], depths.reshape(9, 16, 20))


@pytest.mark.parametrize(("fps", "time"), [(None, 0.1), (5, 0.2)])
def test_language_comes_back_and_stays_with_its_frame(stored, tmp_path, fps, time):
    root = write_lerobot(tmp_path / "set", random_episodes([3, 1]), fps=10)
    events = [[], [spoken("stop", tool_calls=['{"a": 1}'])], [spoken("a"), spoken(None)], []]
    add_language(root, [spoken("reach", timestamp=0.1)], events)
    epistore.export(stored(root), "out", to="lerobot", fps=fps)
    table = pl.read_parquet("out/data/*/*.parquet")
    assert table["language_events"].to_list() == events
    assert table["language_persistent"].to_list()[2] == [spoken("reach", timestamp=float(np.float32(time)))]
    assert meta("info")["features"]["language_events"]["dtype"] == "language"


def test_other_text_does_not_take_a_language_columns_name(stored):
    store = stored([{"action": np.ones((9, 1)), "language_events": ["go"] * 9}])
    assert epistore.export(store, "out", to="lerobot").renamed == {
        "language_events": "source_language_events"
    }


def test_another_frame_rate_is_said(cli, stored, tmp_path):
    fast = stored(write_lerobot(tmp_path / "fast", random_episodes(), fps=50))
    report = epistore.export(fast, "a", to="lerobot", fps=10)
    assert "recorded at 50 fps are restamped at 10 fps" in report.notes[0]
    assert "restamped" not in cli("export", fast.path, "--to", "lerobot", "-o", "out").text
    assert meta("info")["fps"] == 50
    slow = write_lerobot(tmp_path / "slow", random_episodes([4, 5]), fps=20)
    report = epistore.export([fast.path, slow], "b", to="lerobot")
    assert any("recorded at 20 fps are restamped at 50 fps" in note for note in report.notes)


def test_video_is_tagged_with_the_colours_that_it_has(stored):
    frames = np.full((9, 32, 32, 3), [200, 30, 60], np.uint8)
    epistore.export(stored([{"action": np.ones((9, 1)), "obs/top": frames}]), "out", to="lerobot")
    with av.open(str(min(Path("out").rglob("*.mp4")))) as video:
        frame = next(video.decode(video=0))
    assert (frame.colorspace, frame.color_range) == (6, 1)  # BT.601, limited
    assert np.abs(frame.to_ndarray().ravel()[[0, 1024, 1280]] - np.array([88, 116, 200])).max() <= 1
