"""Each request gives its own step's frame, at full size, from any encoding."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import epistore
from epistore.jobs.view import cameras
from epistore.store.reader import Store
from tests.support.videos import numbered, numbers_in
from tests.support.viewing import viewing

LENGTHS = (21, 37)
PLACES = [(position, step) for position, length in enumerate(LENGTHS) for step in range(length)]


def write_numbered(images):
    """Two cameras, whose frames show their row, and their row plus 100."""
    rows = np.split(np.arange(sum(LENGTHS)), LENGTHS[:1])
    episodes = [
        {
            "action": own[:, None].astype(np.float32),
            "obs/a": np.stack([numbered(row) for row in own]),
            "obs/b": np.stack([numbered(row + 100, 96, 192) for row in own]),
        }
        for own in rows
    ]
    epistore.convert(episodes, "data.zarr", images=images, workers=1)


def picture(page, position, camera, step):
    reply = page.get(f"/api/episodes/{position}/cameras/{camera}/{step}")
    image = Image.open(io.BytesIO(reply.body))
    assert reply.headers["Content-Type"] == image.get_format_mimetype()
    return np.asarray(image)


@pytest.mark.parametrize("images", ["lossless", "jpeg", "video"])
def test_frames_in_any_order_and_at_once(images):
    write_numbered(images)
    rows = np.random.default_rng(0).permutation(len(PLACES))
    with viewing("data.zarr") as page, ThreadPoolExecutor(4) as threads:
        both = list(
            threads.map(lambda r: [picture(page, PLACES[r][0], c, PLACES[r][1]) for c in (0, 1)], rows)
        )
    small, large = map(np.stack, zip(*both, strict=True))
    assert (small.shape[1:], large.shape[1:]) == ((32, 96, 3), (96, 192, 3))
    assert list(numbers_in(small)) == rows.tolist()
    assert list(numbers_in(large)) == (rows + 100).tolist()


def test_jpeg_passes_through():
    write_numbered("jpeg")
    with viewing("data.zarr") as page, epistore.open("data.zarr") as store:
        assert [page.get("/api/episodes/1/cameras/1/2").body] == store.read_jpeg("obs/b", 23, 24)


@pytest.mark.parametrize(("cache_bytes", "readings"), [(cameras.CACHE_BYTES, 1), (2, 2)])
def test_a_frame_is_decoded_once_if_it_fits_the_cache(monkeypatch, cache_bytes, readings):
    write_numbered("video")
    monkeypatch.setattr(cameras, "CACHE_BYTES", cache_bytes)
    read, starts = Store.read, []
    with viewing("data.zarr") as page:
        monkeypatch.setattr(Store, "read", lambda *given: starts.append(given[2]) or read(*given))
        assert list(numbers_in(np.stack([picture(page, 1, 0, step) for step in (3, 4)]))) == [24, 25]
    assert starts == [21] * readings


@pytest.mark.filterwarnings("ignore::epistore.EpistoreWarning")
def test_depth_masks_and_floats_are_visible():
    ramp = np.broadcast_to(np.linspace(0, 1, 32), (2, 16, 32))
    metres = (ramp + np.array([1, 2])[:, None, None]).astype(np.float32)
    metres[:, 0, 0] = np.nan
    frames = {
        "obs/depth": metres,
        "obs/depth_mm": (1000 + 500 * ramp).astype(np.uint16),
        "obs/floats": np.stack([ramp, 1 - ramp, 0 * ramp], 1).astype(np.float32),
        "obs/segmentation": (ramp * 2.9).astype(np.uint8),
    }
    epistore.convert([{"action": np.eye(2), **frames}], "data.zarr", workers=1)
    with viewing("data.zarr") as page:
        near, millimetres, floats, labels = (picture(page, 0, camera, 0) for camera in range(4))
        far = picture(page, 0, 0, 1)
    assert [near[1, 0], far[1, -1]] == [0, 255]
    assert abs(int(near[1, -1]) - 128) <= 2  # one scale for both frames
    assert millimetres[0, [0, -1]].tolist() == [0, 255]
    np.testing.assert_allclose(floats, 255 * np.moveaxis(frames["obs/floats"][0], 0, -1), atol=0.51)
    assert np.unique(labels.reshape(-1, 3), axis=0).tolist() == [[0, 0, 0], [46, 166, 142], [151, 83, 199]]
