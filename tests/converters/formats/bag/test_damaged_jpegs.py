"""JPEG frames are kept as they are, so their damage must be found on the way."""

from pathlib import Path

import numpy as np
import pytest
import simplejpeg

from epistore.converters.containers.media import pictures
from tests.support.bags import convert, jpeg, write_mcap

NOISE = np.random.default_rng(0).integers(0, 256, (8, 96, 128, 3), np.uint8)
FRAMES = [simplejpeg.encode_jpeg(frame) for frame in NOISE]
MIDDLE = len(FRAMES[0]) // 2


def write(frames):
    return write_mcap(Path("run.mcap"), [("/front", step, jpeg(data)) for step, data in enumerate(frames)])


def from_a_webcam(data):
    return data.replace(b"\xff\xe0\x00\x10JFIF", b"\xff\xe0\x00\x10AVI1").replace(
        b"\xff\xdb", b"\xff\xfe\0\2\xff\xdb", 1
    )


def with_a_lost_packet(data):
    return data[:MIDDLE] + data[MIDDLE + 700 :]


@pytest.mark.parametrize(
    "damaged",
    [
        pytest.param(lambda data: data[:-300], id="cut short"),
        pytest.param(lambda data: data[:MIDDLE] + b"\xff\xd9", id="cut short and ended"),
        pytest.param(lambda data: data[:MIDDLE] + bytes(512) + data[MIDDLE + 512 :], id="a hole"),
        pytest.param(lambda data: data[:MIDDLE] + b"\xff\xd8" + data[MIDDLE + 2 :], id="a marker"),
        pytest.param(lambda data: with_a_lost_packet(from_a_webcam(data)), id="a webcam's lost packet"),
        pytest.param(lambda _: simplejpeg.encode_jpeg(NOISE[0].swapaxes(0, 1).copy()), id="another size"),
    ],
)
def test_damage_is_named_by_its_row(cli, damaged):
    path = write([*FRAMES[:5], damaged(FRAMES[5]), *FRAMES[6:]])
    shown = " ".join(cli("convert", path, "-o", "out.zarr", "--workers", 1, status=1).err.split())
    assert "obs/front" in shown
    assert "row 5" in shown
    assert not Path("out.zarr").exists()


def test_only_frames_in_doubt_are_decoded(cli, monkeypatch):
    frames, decoded, sound_jpegs = list(FRAMES), set(), pictures.sound_jpegs
    frames[3], frames[6] = simplejpeg.encode_jpeg(NOISE[3] // 8), from_a_webcam(FRAMES[6])
    monkeypatch.setattr(pictures, "sound_jpegs", lambda *given: decoded.add(given[2]) or sound_jpegs(*given))
    assert list(map(bytes, convert(cli, write(frames)).read_jpeg("obs/front", 0, 8))) == frames
    assert decoded == {0, 3, 6}


def test_a_short_frame_after_another_is_in_doubt_too(cli):
    frames = [data[:MIDDLE] + b"\xff\xd9" if step in (3, 4) else data for step, data in enumerate(FRAMES)]
    shown = cli("convert", write(frames), "-o", "a.zarr", "--rate", 0.5, status=1).err
    assert "row 4" in " ".join(shown.split())


def test_inspect_finds_what_only_decoding_shows(cli):
    damaged = write([*FRAMES[:5], with_a_lost_packet(FRAMES[5]), *FRAMES[6:]]).rename("damaged.mcap")
    convert(cli, damaged, write(FRAMES))
    shown = cli("inspect", "out.zarr", "--all-frames", "--workers", 1, status=1)
    said = " ".join((shown.out + shown.err).split())
    assert "row 5" in said
    assert "--exclude" in said
    cli("verify", "out.zarr")
    store = convert(cli, damaged, "run.mcap", "--exclude", 0, "--overwrite")
    assert store.read("obs/front")["obs/front"].shape == NOISE.shape
