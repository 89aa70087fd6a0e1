import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import epistore
from tests.support.recordings import assert_holds, random_episodes, write_robomimic


@pytest.fixture
def demos(tmp_path):
    return write_robomimic(tmp_path / "demos.hdf5", random_episodes(camera=True))


def test_the_summary_ends_with_python_that_loads_the_store(cli, demos):
    lines, names = cli("convert", demos, "-o", "it's.zarr").out.splitlines(), {}
    assert "3 episodes, 42 steps" in lines[1]
    first = next(number for number, line in enumerate(lines) if line.startswith("from "))
    exec("\n".join(lines[first:]), names)
    assert len(names["data"]) == 42 - 3 * 7


def test_dry_run_writes_nothing_and_estimates_well(cli, demos, tmp_path):
    assert "obs/front" in cli("convert", demos, "-o", "a.zarr", "--dry-run").out
    guess = cli("convert", demos, "-o", "a.zarr", "--dry-run", "--json").json
    assert list(tmp_path.iterdir()) == [demos]
    real = cli("convert", demos, "-o", "a.zarr", "--json").json
    assert guess["bytes"] == pytest.approx(real["bytes"], rel=0.15)
    assert guess["files"] == pytest.approx(real["files"], rel=0.15)


def test_many_files_in_natural_order_with_a_bad_one_skipped(cli):
    Path("in").mkdir()
    parts = {number: random_episodes(seed=number) for number in (2, 10)}
    for number, episodes in parts.items():
        write_robomimic(f"in/part_{number}.hdf5", episodes)
    Path("in/part_3.hdf5").write_bytes(Path("in/part_2.hdf5").read_bytes()[:2000])
    assert "part_3.hdf5: the file is truncated" in cli("convert", "in/*.hdf5", "-o", "a.zarr", status=1).err
    assert "part_3.hdf5" in cli("convert", "in", "-o", "a.zarr", "--skip-bad").text
    assert_holds(epistore.open("a.zarr"), parts[2] + parts[10])


@pytest.mark.parametrize(("gamma", "expected"), [(1, [6, 5, 3, 30, 20]), (0.5, [2.75, 3.5, 3, 20, 20])])
@pytest.mark.parametrize("chunk_bytes", [16, 1 << 20])
def test_return_to_go(stored, monkeypatch, gamma, expected, chunk_bytes):
    monkeypatch.setattr("epistore.store.arrays.spec.CHUNK_BYTES", chunk_bytes)
    store = stored([{"action": r, "reward": r} for r in ([1, 2, 3], [10, 20])], gamma=gamma)
    assert store.read("rtg")["rtg"].tolist() == expected


@pytest.mark.parametrize(("count", "ratio", "valid"), [(10, 0.2, [0, 7]), (200, 0.02, [17, 87, 130, 153])])
def test_val_ratio(stored, count, ratio, valid):
    store = stored(random_episodes([2] * count), val_ratio=ratio)
    assert store.split("valid").tolist() == valid
    assert store.split("train").tolist() == sorted(set(range(count)) - set(valid))


def test_val_ratio_says_that_it_replaces_masks(cli):
    write_robomimic("a.hdf5", random_episodes(), {"train": [0], "valid": [1]})
    assert (
        "replaces the source's train and valid"
        in cli("convert", "a.hdf5", "-o", "a", "--val-ratio", 0.3).text
    )


def test_action_keys_and_rotation(stored):
    episode = {"action": [[9.0]], "pose": [[1, 2, 3, 0, 0, np.pi / 2]], "grip": [-1]}
    store = stored([episode], action_keys="pose,grip", rotation_6d=True)
    np.testing.assert_allclose(store.episode(0)["action"], [[1, 2, 3, 0, -1, 0, 1, 0, 0, -1]], atol=1e-12)
    assert store.episode(0)["source_action"].tolist() == [[9]]
    assert stored([episode], action_keys="grip,pose").fields["action"].columns[:2] == ("grip", "pose[0]")


def test_image_modes(stored):
    episodes = random_episodes(camera=True)
    for episode in episodes:
        episode["obs/depth"] = episode["obs/front"][..., 0].astype(np.float32)
    for mode in ("auto", "lossless", "raw"):
        assert_holds(stored(episodes, images=mode), episodes)
    errors = []
    for quality in (20, 95):
        found = stored(episodes, images="jpeg", quality=quality).episode(1)
        errors.append(np.abs(found["obs/front"] - episodes[1]["obs/front"].astype(int)).mean())
        np.testing.assert_array_equal(found["obs/depth"], episodes[1]["obs/depth"])
    assert 0 < errors[1] < 1 < errors[0] < 8


def test_resize_blends_pictures_but_not_depth(stored):
    stripes = np.tile(np.array([0, 200], np.uint8), (1, 32, 16))
    episode = {"action": [0], "obs/rgb": np.stack([stripes] * 3, -1), "obs/depth": stripes}
    found = stored([episode], resize="4x8").episode(0)
    assert found["obs/rgb"].shape == (1, 4, 8, 3)
    assert (found["obs/rgb"][:, :, 1:-1] == 100).all()
    assert set(found["obs/depth"].ravel()) <= {0, 200}


