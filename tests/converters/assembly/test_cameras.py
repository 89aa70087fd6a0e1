"""Cameras in files of their own, beside a step log."""

import json
from pathlib import Path

import av
import numpy as np
import pytest

import epistore
from tests.support.frames import shade, write_pictures

STEPS = 12


def write_log(path, steps=STEPS, ends=(), **columns):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [
        {"obs": [step, 1.0], "action": [step / 4], "done": step + 1 in (*ends, steps)}
        | {name: values[step] for name, values in columns.items()}
        for step in range(steps)
    ]
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def write_video(path, count, first=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=10, options={"qmax": "1", "qmin": "1"})
        stream.height, stream.width = shade(0).shape[:2]
        for number in range(first, first + count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(shade(number), "rgb24")))
        container.mux(stream.encode())


def numbered(form, count=STEPS):
    return [form.format(number) for number in range(count)]


def shown(store, name):
    """The number that each frame tells."""
    frames = store.read([name], 0, store.steps)[name]
    return np.rint(frames.mean((1, 2, 3)) / 5).astype(int).tolist()


def cameras(store):
    return [name for name, field in store.fields.items() if field.kind == "image"]


@pytest.mark.parametrize(
    "prefix", ["IMG/", "", "C:\\sim\\IMG\\", "/home/ann/run/IMG/", " ./IMG/", "../old/IMG/", "/moved/away/"]
)
def test_a_column_of_names_is_a_camera_wherever_it_was_written(stored, prefix):
    write_pictures(Path("run/IMG"), numbered("c_{}.jpg"))
    names = [prefix + name for name in numbered("c_{}.jpg")][::-1]
    store = stored(write_log("run/log.jsonl", ends=[5], center=names))
    assert (cameras(store), "center" in store.fields) == (["obs/center"], False)
    assert shown(store, "obs/center") == list(range(STEPS))[::-1]
    assert store.read_jpeg("obs/center", 11, 12) == [Path("run/IMG/c_0.jpg").read_bytes()]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"keep": ["obs/*"]}, ["obs/center"]),
        ({"keep": ["center"]}, ["obs/center"]),
        ({"drop": ["center"]}, []),
        ({"drop": ["obs/center"]}, []),
        ({"map": ["center=obs/front"]}, ["obs/front"]),
    ],
)
def test_flags_know_a_camera_by_either_name(stored, options, expected):
    write_pictures(Path("run/IMG"), numbered("{}.png"))
    assert cameras(stored(write_log("run/log.jsonl", center=numbered("IMG/{}.png")), **options)) == expected


@pytest.mark.parametrize("way", ["dots", "absolute", "file link", "folder link"])
def test_no_picture_outside_the_source_is_read(cli, way):
    write_pictures(Path("private"), ["secret.png"])
    write_pictures(Path("run/IMG"), numbered("{}.png"))
    Path("run/IMG/link.png").symlink_to("../../private/secret.png")
    Path("run/door").symlink_to("../private")
    name = {
        "dots": "../private/secret.png",
        "absolute": str(Path("private/secret.png").absolute()),
        "file link": "IMG/link.png",
        "folder link": "door/secret.png",
    }[way]
    log = write_log("run/log.jsonl", center=[*numbered("IMG/{}.png", STEPS - 1), name])
    error = cli("convert", log, "-o", "a.zarr", "--json", status=1).out
    assert name in error
    assert "is not inside" in error


def test_pictures_next_to_the_logs_folder_are_inside_a_named_folder(stored):
    write_pictures(Path("data/pictures"), numbered("{}.png"))
    log = write_log("data/logs/log.jsonl", center=numbered("../pictures/{}.png"))
    assert shown(stored("data"), "obs/center") == list(range(STEPS))
    assert cameras(stored(log)) == []


def test_a_missing_picture_is_named_and_its_namesake_is_not_taken(cli):
    write_pictures(Path("run/a"), numbered("{}.png", 6))
    write_pictures(Path("run/b"), numbered("{}.png", 6), first=6)
    log = write_log("run/log.jsonl", ends=[6], center=numbered("/x/a/{}.png", 6) + numbered("/x/b/{}.png", 6))
    Path("run/a/3.png").unlink()
    error = cli("convert", log, "-o", "a.zarr", "--json", status=1).json["error"]
    assert "/x/a/3.png" in str(error)
    cli("convert", log, "-o", "a.zarr", *error["try"])
    assert shown(epistore.open("a.zarr"), "obs/center") == list(range(6, 12))


def test_a_damaged_picture_is_named_and_can_be_skipped(cli, stored):
    write_pictures(Path("run/wrist"), numbered("{}.jpg"))
    Path("run/wrist/2.jpg").write_text("no picture")
    log = write_log("run/log.jsonl", ends=[5])
    assert "2.jpg" in cli("convert", log, "-o", "a.zarr", "--json", status=1).out
    assert shown(stored(log, skip_bad=True), "obs/wrist") == list(range(5, 12))


