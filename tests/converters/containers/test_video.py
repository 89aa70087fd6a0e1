import av
import numpy as np
import pytest

from epistore.converters.containers.media.video import VideoReader, probe
from epistore.schemas.errors import DataError
from tests.support.videos import numbered, numbers_in, set_display_matrix, write_video


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"bf": "3"}),
        ("a.mp4", "libx264", {"bf": "3", "x264-params": "open-gop=1"}),
        ("a.mkv", "libx264", {"bf": "3"}),
        ("a.webm", "libvpx-vp9", {"deadline": "realtime"}),
        ("a.avi", "mpeg4", {"bf": "2"}),
    ],
)
def test_any_range_in_any_order(tmp_path, name, codec, options):
    path = write_video(tmp_path / name, map(numbered, range(200)), codec=codec, g="24", **options)
    reader = VideoReader()
    assert probe(path).frames == 200
    for start in [197, 0, 47, 48, 23, 26, *np.random.default_rng(0).integers(0, 198, 30).tolist()]:
        frames = reader.read(path, start, np.empty((3, 32, 96, 3), np.uint8))
        assert numbers_in(frames) == [start, start + 1, start + 2]
    reader.close()


def first_frame(path):
    info, reader = probe(path), VideoReader()
    frames = reader.read(path, 0, np.empty((1, info.height, info.width, 3), np.uint8))
    reader.close()
    return frames[0]


@pytest.mark.parametrize("across", [1, -1])
@pytest.mark.parametrize("down", [1, -1])
@pytest.mark.parametrize("is_sideways", [False, True])
def test_every_rotation_and_mirror_of_a_display_matrix(tmp_path, across, down, is_sideways):
    noise = np.random.default_rng(0).integers(0, 256, (1, 16, 32, 3), np.uint8)
    stored = first_frame(write_video(tmp_path / "plain.mp4", noise))
    a, b, c, d = (0, down, across, 0) if is_sideways else (across, 0, 0, down)
    set_display_matrix(path := write_video(tmp_path / "phone.mp4", noise), a, b, c, d)
    y, x = np.indices((16, 32))
    rows, columns = b * x + d * y, a * x + c * y  # as ISO 14496-12 defines it
    np.testing.assert_array_equal(first_frame(path)[rows - rows.min(), columns - columns.min()], stored)


def test_a_slanted_display_matrix_is_refused(tmp_path):
    set_display_matrix(path := write_video(tmp_path / "a.mp4", [numbered(1)]), 0.7, 0.7, -0.7, 0.7)
    with pytest.raises(DataError, match="no multiple of 90 degrees"):
        probe(path)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "ffv1")])
@pytest.mark.parametrize("is_full_range", [False, True])
@pytest.mark.parametrize(
    ("tag", "red", "blue"),
    [(1, 0.2126, 0.0722), (2, 0.299, 0.114), (6, 0.299, 0.114), (9, 0.2627, 0.0593)],
    ids=["BT.709", "untagged", "BT.601", "BT.2020"],
)
def test_colours_follow_the_tags(tmp_path, name, codec, is_full_range, tag, red, blue):
    colour = np.array([200, 30, 60])
    luma = colour @ [red, 1 - red - blue, blue]
    yuv = np.array([luma, (colour[2] - luma) / (2 - 2 * blue), (colour[0] - luma) / (2 - 2 * red)])
    yuv = yuv + np.array([0, 128, 128]) if is_full_range else yuv * [219, 224, 224] / 255 + [16, 128, 128]
    planes = np.rint(yuv).astype(np.uint8).repeat([1024, 256, 256]).reshape(48, 32)
    frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream(codec, 30, width=32, height=32, pix_fmt="yuv420p")
        for tagged in (frame, stream.codec_context):
            tagged.colorspace, tagged.color_range = tag, 2 if is_full_range else 1
        container.mux([*stream.encode(frame), *stream.encode()])
    assert np.abs(first_frame(tmp_path / name) - colour).max() <= 3
