import imagecodecs.numcodecs
import numcodecs
import numpy as np
import pytest
import zarr

from tests.support.recordings import assert_holds, smooth_frames
from tests.support.robots import write_buffer


def test_the_callers_image_codec_still_writes_after_a_read(stored, monkeypatch):
    png = imagecodecs.numcodecs.Png
    monkeypatch.setitem(numcodecs.registry.codec_registry, png.codec_id, png)
    frames, actions = smooth_frames(np.random.default_rng(0), 4, 32, 32), np.ones((4, 2))
    write_buffer("a.zarr", {"action": actions}, [4])
    options = {"chunks": (1, 32, 32, 3), "compressors": png(), "zarr_format": 2}
    zarr.create_array("a.zarr/data/rgb", data=frames, **options)
    assert_holds(stored("a.zarr", images="lossless"), [{"obs/rgb": frames, "action": actions}])
    zarr.open_array("a.zarr/data/rgb")[:] = frames[::-1]
    assert_holds(stored("a.zarr", images="lossless"), [{"obs/rgb": frames[::-1]}])


@pytest.mark.parametrize("version", [2, 3])
def test_a_cut_off_blosc_chunk_is_never_filled_from_memory(version, cli, tmp_path):
    blosc = numcodecs.Blosc() if version == 2 else zarr.codecs.BloscCodec()
    noise = np.random.default_rng(0).integers(0, 256, (8, 600), np.uint8)
    root = zarr.create_group(str(tmp_path / "buffer.zarr"), zarr_format=version)
    root.create_array("meta/episode_ends", data=np.array([8]))
    root.create_array("data/action", data=noise, compressors=blosc)
    root.create_array("data/state", data=noise, compressors=blosc)
    cli("convert", tmp_path / "buffer.zarr", "-o", "whole.zarr")
    chunk = tmp_path / "buffer.zarr/data/state" / ("0.0" if version == 2 else "c/0/0")
    chunk.write_bytes(chunk.read_bytes()[:3000])
    error = cli("convert", tmp_path / "buffer.zarr", "-o", "cut.zarr", status=1).err
    assert "has 3,000 of its 4,816 bytes" in " ".join(error.split())
