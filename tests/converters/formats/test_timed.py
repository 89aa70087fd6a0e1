"""Episode folders whose tables and cameras have their own times."""

import json
from datetime import datetime, timedelta, timezone

import h5py
import numpy as np
import polars as pl
import pytest
from PIL import Image

import epistore
from epistore.schemas.errors import DataError, UsageError
from tests.support.videos import numbered, numbers_in, write_video

pytestmark = pytest.mark.filterwarnings("ignore::epistore.EpistoreWarning")

EPOCH = 1_700_000_000
ROWS = list(range(0, 1000, 20))  # milliseconds
FRAMES = list(range(105, 900, 50))
HELD = [time // 20 for time in FRAMES]


def date(milliseconds, hours=0):
    start = datetime.fromtimestamp(EPOCH, timezone(timedelta(hours=hours)))
    return start + timedelta(milliseconds=milliseconds)


def seconds(milliseconds):
    return EPOCH + milliseconds / 1000


def table(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame = pl.DataFrame({name: list(values) for name, values in columns.items()}, strict=False)
    frame.write_parquet(path) if path.suffix == ".parquet" else frame.write_csv(path)


def robot(folder, name="timestamp", stamp=seconds, file="robot.csv"):
    steps = np.arange(len(ROWS), dtype=float)
    table(folder / file, **{name: map(stamp, ROWS)}, state_0=steps, action_0=-steps)


def video(path, frames=16, fps=20, **options):
    write_video(path, map(numbered, range(frames)), fps, **options)


def lines(path, values):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{value}\n" for value in values))


def pictures(folder, names):
    folder.mkdir(parents=True)
    for number, name in enumerate(names):
        Image.fromarray(numbered(number)).save(folder / name)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "ep").mkdir()
    return tmp_path / "ep"


def converted(folder, **options):
    report = epistore.convert(folder, folder.parent / "out.zarr", overwrite=True, workers=1, **options)
    store = epistore.open(folder.parent / "out.zarr")
    return {name: store.read([name], 0, report.steps)[name] for name in store.fields}, report


def assert_a_row_for_each_frame(folder, cameras=("wrist",), **options):
    data, report = converted(folder, **options)
    assert data["obs/state"].ravel().tolist() == HELD
    assert (-data["action"].ravel()).tolist() == HELD
    assert data["timestamp"].tolist() == [(time - FRAMES[0]) / 1000 for time in FRAMES]
    for camera in cameras:
        assert numbers_in(data[f"obs/{camera}"]) == list(range(len(FRAMES)))
    assert not [note for note in report.notes if note.startswith("Ignored")]
    assert "left_out" not in [finding.kind for finding in report.findings]
    return report


CLOCKS = {
    "epoch s": ("timestamp", seconds),
    "epoch ms": ("time", lambda ms: EPOCH * 1000 + ms),
    "epoch us": ("t", lambda ms: (EPOCH * 1000 + ms) * 1000),
    "epoch ns": ("#timestamp [ns]", lambda ms: (EPOCH * 1000 + ms) * 10**6),
    "dates": ("datetime", lambda ms: date(ms, 2).isoformat()),
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_each_file_may_have_its_own_unit(folder, clock):
    name, stamp = CLOCKS[clock]
    robot(folder, name, stamp)
    video(folder / "wrist.mp4")
    lines(folder / "wrist_timestamps.txt", map(seconds, FRAMES))
    report = assert_a_row_for_each_frame(folder)
    assert "robot: 50 Hz, median age 10.0 ms, worst age 15.0 ms." in report.notes
    robot(folder)
    lines(folder / "wrist_timestamps.txt", map(stamp, FRAMES))
    assert_a_row_for_each_frame(folder)


def test_dates_in_parquet(folder):
    robot(folder, stamp=lambda ms: date(ms), file="robot.parquet")
    video(folder / "wrist.mp4")
    lines(folder / "wrist_timestamps.txt", ["timestamp", *map(seconds, FRAMES)])
    assert_a_row_for_each_frame(folder)


LISTS = {
    "timestamps.txt": lambda path, times: lines(path, [f"{n} {time}" for n, time in enumerate(times)]),
    "wrist_times.npy": lambda path, times: np.save(path, times),
    "wrist_timestamps.json": lambda path, times: path.write_text(json.dumps(times)),
    "wrist_timestamps.csv": lambda path, times: table(path, frame=range(len(times)), timestamp=times),
    "timestamps/wrist.txt": lines,
    "timestamps.json": lambda path, times: path.write_text(json.dumps({"wrist": times, "top": times[1:]})),
    "camera_times.csv": lambda path, times: table(path, top=np.add(times, 0.04), wrist=times),
    "wrist.csv": lambda path, times: table(path, frame_index=range(len(times)), time=times),
}


@pytest.mark.parametrize("name", LISTS)
def test_files_of_times(folder, name):
    robot(folder)
    video(folder / "wrist.mp4")
    LISTS[name](folder / name, list(map(seconds, FRAMES)))
    assert_a_row_for_each_frame(folder)


def test_the_slowest_of_numbered_cameras_gives_the_rows(folder):
    robot(folder)
    for name, times in (("cam0", range(0, 1000, 25)), ("cam1", FRAMES)):
        video(folder / f"{name}.mp4", len(times), g="4")
        lines(folder / f"{name}_timestamps.txt", map(seconds, times))
    assert_a_row_for_each_frame(folder, ["cam1"])
    data, _ = converted(folder, reference="robot", images="video")
    rows = [time for time in ROWS if FRAMES[0] <= time <= FRAMES[-1]]
    assert numbers_in(data["obs/cam0"]) == [time // 25 for time in rows]
    assert numbers_in(data["obs/cam1"]) == [(time - 105) // 50 for time in rows]
    with pytest.raises(UsageError, match="none of the chosen streams"):
        converted(folder, reference="cam2")


NAMES = {
    "seconds": lambda ms: f"{seconds(ms):.3f}.png",
    "nanoseconds": lambda ms: f"frame_{(EPOCH * 1000 + ms) * 10**6}.jpg",
    "two parts": lambda ms: f"{EPOCH}_{ms * 10**6:09}.png",
    "dates": lambda ms: date(ms).strftime("%Y%m%d_%H%M%S_%f.png"),
}


@pytest.mark.parametrize("style", NAMES)
def test_pictures_named_by_their_times(folder, style):
    robot(folder)
    pictures(folder / "wrist", map(NAMES[style], FRAMES))
    assert_a_row_for_each_frame(folder)


def test_times_in_a_folder_of_pictures(folder):
    robot(folder)
    pictures(folder / "wrist", [f"{number}.png" for number in range(len(FRAMES))])
    lines(folder / "wrist/timestamps.txt", map(seconds, FRAMES))
    assert_a_row_for_each_frame(folder)


def euroc(folder, steps):
    clock, stamp = CLOCKS["epoch ns"]
    files = [f"{number}.png" for number in range(len(FRAMES))]
    pictures(folder / "cam0/data", files)
    table(folder / "cam0/data.csv", **{clock: map(stamp, FRAMES)}, filename=files)
    table(folder / "joints/data.csv", **{clock: map(stamp, ROWS)}, elbow=steps)
    table(folder / "commands/data.csv", **{clock: map(stamp, ROWS[::2])}, speed=steps[::2])


def tum(folder, steps):
    pictures(folder / "cam0", [f"{number}.png" for number in range(len(FRAMES))])
    lines(folder / "cam0.txt", ["# images", *(f"{seconds(ms)} cam0/{n}.png" for n, ms in enumerate(FRAMES))])
    rows = np.c_[seconds(np.array(ROWS)), steps]
    np.savetxt(folder / "joints.txt", rows, "%.3f", header="timestamp elbow")
    np.savetxt(folder / "actions.csv", rows[::2], delimiter=",")


def arrays(folder, steps):
    pictures(folder / "cam0", map(NAMES["seconds"], FRAMES))
    for name, every in (("joints", 1), ("actions", 2)):
        np.save(folder / f"{name}.npy", steps[::every, None])
        np.save(folder / f"{name}_timestamps.npy", seconds(np.array(ROWS[::every])))


def rostopic(folder, steps):
    pictures(folder / "cam0", map(NAMES["seconds"], FRAMES))
    times = list(map(CLOCKS["epoch ns"][1], ROWS))
    table(folder / "joints.csv", **{"%time": times, "field.header.seq": range(50), "field.position0": steps})
    table(folder / "cmd_vel.csv", **{"%time": times[::2], "field.linear.x": steps[::2]})


@pytest.mark.parametrize("write", [euroc, tum, arrays, rostopic])
def test_layouts_with_a_file_for_each_stream(folder, write):
    write(folder, np.arange(len(ROWS), dtype=float))
    data, report = converted(folder)
    assert data["obs/joints"].ravel().tolist() == HELD
    assert data["action"].ravel().tolist() == [row // 2 * 2 for row in HELD]
    assert numbers_in(data["obs/cam0"]) == list(range(len(FRAMES)))
    assert not [note for note in report.notes if note.startswith("Ignored")]


def test_numbers_with_no_usual_name_end_the_rows_too(folder):
    pictures(folder / "wrist", map(NAMES["seconds"], FRAMES))
    with h5py.File(folder / "robot.h5", "w") as file:
        file.update(time=seconds(np.array(ROWS[:20])), torque=np.arange(20.0), action=np.ones((20, 1)))
    data, report = converted(folder)
    assert data["torque"].tolist() == HELD[:6]
    assert "ambiguous" not in [finding.kind for finding in report.findings]


@pytest.mark.parametrize(("delay", "first"), [(2, 0), (200, 10)])
def test_as_many_rows_are_aligned_only_if_their_times_are_a_row_apart(folder, delay, first):
    table(folder / "states.csv", timestamp=map(seconds, ROWS), elbow=range(50))
    table(folder / "actions.csv", timestamp=[seconds(ms + delay) for ms in ROWS], elbow=range(50))
    data, _ = converted(folder)
    assert data["obs/elbow"].ravel().tolist() == list(range(first, 50))
    assert data["action"].ravel().tolist() == list(range(50 - first))


def test_an_episode_with_as_many_frames_by_chance_is_aligned_like_the_others(folder):
    for name, frames in (("a", 50), ("b", 49)):
        robot(folder / name)
        video(folder / name / "wrist.mp4", frames)
        lines(folder / name / "wrist_timestamps.txt", [seconds(ms - 5) for ms in ROWS[:frames]])
    assert converted(folder)[0]["obs/state"].ravel().tolist() == [*range(49), *range(48)]


def test_times_of_day_pass_midnight(folder):
    def stamp(ms):
        return (datetime(2024, 5, 1, 23, 59, 59) + timedelta(milliseconds=500 + ms)).strftime("%H:%M:%S.%f")

    robot(folder, stamp=stamp)
    video(folder / "wrist.mp4")
    lines(folder / "wrist_timestamps.txt", map(stamp, FRAMES))
    assert_a_row_for_each_frame(folder)


def test_a_unit_that_nothing_tells_is_asked_for(folder):
    robot(folder, stamp=int)
    video(folder / "wrist.mp4")
    lines(folder / "wrist_timestamps.txt", FRAMES)
    with pytest.raises(DataError, match="nothing tells the unit") as caught:
        converted(folder)
    assert caught.value.flags == ["--time-unit", "ms"]
    assert_a_row_for_each_frame(folder, time_unit="ms")


def test_faults_of_a_file_of_times(folder):
    robot(folder)
    video(folder / "wrist.mp4")
    for times, cause in [
        (map(seconds, FRAMES[1:]), "15 times, but wrist has 16"),
        ([time / 1000 for time in FRAMES], "no time in common"),
        (["nan", *map(seconds, FRAMES[1:])], "row 0: the time is missing"),
    ]:
        lines(folder / "wrist_timestamps.txt", times)
        with pytest.raises(DataError, match=cause):
            converted(folder)


@pytest.mark.parametrize("column", ["state_0", "action_0"])
def test_a_bad_cell_is_not_taken_for_lost_frames(folder, column):
    robot(folder / "sound")
    frame = pl.read_csv(folder / "sound/robot.csv")
    frame[3, column] = None
    (folder / "bad").mkdir()
    frame.write_csv(folder / "bad/robot.csv")
    for name in ("bad", "sound"):
        video(folder / name / "wrist.mp4")
        lines(folder / name / "wrist_timestamps.txt", map(seconds, FRAMES))
    with pytest.raises(DataError, match=f"line 5, field {column}: the cell is empty") as caught:
        converted(folder)
    assert "frames" not in str(caught.value)
    assert (-converted(folder, skip_bad=True)[0]["action"].ravel()).tolist() == HELD
    if column == "state_0":
        assert (-converted(folder, drop="obs/state")[0]["action"].ravel()).tolist() == HELD * 2


def test_a_video_alone_has_its_own_times(folder):
    robot(folder, "time_ms", int)
    video(folder / "wrist.mp4", 20)
    assert converted(folder)[0]["obs/state"].ravel().tolist() == [frame * 50 // 20 for frame in range(20)]
    robot(folder)
    with pytest.raises(DataError, match="If they began together, add --reference wrist"):
        converted(folder)
    data, report = converted(folder, reference="wrist")
    assert len(data["action"]) == 20
    assert "ambiguous" in [finding.kind for finding in report.findings]


def test_a_frame_for_each_row_stays_so_and_a_lost_one_is_an_error(folder):
    robot(folder, "time_ms", int)
    video(folder / "wrist.mp4", 50, fps=30)
    assert numbers_in(converted(folder)[0]["obs/wrist"]) == list(range(50))
    video(folder / "wrist.mp4", 49, fps=50)
    with pytest.raises(DataError, match="49 frames for 50 steps"):
        converted(folder)


def joints_and_commands(folder, times=(0, 0.1, 0.2, 0.3, 0.4), values=(0.0, 1.0, 2.0, 3.0, 4.0)):
    table(folder / "joints.csv", time_s=times, elbow=values, wrist=values)
    table(folder / "commands.csv", time_s=[0.05, 0.25], speed=[7, 9])


@pytest.mark.parametrize(
    ("align", "expected"),
    [("hold", [0, 1, 2, 3]), ("nearest", [0, 1, 2, 3]), ("linear", [0.5, 1.5, 2.5, 3.5])],
)
def test_ticks(folder, align, expected):
    joints_and_commands(folder)
    data, report = converted(folder, rate=10, align=align)
    assert data["obs/joints"][:, 0].tolist() == expected
    assert data["action"].ravel().tolist() == [7, 7, 9, 9]
    assert data["timestamp"].tolist() == [0, 0.1, 0.2, 0.3]
    assert report.fields["obs/joints"].columns == ("elbow", "wrist")


def test_unsorted_and_repeated_times(folder):
    joints_and_commands(folder, [0, 0.2, 0.1, 0.2, 0.4], [0.0, 1.0, 2.0, 3.0, 4.0])
    data, report = converted(folder, rate=10)
    assert data["obs/joints"][:, 0].tolist() == [0, 2, 3, 3]
    assert any("goes back at 1 message" in finding.message for finding in report.findings)


def test_a_pause_is_stale_until_it_is_cut(folder):
    times = np.r_[0:10, 30:40] / 10
    table(folder / "joints.csv", time_s=times, angle=times)
    table(folder / "commands.csv", time_s=[0.0, 0.5, 3.0], speed=[1, 2, 3])
    stale = [finding for finding in converted(folder, rate=10)[1].findings if finding.kind == "stale"]
    assert [(finding.field, finding.step) for finding in stale] == [("obs/joints", 15)]
    data, report = converted(folder, rate=10, split_gap=1)
    assert report.episodes == 2
    assert "stale" not in [finding.kind for finding in report.findings]
    assert data["action"].ravel().tolist() == [1] * 5 + [2] * 5 + [3] * 10
    joints_and_commands(folder / "b")
    (folder / "a").mkdir()
    table(folder / "a/joints.csv", time_s=times, elbow=times, wrist=times)
    (folder / "commands.csv").rename(folder / "a/commands.csv")
    (folder / "joints.csv").unlink()
    assert converted(folder, rate=10, drop_findings="stale")[1].steps == 4


def test_files_are_named_by_flags(folder):
    table(folder / "follower.csv", t=np.arange(10) / 10, x=range(10))
    table(folder / "leader.csv", t=np.arange(20) / 20, x=range(20))
    with pytest.raises(DataError, match="--map NAME=action"):
        converted(folder, reference="follower")
    data, _ = converted(folder, map="leader=action")
    assert data["action"].ravel().tolist() == list(range(0, 20, 2))


@pytest.mark.parametrize(("cell", "warnings"), [(None, 1), ("(0.5)", 1), ("0.5 rad", 1), ("teleop", 0)])
def test_a_column_that_is_lost_from_a_vector_is_named(folder, cell, warnings):
    joints_and_commands(folder)
    table(folder / "commands.csv", time_s=[0.05, 0.25], dx=[7.0, 9.0], dy=[cell] * 2)
    for drop, expected in [((), warnings), ("dy", 0)]:
        data, report = converted(folder, rate=10, drop=drop)
        assert data["action"].ravel().tolist() == [7, 7, 9, 9]
        assert sum("column dy" in finding.message for finding in report.findings) == expected


@pytest.mark.parametrize("cell", ["2", "#DIV/0!"])
def test_a_column_is_dropped_from_a_vector(folder, cell):
    joints_and_commands(folder)
    table(folder / "commands.csv", time_s=[0.05, 0.25, 0.5], dx=[7.0, 9.0, 0.0], dy=["1", cell, "3"])
    data, _ = converted(folder, rate=10, drop="dy")
    assert (data["action"].ravel().tolist(), "dy" in data) == ([7, 7, 9, 9], False)


def test_the_advice_on_several_commands(folder):
    joints_and_commands(folder)
    table(folder / "gripper_cmd.csv", time_s=[0.0, 0.1, 0.3], closed=[0, 1, 0])
    with pytest.raises(DataError, match="several files hold actions") as caught:
        converted(folder)
    _, renames, _, keys = caught.value.flags
    assert converted(folder, map=renames, action_keys=keys)[0]["action"].tolist() == [
        [7, 1],
        [7, 1],
        [9, 0],
        [9, 0],
    ]


def test_whole_recordings_with_times_stay_apart(folder):
    for name, length in (("first", 20), ("second", 30)):
        table(folder / f"{name}.csv", time=np.arange(length) / 10, state=range(length), action=range(length))
    report = converted(folder, rate=5)[1]
    assert report.steps == 50
    assert "--rate changes nothing: it is for other formats." in report.notes


@pytest.mark.parametrize(("fps", "suffix"), [(30, "mp4"), (30, "mkv"), (24, "mp4"), (120, "mp4")])
def test_a_gamepad_log_gets_the_frame_on_show(folder, fps, suffix):
    table(folder / "log.parquet", south=[0, 1] * 30, east=[0] * 60, j_left=[[0.0, 0.0]] * 60)
    (folder / "log.json").write_text('{"fps": 60}')
    video(folder / f"log.{suffix}", fps, fps)
    assert numbers_in(converted(folder)[0]["obs/frames"]) == [row * fps // 60 for row in range(60)]
    video(folder / f"log.{suffix}", fps - 2, fps)
    with pytest.raises(DataError, match="shorter than the log"):
        converted(folder)


def test_a_gamepad_log_with_its_own_times(folder):
    times = np.r_[0:30, 42:60] * 1000 // 60 + 1  # it has lost twelve rows
    table(folder / "log.csv", time_ms=times, south=[0, 1] * 24, j_left_x=[0.0] * 48)
    video(folder / "log.mp4", 30, 30)
    assert numbers_in(converted(folder)[0]["obs/frames"]) == (times * 30 // 1000).tolist()
    video(folder / "log.mp4", 26, 30)
    with pytest.raises(DataError, match="shorter than the log"):
        converted(folder)


def test_the_advice_on_a_video_with_a_frame_for_each_row(folder):
    table(folder / "log.csv", south=[0, 1] * 10, j_left_x=[0.0] * 20)
    (folder / "log.json").write_text('{"fps": 60}')
    video(folder / "log.mp4", 20, 30)
    assert any("add --fps 30" in finding.message for finding in converted(folder)[1].findings)
    assert numbers_in(converted(folder, fps=30)[0]["obs/frames"]) == list(range(20))


def test_the_case_of_two_rates(shared, stored):
    store = stored(shared.parent / "cases/timed/two-rates")
    assert store.episodes.ends.tolist() == [30, 60]
    assert store.read(["action"], 0, 4)["action"][:, 0].tolist() == [-5, -7, -10, -12]
    greys = store.read(["obs/wrist"], 0, 30)["obs/wrist"].mean((1, 2, 3))
    assert np.round(greys / 4).tolist() == list(range(30))


def test_the_case_of_a_half_rate_video(shared, stored):
    store = stored(shared.parent / "cases/timed/half-rate-video")
    rows = int(store.episodes.ends[-1])
    greys = store.read(["obs/frames"], 0, rows)["obs/frames"].mean((1, 2, 3))
    assert np.round(greys / 4).tolist() == [row // 2 for row in range(rows)]


JOINTS = ["time,x", "0,0", "100,1", "200,2", "300,3", "400,4"]
COMMANDS = ["time,dx", "50,7", "250,9"]


def streams(folder, joints, commands):
    lines(folder / "joints.csv", joints)
    lines(folder / "commands.csv", commands)


def under_header(rows, units):
    return [rows[0], units, *rows[1:]]


@pytest.mark.parametrize(
    ("joints", "commands"),
    [
        (under_header(JOINTS, "ms,rad"), under_header(COMMANDS, "ms,m/s")),
        (under_header(JOINTS, "[ms],[-]"), under_header(COMMANDS, "(ms),")),
        (under_header(JOINTS, "ms,m/s^2"), ["time,dx", "50ms,7", "0.25 s,9"]),
    ],
)
def test_units_under_the_header_or_in_the_times(folder, joints, commands):
    streams(folder, joints, commands)
    data, report = converted(folder, rate=10)
    assert data["obs/joints"].ravel().tolist() == [0, 1, 2, 3]
    assert data["action"].ravel().tolist() == [7, 7, 9, 9]
    assert any("joints gives units" in note for note in report.notes)


@pytest.mark.parametrize(
    ("commands", "said"),
    [
        (["time,dx"], "commands.csv: the file has no rows"),
        (["time,dx", "min,m", "0.1,7", "0.2,9"], "its times are in min"),
        (["time,dx", "1 min,7", "2 min,9"], "found '1 min'"),
        (["time,dx", "s,m", "0.1,7", "oops,8", "0.3,9"], "line 4, field time: expected a number"),
    ],
)
def test_a_faulty_stream_is_named(cli, folder, commands, said):
    streams(folder, under_header(JOINTS, "ms,rad"), commands)
    error = cli("convert", folder, "-o", "out.zarr", "--workers", 1, status=1).err
    assert said in " ".join(error.split())
    assert "--map" not in error


def test_an_episode_with_bad_times_is_skipped_with_its_video(cli, folder):
    joints, commands = under_header(JOINTS, "ms,rad"), under_header(COMMANDS, "ms,m")
    streams(folder.with_name("good"), joints, commands)
    streams(folder, [*joints, "oops,5"], [*commands, "300,1", "oops,5"])
    for episode in (folder, folder.with_name("good")):
        video(episode / "wrist.mp4", 8)
    words = ("convert", folder.parent, "-o", "out.zarr", "--workers", 1, "--json")
    assert cli(*words, status=1).json["error"]["try"] == ["--skip-bad"]
    summary = cli(*words, "--skip-bad").json
    assert (summary["episodes"], len(summary["skipped"])) == (1, 1)
    assert "wrist.mp4" not in json.dumps([summary["findings"], summary["notes"]])


def test_a_row_of_units_in_a_lone_table_is_no_step(folder):
    lines(folder / "log.csv", ["state,action", "m,N", "1,2", "3,4"])
    data, report = converted(folder)
    assert data["action"].ravel().tolist() == [2, 4]
    assert any("gives units" in note for note in report.notes)
