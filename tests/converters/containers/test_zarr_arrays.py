import imagecodecs.numcodecs
import numcodecs
import numpy as np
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
