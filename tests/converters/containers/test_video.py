import numpy as np
import pytest

from epistore.converters.containers.video import VideoReader, probe
from tests.support.videos import numbered, numbers_in, write_video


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
