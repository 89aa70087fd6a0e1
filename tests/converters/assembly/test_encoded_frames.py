"""Step logs whose cameras are JPEG or PNG bytes."""

import base64
import io
import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from tests.support.recordings import smooth_frames

FRAMES = smooth_frames(np.random.default_rng(0), 4)
OTHERS = {"action": np.ones((4, 2)), "done": np.arange(4) % 2}


def encoded(kind):
    result = []
    for frame in FRAMES:
        Image.fromarray(frame).save(file := io.BytesIO(), kind)
        result.append(file.getvalue())
    return result


def steps(frames):
    return [{"obs": {"wrist": f}, "action": [1.0, 1.0], "done": t % 2} for t, f in enumerate(frames)]


def as_pickle(value):
    Path("a.pkl").write_bytes(pickle.dumps(value))
    return "a.pkl"


def as_json(frames):
    Path("a.json").write_text(json.dumps(steps(frames)))
    return "a.json"


def as_npz(frames):
    np.savez("a.npz", **OTHERS, **{"obs/wrist": np.array(frames)})
    return "a.npz"


def as_hdf5(frames):
    with h5py.File("a.h5", "w") as file:
        file.update(OTHERS)
        camera = file.create_dataset("obs/wrist", (4,), h5py.vlen_dtype(np.uint8))
        for row, frame in enumerate(frames):
            camera[row] = np.frombuffer(frame, np.uint8)
    return "a.h5"


WRITERS = {
    "bytes": lambda frames: as_pickle(steps(frames)),
    "bytearrays": lambda frames: as_pickle(steps(map(bytearray, frames))),
    "vectors": lambda frames: as_pickle(steps(np.frombuffer(f, np.uint8)[:, None] for f in frames)),
    "base64": lambda frames: as_json(base64.b64encode(f).decode() for f in frames),
    "numbers": lambda frames: as_json(map(list, frames)),
    "npz": as_npz,
    "hdf5": as_hdf5,
}


@pytest.mark.parametrize("writer", WRITERS)
def test_jpegs_keep_their_bytes_and_pngs_their_pixels(stored, writer):
    assert stored(WRITERS[writer](encoded("JPEG"))).read_jpeg("obs/wrist", 0, 4) == encoded("JPEG")
    store = stored(WRITERS[writer](encoded("PNG")))
    np.testing.assert_array_equal(store.read("obs/wrist")["obs/wrist"], FRAMES)


def test_each_environment_gets_its_frames(stored):
    frames = encoded("PNG")
    columns = {"obs": {"wrist": [frames[:2], frames[2:]]}, "action": np.ones((2, 2, 3))}
    store = stored(as_pickle(columns), items="envs")
    np.testing.assert_array_equal(store.read("obs/wrist")["obs/wrist"], FRAMES[[0, 2, 1, 3]])


def test_a_row_that_is_no_picture(cli, stored):
    name = as_pickle(steps([None, *encoded("PNG")[1:]]))
    assert "row 0: expected a JPEG or PNG" in cli("inspect", name, status=1).err
    np.testing.assert_array_equal(stored(name, skip_bad=True).read("obs/wrist")["obs/wrist"], FRAMES[2:])
    assert "obs/wrist" not in stored(name, drop="obs/wrist").fields