@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("wrist/{}.png", "obs/wrist"),
        ("wrist/frame_{:04}.jpg", "obs/wrist"),
        ("wrist_{}.png", "obs/wrist"),
        ("{}.bmp", "obs/image"),
        ("cam0_{}.png", "obs/cam0"),
    ],
)
def test_numbered_pictures_are_a_camera_and_plots_are_none(stored, form, name):
    write_pictures(Path("run", form).parent, numbered(Path(form).name))
    write_pictures(
        Path("run"), ["logo.png", "returns.png", *numbered("plot_{}.png", 6), "seed1.png", "seed2.png"]
    )
    write_log("run/log.jsonl", ends=[5])
    store = stored("run")
    assert cameras(store) == [name]
    assert shown(store, name) == list(range(STEPS))


def test_pictures_named_by_times_are_in_the_order_of_time(stored):
    write_pictures(Path("run/rgb"), [f"{100 + number / 4}.png" for number in range(STEPS)])
    assert shown(stored(write_log("run/log.jsonl")), "obs/rgb") == list(range(STEPS))


@pytest.mark.parametrize(("count", "gone", "named"), [(12, 4, 4), (12, 11, 11), (13, None, 12), (13, 4, 4)])
def test_a_missing_or_extra_picture_is_named(cli, count, gone, named):
    write_pictures(Path("run/wrist"), numbered("{:03}.png", count))
    Path(f"run/wrist/{gone or 99:03}.png").unlink(missing_ok=True)
    write_log("run/log.jsonl")
    error = cli("convert", "run", "-o", "a.zarr", "--json", status=1).json["error"]
    assert f"{named:03}.png" in str(error)
    cli("convert", "run", "-o", "a.zarr", *error["try"])
    assert cameras(epistore.open("a.zarr")) == []


def test_a_gap_that_the_log_has_too_is_no_missing_picture(stored):
    numbers = [number for number in range(STEPS + 1) if number != 4]
    write_pictures(Path("run/wrist"), [f"{number}.png" for number in numbers])
    assert shown(stored(write_log("run/log.jsonl", frame=numbers)), "obs/wrist") == list(range(STEPS))


@pytest.mark.parametrize("form", ["ep_{}_wrist.mp4", "videos/ep_{}/wrist.mp4", "wrist/{:03}.mp4"])
def test_each_of_several_logs_has_its_own_video(stored, form):
    for place, number in enumerate((1, 2, 10)):
        write_log(f"run/ep_{number}.jsonl")
        write_video(Path("run", form.format(number)), STEPS, first=place * STEPS)
    assert shown(stored("run", images="lossless"), "obs/wrist") == list(range(3 * STEPS))


def test_a_log_of_several_episodes_has_a_video_for_each(cli, stored):
    log = write_log("run/log.jsonl", ends=[5])
    write_video("run/wrist/episode_0.mp4", 5)
    write_video("run/wrist/episode_1.mp4", 7, first=5)
    assert shown(stored(log, images="lossless"), "obs/wrist") == list(range(STEPS))
    write_video("run/wrist/episode_1.mp4", 8, first=5)
    assert "frame 7 is extra" in cli("convert", log, "-o", "a.zarr", "--json", status=1).out
    assert shown(stored(log, images="lossless", skip_bad=True), "obs/wrist") == list(range(5))


def test_frames_that_are_not_taken_get_a_warning(cli):
    write_log("data/a/log.jsonl")
    write_video("data/a/teaser.mp4", 2)
    write_pictures(Path("data/stray"), numbered("{}.png"))
    findings = cli("inspect", "data", "--json").json["findings"]
    messages = " ".join(finding["message"] for finding in findings if finding["kind"] == "left_out")
    assert "teaser.mp4" in messages
    assert "stray" in messages


def test_a_changed_picture_makes_the_store_out_of_date(cli):
    write_pictures(Path("run"), numbered("{}.png"))
    words = ("convert", write_log("run/log.jsonl"), "-o", "run/a.zarr")
    cli(*words)
    Path("run/3.png").touch()
    assert "is up to date" in cli(*words).out
    write_pictures(Path("run"), ["3.png"], first=40)
    assert "*.png has changed" in cli(*words, status=2).err


def test_beside_other_files_only_an_exact_count_makes_a_camera(cli, stored):
    log = write_log("run/log.jsonl")
    Path("run/events.jsonl").write_text('{"note": "start"}')
    write_pictures(Path("run/wrist"), numbered("{}.png"))
    assert shown(stored(log), "obs/wrist") == list(range(STEPS))
    Path("run/wrist/4.png").unlink()
    findings = cli("inspect", log, "--json").json["findings"]
    assert any("4.png is missing" in finding["message"] for finding in findings)


def test_the_next_picture_is_no_observation(stored):
    names = numbered("{}.png", STEPS + 1)
    write_pictures(Path("run"), names)
    store = stored(write_log("run/log.jsonl", image=names, next_image=names[1:]))
    assert [name for name in cameras(store) if name.startswith("obs/")] == ["obs/image"]
    assert shown(store, "next_obs/image") == list(range(1, STEPS + 1))


def test_workers_read_the_frames(stored):
    write_pictures(Path("run/wrist"), numbered("{}.jpg"))
    write_video("run/top.mp4", STEPS)
    store = stored(write_log("run/log.jsonl", ends=[5]), workers=2)
    assert shown(store, "obs/wrist") == shown(store, "obs/top") == list(range(STEPS))
