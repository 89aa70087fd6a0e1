"""Image features: their declared channels, several to a step, and damage that no checksum shows."""

import io
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import epistore
from tests.support.rlds import encoded, image, sequence, tensor, write_dataset

RNG = np.random.default_rng(0)
FRAMES = RNG.integers(0, 256, (3, 32, 48, 3), np.uint8)
JPEGS = [encoded(frame, "JPEG") for frame in FRAMES]


def dataset(feature, lists):
    record = {"steps/action": np.zeros(3, np.float32)} | {f"steps/{key}": own for key, own in lists.items()}
    return write_dataset(Path("toy"), {"action": tensor("float32"), "top": feature}, {"train": [[record]]})


def file_of(frame, mode, format, **options):
    Image.fromarray(frame).convert(mode).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def as_rgb(files):
    return np.stack([Image.open(io.BytesIO(data)).convert("RGB") for data in files])


@pytest.mark.parametrize("modes", [("L", "L", "L"), ("RGBA", "1", "RGB"), ("RGB", "L", "P")])
def test_files_get_the_three_channels_that_are_declared(stored, modes):
    files = [file_of(frame, mode, "PNG") for frame, mode in zip(FRAMES, modes, strict=True)]
    store = stored(dataset(image(-1, -1, 3), {"top": files}))
    np.testing.assert_array_equal(store.episode(0)["top"], as_rgb(files), strict=True)


def test_a_grey_jpeg_among_colour_ones_needs_lossless(cli):
    files = [JPEGS[0], file_of(FRAMES[1], "L", "JPEG"), JPEGS[2]]
    path = dataset(image(32, 48, 3), {"top": files})
    assert "--images lossless" in " ".join(cli("convert", path, "-o", "out.zarr", status=1).err.split())
    cli("convert", path, "-o", "out.zarr", "--images", "lossless")
    np.testing.assert_array_equal(epistore.open("out.zarr").episode(0)["top"], as_rgb(files))


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("uint16", 1), ("float32", 1)])
@pytest.mark.parametrize("kind", ["video", "sequence"])
def test_several_images_in_a_step_are_decoded_and_padded(stored, kind, dtype, channels):
    pixels = (RNG.random((3, 8, 12, channels)) * 255).astype(dtype)
    files = [bytes(imagecodecs.png_encode(p.view(np.uint8) if dtype == "float32" else p)) for p in pixels]
    features = {
        "video": {"video": image(-1, 8, 12, channels, dtype=dtype)["image"]},
        "sequence": sequence(image(8, 12, channels, dtype=dtype)),
    }
    lists = {"top/ragged_flat_values": files, "top/ragged_row_lengths_0": np.array([2, 0, 1])}
    episode = stored(dataset(features[kind], lists)).episode(0)
    expected = np.zeros((3, 2, *pixels.shape[1:]), dtype)
    expected[0], expected[2, 0] = pixels[:2], pixels[2]
    np.testing.assert_array_equal(episode["top"], expected, strict=True)
    assert episode["shapes/top"][:, 0].tolist() == [2, 0, 1]


DAMAGED = {
    "cut off": JPEGS[1][:-200],
    "header alone": JPEGS[1][: JPEGS[1].index(b"\xff\xda") + 14] + b"\xff\xd9",
    "cut off by the next": JPEGS[1][:-200] + JPEGS[2],
    "hole": JPEGS[1][:-500] + bytes(300) + JPEGS[1][-200:],
    "other size": encoded(FRAMES[1, :16], "JPEG"),
    "no image": b"none",
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_jpeg_that_was_damaged_before_it_was_written_is_refused(stored, damage):
    with pytest.raises(epistore.DataError) as caught:
        stored(dataset(image(32, 48, 3), {"top": [JPEGS[0], DAMAGED[damage], JPEGS[2]]}))
    assert (caught.value.field, caught.value.row) == ("top", 1)


def test_unusual_but_sound_jpegs_are_kept(stored):
    files = [
        file_of(FRAMES[0], "RGB", "JPEG", progressive=True),
        file_of(FRAMES[1], "RGB", "JPEG", optimize=True),
    ]
    store = stored(dataset(image(32, 48, 3), {"top": [*files, JPEGS[2] + bytes(9)]}))
    assert store.read_jpeg("top", 0, 3) == [*files, JPEGS[2]]
