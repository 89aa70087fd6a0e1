"""`--images video` on sources whose packets can be kept: every frame is the source's, to the bit."""

import shutil
from pathlib import Path
from unittest import mock

import av
import numpy as np
import polars as pl
import pytest

import epistore
from epistore.converters.containers.media.video import VideoReader
from epistore.prep.frames.images import mean_errors
from epistore.store.arrays import spec
from epistore.store.codecs.video.codec import Video
from tests.support.robots import write_lerobot
from tests.support.videos import numbered, numbers_in, set_display_matrix, write_video

CAMERA = "obs/frames"
QUIET = "log-level=none"
ENCODINGS = {
    "h264": ("libx264", {"g": "2", "bf": "0"}),
    "b-frames": ("libx264", {"g": "12", "x264-params": "bframes=3:b-adapt=0:b-pyramid=normal"}),
    "open groups": ("libx264", {"g": "8", "x264-params": "bframes=3:b-adapt=0:open-gop=1"}),
    "hevc": ("libx265", {"g": "2", "x265-params": QUIET}),
    "hevc with b-frames": ("libx265", {"g": "8", "x265-params": f"{QUIET}:bframes=3:b-adapt=0"}),
    "av1": ("libsvtav1", {"g": "2"}),
    "av1 with hidden frames": ("libsvtav1", {"g": "16"}),
    "vp9": ("libvpx-vp9", {"g": "4", "deadline": "realtime"}),
}


