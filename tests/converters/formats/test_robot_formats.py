"""ALOHA, replay buffers, Minari and ManiSkill, beyond the contract."""

import json
import shutil
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import polars as pl
import pytest
import zarr

import epistore
from tests.support.recordings import assert_holds, smooth_frames
from tests.support.robots import decoded, encoded, write_buffer

FRAMES = smooth_frames(np.random.default_rng(0), 10, 32, 32)
JPEGS = [encoded(frame) for frame in FRAMES]
PIXELS = np.stack([decoded(data) for data in JPEGS])
ACTIONS = np.arange(20, dtype=np.float32).reshape(10, 2)


def write_aloha(path, jpegs=JPEGS):
    with h5py.File(path, "w") as file:
        file.attrs["compress"], file["compress_len"] = True, [list(map(len, jpegs))]
        file["action"] = file["observations/qpos"] = file["observations/qvel"] = ACTIONS
        file["observations/images/cam_high"] = [
            np.frombuffer(data.ljust(2000, b"\0"), np.uint8) for data in jpegs
        ]
    return path


def test_aloha_keeps_its_jpeg_bytes_also_through_a_merge(stored):
    Path("in").mkdir()
    for number in (10, 2):
        write_aloha(f"in/episode_{number}.hdf5")
    store = stored("in")
    assert_holds(store, [{"obs/cam_high": PIXELS, "obs/qvel": ACTIONS}] * 2)
    assert [episode.name for episode in store] == ["episode_2", "episode_10"]
    assert stored([store, "in/episode_2.hdf5"]).read_jpeg("obs/cam_high", 0, 30) == JPEGS * 3


def test_bgr(stored):
    write_aloha("a.hdf5")
    assert_holds(stored("a.hdf5", bgr=True, images="lossless"), [{"obs/cam_high": PIXELS[..., ::-1]}])
    assert (
        np.abs(stored("a.hdf5", bgr=True).episode(0)["obs/cam_high"] - PIXELS[..., ::-1].astype(int)).mean()
        < 1
    )


@pytest.mark.parametrize("bad", [JPEGS[4][:-30], encoded(FRAMES[4, :16]), bytes(100)])
@pytest.mark.parametrize("images", ["auto", "raw"])
def test_a_bad_jpeg_is_named(cli, bad, images):
    write_aloha("a.hdf5", [*JPEGS[:4], bad, *JPEGS[5:]])
    assert (
        "field obs/cam_high, row 4"
        in cli("convert", "a.hdf5", "-o", "a.zarr", "--images", images, status=1).err
    )


@pytest.mark.parametrize("inside", [".", "buffer.zarr"])
def test_a_zipped_buffer_with_an_image_codec(stored, inside):
    root = write_buffer(Path("in/buffer.zarr"), {"eef": ACTIONS, "grip": ACTIONS[:, :1]}, [4, 10])
    (root / "data/rgb").mkdir()
    codec = {"id": "imagecodecs_jpegxl", "level": 99, "numthreads": 1, "a_setting_of_old": None}
    array = {
        "chunks": [1, 32, 32, 3],
        "shape": FRAMES.shape,
        "dtype": "|u1",
        "compressor": codec,
        "filters": None,
    }
    (root / "data/rgb/.zarray").write_text(
        json.dumps(array | {"fill_value": 0, "order": "C", "zarr_format": 2})
    )
    for row, frame in enumerate(FRAMES):
        (root / f"data/rgb/{row}.0.0.0").write_bytes(imagecodecs.jpegxl_encode(frame, lossless=True))
    archive = shutil.make_archive("a.zarr", "zip", root if inside == "." else root.parent, inside)
    store = stored(archive, action_keys="eef,grip")
    assert_holds(
        store,
        [
            {"obs/rgb": FRAMES[part], "action": ACTIONS[part][:, [0, 1, 0]]}
            for part in (slice(4), slice(4, 10))
        ],
    )


def test_float_images_are_checked_everywhere(cli, stored):
    frames = FRAMES.astype(np.float32)
    write_buffer(
        "a.zarr", {"action": ACTIONS, "img": frames, "unit": frames / 255, "depth": frames[..., 0]}, [10]
    )
    assert_holds(
        stored("a.zarr"), [{"obs/img": FRAMES, "obs/unit": frames / 255, "obs/depth": frames[..., 0]}]
    )
    frames[8, 3, 3, 0] = 256
    write_buffer("b.zarr", {"action": ACTIONS, "img": frames}, [5, 10])
    error = cli("convert", "b.zarr", "-o", "out.zarr", status=1).err
    assert ("episode 1, field obs/img, row 3" in error, "--float-images" in error) == (True, True)
    np.testing.assert_array_equal(stored("b.zarr", float_images=True).read("obs/img")["obs/img"], frames)


