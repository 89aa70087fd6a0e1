"""What each project writes converts to the values that it reads."""

import numpy as np
import pytest


def test_lerobot(peer, stored):
    found, store = peer("lerobot", "write", "dataset"), stored("dataset", images="lossless")
    ours = store.read(list(store.fields))
    np.testing.assert_array_equal(ours["obs/state"], found["observation.state"], strict=True)
    np.testing.assert_array_equal(ours["action"], found["action"], strict=True)
    assert [episode.task for episode in store for _ in range(episode.steps)] == found["task"].tolist()
    assert store.fields["obs/state"].columns == ("x", "y", "z")
    for camera, error in {"still": 1e-3, "top": 1}.items():  # decoders round colours differently
        frames = np.moveaxis(found[f"observation.images.{camera}"], 1, -1) * 255
        assert np.abs(frames - ours[f"obs/{camera}"]).mean((1, 2, 3)).max() < error


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minari(peer, stored, data_format):
    found, store = peer("minari", "write", "home", data_format), stored("home/pole-v0")
    assert (len(store), {episode.ending for episode in store}) == (12, {"terminated", "truncated"})
    for key, expected in found.items():
        number, name = key.split(":")
        episode = store.episode(int(number))
        ours = np.concatenate([episode[name], episode.final[name][None]]) if "obs" in name else episode[name]
        np.testing.assert_array_equal(ours.reshape(expected.shape), expected, key, strict=True)


def test_zarr_2_with_image_codecs(peer, stored):
    found, store = peer("zarr2", "write", "umi.zarr.zip"), stored("umi.zarr.zip", images="lossless")
    for name in ("xl", "j2k"):
        assert np.abs(store.read(f"obs/{name}")[f"obs/{name}"] - found[f"data/{name}"].astype(int)).max() <= 1