def scenes(count, seed=0):
    """A coloured texture that drifts, so that frames lean on each other and no two are alike."""
    texture = np.random.default_rng(seed).integers(0, 256, (16, 24, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    return [np.roll(texture, (step // 96, step), (0, 1)) for step in range(count)]


def write_log(folder, steps, seed=0):
    pl.DataFrame(
        {"south": np.arange(steps) % (2 + seed) == 0, "j_left": [[-1.0, 1.0]] * steps}
    ).write_parquet(f"{folder}/play.parquet")
    return folder


def record(folder, steps=40, encoding="b-frames", suffix="mp4", seed=0, **options):
    codec, settings = ENCODINGS[encoding]
    if codec not in av.codecs_available:
        pytest.skip(f"this PyAV has no {codec}")
    write_video(Path(folder, f"play.{suffix}"), scenes(steps, seed), codec=codec, **settings | options)
    return write_log(folder, steps, seed)


def frames_of(path, name=CAMERA):
    return epistore.open(path).read([name])[name]


def decoded(sources, **options):
    """The frames as a conversion that decodes the video has them."""
    epistore.convert(sources, "decoded.zarr", images="lossless", overwrite=True, workers=1, **options)
    return frames_of("decoded.zarr")


def assert_kept(sources, **options):
    expected = decoded(sources, **options)
    with mock.patch.object(VideoReader, "read", autospec=True, side_effect=VideoReader.read) as read:
        epistore.convert(sources, "kept.zarr", images="video", workers=1, **options)
    assert sum(len(call.args[3]) for call in read.call_args_list) <= 16  # samples, for the size as JPEG
    store = epistore.open("kept.zarr")
    np.testing.assert_array_equal(frames_of("kept.zarr"), expected)
    rows = np.random.default_rng(0).permutation(len(expected))[:12]
    for row in rows.tolist():
        np.testing.assert_array_equal(store.read([CAMERA], row, row + 1)[CAMERA][0], expected[row])


def bytes_in(folder, pattern="*"):
    return sum(path.stat().st_size for path in Path(folder).rglob(pattern) if path.is_file())


@pytest.fixture
def short_chunks(monkeypatch):
    """Chunks that begin between keyframes."""
    monkeypatch.setattr(Video, "chunk_rows", lambda *_: 23)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.usefixtures("short_chunks")
def test_every_frame_is_the_sources(encoding, suffix):
    assert_kept(record("play", 120, encoding, suffix))


@pytest.mark.parametrize("encoding", ["h264", "open groups", "hevc", "av1"])
def test_the_store_is_as_large_as_the_video(encoding):
    epistore.convert(record("play", 200, encoding), "kept.zarr", images="video")
    assert bytes_in(f"kept.zarr/data/{CAMERA}", "c.0") <= 1.05 * bytes_in("play", "*.mp4")


@pytest.mark.parametrize("encoding", ["h264", "hevc", "av1", "vp9"])
@pytest.mark.parametrize("tags", [{"colorspace": "bt709"}, {"colorspace": "bt2020nc", "color_range": "pc"}])
def test_colours_follow_the_tags(encoding, tags):
    assert_kept(record("play", 8, encoding, **tags))
    assert (frames_of("kept.zarr") != decoded(record("plain", 8, encoding))).any()


def remux(source, target, shift=0, **tags):
    """Copies the packets. Those that `shift` moves before time 0 are hidden, as after `ffmpeg -ss`."""
    Path(target).parent.mkdir()
    with av.open(source) as old, av.open(target, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for packet in filter(lambda packet: packet.size, old.demux(video=0)):
            packet.pts -= shift * packet.duration
            packet.dts -= shift * packet.duration
            packet.stream = stream
            new.mux(packet)


def test_colours_that_only_the_container_names():
    untagged = decoded(record("plain", 8))
    remux("plain/play.mp4", "play/play.mkv", colorspace=1, color_range=2)
    assert_kept(write_log("play", 8))
    assert (frames_of("kept.zarr") != untagged).any()


def test_a_video_that_was_cut_between_keyframes():
    whole = decoded(record("whole"))
    remux("whole/play.mp4", "play/play.mp4", shift=5)
    assert_kept(write_log("play", 35))
    np.testing.assert_array_equal(frames_of("kept.zarr"), whole[5:])


@pytest.mark.parametrize("matrix", [(0, 1, -1, 0), (-1, 0, 0, -1), (-1, 0, 0, 1)])
def test_a_display_matrix(matrix):
    set_display_matrix(Path(record("play", 8), "play.mp4"), *matrix)
    assert_kept("play")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"episodes": "1:3"},
        {"resample": 12},
        {"shift": {CAMERA: 5}},
        {"transform": lambda episode: {name: episode[name][7:31] for name in (CAMERA, "action")}},
    ],
    ids=lambda options: next(iter(options), "merge"),
)
@pytest.mark.usefixtures("short_chunks")
def test_a_merge_of_unlike_videos_and_what_picks_from_it(options):
    kinds = ["open groups", "av1", "b-frames"]
    assert_kept([record(f"play{n}", 40, kind, seed=n) for n, kind in enumerate(kinds)], **options)


def test_a_camera_beside_a_table():
    write_video(Path("run/wrist.mp4"), scenes(20), g="4")
    np.savez("run/steps.npz", action=np.zeros((20, 2)), state=np.ones((20, 3)))
    epistore.convert("run", "decoded.zarr", images="lossless")
    epistore.convert("run", "kept.zarr", images="video")
    np.testing.assert_array_equal(frames_of("kept.zarr", "obs/wrist"), frames_of("decoded.zarr", "obs/wrist"))


def test_a_store_of_video_gives_its_packets_on():
    sources = [record("first", seed=1), record("second", encoding="hevc")]
    epistore.convert(sources, "whole.zarr", images="video")
    assert_kept("whole.zarr", episodes="1")
    np.testing.assert_array_equal(frames_of("kept.zarr"), decoded("second"))


@pytest.mark.parametrize("options", [{"flip": "horizontal"}, {"bgr": True}, {"rotate": 180}])
def test_changed_pixels_are_not_copied(options):
    expected = decoded(record("play", 8), **options)
    epistore.convert("play", "kept.zarr", images="video", **options)
    assert np.abs(frames_of("kept.zarr").astype(int) - expected).mean() < 20


@pytest.mark.parametrize(("interval", "is_kept"), [(16, True), (17, False)])
def test_rare_keyframes_are_not_kept(cli, interval, is_kept):
    record("play", 40, "h264", g=str(interval))
    result = cli("convert", "play", "-o", "kept.zarr", "--images", "video")
    assert ("packets as they are" in result.text) == is_kept
    assert np.array_equal(frames_of("kept.zarr"), decoded("play")) == is_kept


@pytest.mark.parametrize(
    ("encoding", "change"), [("h264", {"coder": "cavlc"}), ("hevc", {"colorspace": "bt709"})]
)
@pytest.mark.parametrize("is_alike", [True, False])
def test_joined_videos_are_kept_only_if_they_were_encoded_alike(cli, encoding, change, is_alike):
    """FFmpeg joins MP4 files through Annex B, which leaves each one's parameters in its keyframes."""
    record("first", 8, encoding)
    record("second", 8, encoding, seed=1, **({} if is_alike else change))
    Path("play").mkdir()
    with av.open("play/play.mp4", "w") as joined:
        for number, part in enumerate(["first", "second"]):
            with av.open(f"{part}/play.mp4") as video:
                own = video.streams.video[0]
                if not number:
                    stream = joined.add_stream_from_template(own)
                in_band = av.BitStreamFilterContext(
                    f"{encoding}_mp4toannexb", own, None if number else stream
                )
                for given in filter(lambda packet: packet.size, video.demux(own)):
                    (packet,) = in_band.filter(given)
                    packet.pts += 8 * number * packet.duration
                    packet.dts += 8 * number * packet.duration
                    packet.stream, packet.time_base = stream, own.time_base
                    joined.mux(packet)
    result = cli("convert", write_log("play", 16), "-o", "kept.zarr", "--images", "video")
    assert ("packets as they are" in result.text) == is_alike
    assert np.array_equal(frames_of("kept.zarr"), decoded("play")) == is_alike


def test_only_a_store_with_video_has_format_version_2():
    record("play", 8)
    for images, version in {"auto": 1, "lossless": 1, "video": 2}.items():
        epistore.convert("play", f"{images}.zarr", images=images)
        assert epistore.open(f"{images}.zarr").manifest.format_version == version
    assert epistore.open("auto.zarr").manifest.encodings[CAMERA] == "jpeg"


@pytest.mark.usefixtures("short_chunks")
def test_an_append_keeps_old_and_new_packets(monkeypatch):
    monkeypatch.setattr(spec, "CHUNK_BYTES", 1 << 16)
    epistore.convert(record("first"), "kept.zarr", images="video")
    whole_chunk = Path(f"kept.zarr/data/{CAMERA}/blocks/0/c.0")
    inode = whole_chunk.stat().st_ino
    epistore.append("kept.zarr", record("second", encoding="av1", seed=1))
    expected = decoded(["first", "second"])
    np.testing.assert_array_equal(frames_of("kept.zarr"), expected)
    assert whole_chunk.stat().st_ino == inode

    epistore.append("kept.zarr", record("third", seed=2, g="100"))  # has to be encoded
    np.testing.assert_array_equal(frames_of("kept.zarr")[:80], expected)
    assert np.abs(frames_of("kept.zarr")[80:].astype(int) - decoded("third")).mean() < 20
    assert epistore.verify("kept.zarr").ok
    assert epistore.open("kept.zarr").manifest.format_version == 2


def test_verify_compares_with_the_source():
    epistore.convert(record("play"), "kept.zarr", images="video")
    assert epistore.verify("kept.zarr", against="play").ok
    assert not epistore.verify("kept.zarr", against=record("other", seed=1)).ok


@pytest.mark.parametrize("place", [100, -20, -3], ids=["packet", "index", "footer"])
def test_damage_is_not_copied_into_another_store(cli, place):
    epistore.convert(record("play"), "kept.zarr", images="video")
    chunk = Path(f"kept.zarr/data/{CAMERA}/blocks/0/c.0")
    data = bytearray(chunk.read_bytes())
    data[place] ^= 1
    chunk.write_bytes(data)
    assert not epistore.verify("kept.zarr").ok
    with pytest.raises(epistore.StoreError, match="damaged"):
        epistore.open("kept.zarr").read_packets(CAMERA, 0, 40)
    with pytest.raises(epistore.EpistoreError, match="damaged"):
        epistore.convert("kept.zarr", "copy.zarr", images="video")


@pytest.mark.usefixtures("short_chunks")
def test_a_stopped_conversion_resumes(monkeypatch):
    copy, starts = Video.copy, []

    def copy_until_stopped(self, writer, source, name, start, stop):
        starts.append(start)
        if starts == [0, 23]:
            raise KeyboardInterrupt
        copy(self, writer, source, name, start, stop)

    monkeypatch.setattr(Video, "copy", copy_until_stopped)
    with pytest.raises(KeyboardInterrupt):
        epistore.convert(record("play", 60), "kept.zarr", images="video", workers=1)
    assert_kept("play", resume=True)
    assert starts == [0, 23, 23, 46]


def shared_video(root, lengths, interval):
    """A LeRobot folder whose episodes lie end to end in one video. Each frame shows its row."""
    write_lerobot(root, [{"action": np.full((n, 4), n, np.float32)} for n in lengths], video=True)
    (path,) = root.rglob("*.mp4")
    write_video(path, map(numbered, range(sum(lengths))), 30, g=str(interval), qp="0")
    return root


def camera_of(path):
    return next(name for name, field in epistore.open(path).fields.items() if field.kind == "image")


def test_episodes_that_start_between_keyframes(tmp_path):
    root = shared_video(tmp_path / "set", [13, 150, 11, 21], 8)
    epistore.convert(root, "kept.zarr", images="video", episodes="0,2,3")
    frames = frames_of("kept.zarr", camera_of("kept.zarr"))
    assert numbers_in(frames) == [*range(13), *range(163, 195)]
    assert epistore.verify("kept.zarr", against=root).ok


@pytest.mark.parametrize("interval", [8, 100], ids=["kept", "encoded"])
def test_a_folder_that_grew_is_appended(tmp_path, interval):
    root = shared_video(tmp_path / "set", [13, 11], interval)
    epistore.convert(root, "kept.zarr", images="video")
    shutil.rmtree(root)
    shared_video(root, [13, 11, 12], interval)
    epistore.append("kept.zarr", root)
    assert numbers_in(frames_of("kept.zarr", camera_of("kept.zarr"))) == list(range(36))


@pytest.mark.filterwarnings("ignore::epistore.EpistoreWarning")
@pytest.mark.parametrize(("folder", "is_kept"), [("v21-g1-partial", True), ("v20-gr00t-picknplace", False)])
def test_real_folders_come_back_frame_for_frame(shared, folder, is_kept):
    root = shared / "lerobot" / folder
    videos = sorted(root.rglob("*.mp4"))[: None if is_kept else 1]
    options = {"skip_bad": True} if is_kept else {"episodes": "0"}
    epistore.convert(root, "real.zarr", images="video", workers=2, **options)
    camera = camera_of("real.zarr")
    for path, episode in zip(videos, epistore.open("real.zarr"), strict=True):
        with av.open(path) as video:
            for stored, frame in zip(episode[camera], video.decode(video=0), strict=True):
                given = frame.to_ndarray(format="rgb24")
                if is_kept:
                    assert np.array_equal(stored, given)
                else:  # its keyframes are too far apart
                    assert mean_errors(stored[None], given[None]) < 4
    if is_kept:
        assert bytes_in(f"real.zarr/data/{camera}") <= 1.05 * sum(path.stat().st_size for path in videos)