def test_a_buffer_that_is_incomplete_or_would_run_code(cli):
    root = write_buffer(Path("a.zarr"), {"action": ACTIONS, "state": ACTIONS}, [10])
    (root / "data/state/1.0").unlink()
    assert "data/state of a.zarr lacks 1 of its chunks" in cli("inspect", root, "--strict", status=1).text
    node = root / "data/state/.zarray"
    node.write_text(json.dumps(json.loads(node.read_text()) | {"filters": [{"id": "pickle"}]}))
    assert "could run code" in cli("inspect", root, status=1).err
    assert (
        "episodes end at row 12"
        in cli("inspect", write_buffer("b.zarr", {"action": ACTIONS}, [12]), status=1).err
    )


def test_minari_as_hdf5_and_as_arrow(stored):
    flags = {"rewards": np.arange(9.0), "terminations": np.zeros(9, bool), "truncations": np.arange(9) == 8}
    grid = np.arange(40.0).reshape(10, 2, 2)
    spaces = [{"type": "Box", "shape": [32, 32, 3]}, {"type": "Box", "shape": [2, 2]}]
    metadata = {
        "total_episodes": 1,
        "action_space": "{}",
        "observation_space": json.dumps({"type": "Tuple", "subspaces": spaces}),
    }
    for folder in ("hdf5/data", "arrow/data"):
        Path(folder, "0").mkdir(parents=True)
        Path(folder, "metadata.json").write_text(json.dumps(metadata))
    with h5py.File("hdf5/data/main_data.hdf5", "w") as file:
        file.create_group("episode_0").update(flags | {"actions": ACTIONS[:9], "observations/_index_1": grid})
        ragged = [np.frombuffer(data, np.uint8) for data in JPEGS]
        file.create_dataset("episode_0/observations/_index_0", data=ragged, dtype=h5py.vlen_dtype(np.uint8))
    observations = pl.DataFrame({"0": JPEGS, "1": grid.reshape(10, 4)}).to_struct()
    padded = {name: np.pad(values, (0, 1)) for name, values in flags.items()}
    pl.DataFrame(padded | {"actions": ACTIONS, "observations": observations}).write_ipc(
        "arrow/data/0/part-0.arrow"
    )
    for store in map(stored, ("hdf5", "arrow")):
        assert_holds(
            store,
            [{"obs/0": PIXELS[:9], "obs/1": grid[:9], "action": ACTIONS[:9], "reward": flags["rewards"]}],
        )
        np.testing.assert_array_equal(store.episode(0).final["obs/0"], PIXELS[9])
        assert (store.episode(0).ending, store.read_jpeg("obs/0", 0, 9)) == ("truncated", JPEGS[:9])


def test_real_pusht(shared, stored):
    (path,) = (shared / "dp-zarr/pusht").iterdir()
    store, root = stored(path, workers=2), zarr.open_group(path, mode="r")
    assert (len(store), store.steps, store.fields["obs/img"].dtype) == (206, 25650, "uint8")
    np.testing.assert_array_equal(store.episode_ends, root["meta/episode_ends"][:])
    for name, field in store.fields.items():
        for start in range(0, 25650, 1610):
            stop = min(start + 1610, 25650)
            assert np.array_equal(
                store.read(name, start, stop)[name], root["data"][field.source_name or name][start:stop]
            )


def test_real_maniskill(shared, stored):
    store = stored(shared / "maniskill/rl-boilerplate")
    assert (len(store), store.steps, store.metadata["env_info"]["env_id"]) == (2, 100, "PickCube-v1")
    with h5py.File(shared / "maniskill/rl-boilerplate/trajectory.h5") as file:
        for episode in store:
            assert (episode.attributes["success"], episode.ending) == (False, "truncated")
            for name in store.fields.keys() - {"rtg"}:
                rows = [*episode[name], *([episode.final[name]] if name in episode.final else [])]
                np.testing.assert_array_equal(
                    rows, file[episode.name][store.fields[name].source_name or name]
                )
    with pytest.raises(epistore.DataError, match="keeps none"):
        stored(store, only_successful=True)


def test_rotation_6d_warns_of_joints(shared, cli):
    words = "convert", shared / "lerobot/v30-rebot", "-o", "a.zarr", "--dry-run", "--json"
    assert "looks like a joint" in cli(*words, "--rotation-6d").out
    assert "looks like a joint" not in cli(*words).out


def test_an_observation_that_is_no_vector_is_named_as_not_joined(stored):
    episodes = [
        {"action": np.zeros((20, 2)), "obs/state": np.zeros((20, 5)), "obs/keypoint": np.zeros((20, 9, 2))}
    ]
    assert "to have them too: obs/keypoint." in " ".join(stored(episodes).manifest.notes)
    assert not stored(episodes, obs_keys=["state"]).manifest.notes