def test_nan_is_stored_warned_of_and_left_out_of_statistics():
    episodes = random_episodes()
    episodes[1]["obs/pos"][4, 2], episodes[2]["action"][0, 0] = np.nan, np.inf
    with pytest.warns(epistore.EpistoreWarning, match="action has infinity"):
        report = epistore.convert(episodes, "a.zarr")
    assert [(f.field, f.episode, f.step) for f in report.findings] == [("action", 2, 0), ("obs/pos", 1, 4)]
    store = epistore.open("a.zarr")
    assert_holds(store, episodes)
    np.testing.assert_allclose(store.stats()["obs/pos"].mean, np.nanmean(store.read("obs/pos")["obs/pos"], 0))


def test_overwrite_replaces_only_a_store(cli, demos):
    cli("convert", demos, "-o", "a.zarr")
    assert "--overwrite" in cli("convert", demos, "-o", "a.zarr", "--seed", 1, status=2).err
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    for source, target in [(demos, "mine"), (demos, demos), (demos, "."), ("a.zarr", "a.zarr")]:
        cli("convert", source, "-o", target, "--overwrite", status=2)
    assert Path("mine/notes.txt").read_text() == "keep"
    cli("convert", demos, "-o", "a.zarr", "--overwrite", "--drop", "reward")
    assert "reward" not in epistore.open("a.zarr").fields


@pytest.mark.parametrize("atomic", [True, False])
def test_a_failed_overwrite_keeps_the_old_store(monkeypatch, tmp_path, atomic):
    if not atomic:
        monkeypatch.setattr("epistore.store.writing.staging._exchange", lambda *_: False)
    old, new = random_episodes(), random_episodes(seed=1)
    epistore.convert(old, "a.zarr")
    with pytest.raises(epistore.DataError):
        epistore.convert([*new, {"action": np.ones((9, 1))}], "a.zarr", overwrite=True)
    assert_holds(epistore.open("a.zarr"), old)
    epistore.convert(new, "a.zarr", overwrite=True)
    assert_holds(epistore.open("a.zarr"), new)
    assert os.listdir(tmp_path) == ["a.zarr"]  # noqa: PTH208


STALL = """
import sys, time, epistore
from epistore.schemas.progress import Progress
class Stall(Progress):
    def start(self, label, total, unit):
        if label == "Statistics":
            open("stalled", "w").close()
            time.sleep(60)
epistore.convert(sys.argv[1], "a.zarr", overwrite=True, progress=Stall())
"""


@pytest.mark.parametrize("existed", [False, True])
def test_a_killed_conversion_is_no_store_and_blocks_nothing(cli, demos, existed):
    old = random_episodes(seed=5)
    if existed:
        epistore.convert(old, "a.zarr")
    with subprocess.Popen([sys.executable, "-c", STALL, demos]) as process:
        while not Path("stalled").exists() and process.poll() is None:
            time.sleep(0.02)
        assert "another conversion" in cli("convert", demos, "-o", "a.zarr", "--overwrite", status=1).err
        process.send_signal(signal.SIGKILL)
    if existed:
        assert_holds(epistore.open("a.zarr"), old)
    else:
        with pytest.raises(epistore.StoreError):
            epistore.open("a.zarr")
    cli("convert", demos, "-o", "a.zarr", "--overwrite")
    assert_holds(epistore.open("a.zarr"), random_episodes(camera=True))


def test_names_stay_inside_the_store_and_print_as_text(cli, tmp_path):
    names = ["../../escape", "/root", "[bold]x[/bold]", "\x1b[31mred", "zarr.json", "obs/.."]
    episodes = [{"action": np.ones((9, 1))} | {name: np.full(9, i) for i, name in enumerate(names)}]
    epistore.convert(episodes, "deep/down/a.zarr")
    assert_holds(epistore.open("deep/down/a.zarr"), episodes)
    assert all("a.zarr" in path.parts for path in tmp_path.rglob("*") if path.is_file())
    shown = cli("inspect", "deep/down/a.zarr").out
    assert "[bold]x[/bold]" in shown
    assert "\\x1b[31mred" in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_file_under_the_flags(cli, demos, encoding):
    Path("recipe.toml").write_text('gamma = 0.5\r\npred-horizon = 4\r\ndrop = ["obs/front"]\r\n', encoding)
    cli("convert", demos, "-o", "a.zarr", "--config", "recipe.toml", "--gamma", 0.9, "--no-windows")
    store = epistore.open("a.zarr")
    assert (store.manifest.recipe.gamma, store.manifest.recipe.pred_horizon, store.windows) == (0.9, 4, None)
    assert "obs/front" not in store.fields


@pytest.mark.parametrize(
    "flags",
    [
        "--val-ratio 1",
        "--gamma 2",
        "--images png",
        "--quality 50",
        "--resize 84",
        "--obs-horizon 17",
        "--seed -1",
    ],
)
def test_wrong_flags_are_usage_errors(cli, demos, flags):
    name = flags.split()[0].strip("-")
    assert name in cli("convert", demos, "-o", "a.zarr", *flags.split(), status=2).err.replace("_", "-")
