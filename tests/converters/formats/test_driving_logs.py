"""Tables that name pictures, with a header and without."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import epistore
from tests.support.frames import shade, write_pictures

SIDES = ("center", "left", "right")


def write_udacity(header=""):
    names = [[f"{side}_2016_12_01_13_30_{step:02}_287.jpg" for side in SIDES] for step in range(6)]
    write_pictures(Path("run/IMG"), [name for row in names for name in row])
    lines = [
        ", ".join([*(f"C:\\Users\\a b\\IMG\\{name}" for name in row), f"{step / 8}", "1", "0", "3.1E-05"])
        for step, row in enumerate(names)
    ]
    Path("run/driving_log.csv").write_text(header + "\n".join(lines))
    return names


def converted(cli, source):
    """By the command that the error offers."""
    flags = cli("convert", source, "-o", "a.zarr", "--json", status=1).json["error"]["try"]
    cli("convert", source, "-o", "a.zarr", *flags)
    return epistore.open("a.zarr")


@pytest.mark.parametrize("header", ["", "center,left,right,steering,throttle,brake,speed\n"])
def test_udacitys_log(cli, stored, header):
    names = write_udacity(header)
    store = converted(cli, "run") if header else stored("run")
    assert store.read(["action"], 0, 6)["action"].tolist() == [[step / 8, 1, 0] for step in range(6)]
    for place, side in enumerate(SIDES):
        expected = [Path("run/IMG", row[place]).read_bytes() for row in names]
        assert store.read_jpeg(f"obs/{side}", 0, 6) == expected


def test_the_controls_and_cameras_of_a_known_log_can_be_chosen(stored):
    write_udacity()
    store = stored("run", action_keys=["steering"], keep=["obs/center"])
    assert {name: field.width for name, field in store.fields.items()} == {"obs/center": 1152, "action": 1}


def test_any_other_log_converts_by_the_offered_columns(cli):
    write_pictures(Path("run"), [f"{step}.png" for step in range(5)])
    Path("run/log.csv").write_text("\n".join(f"{step}.png,{step / 4},0.5" for step in range(5)))
    rows = converted(cli, "run").read(["action", "obs/image"], 0, 5)
    assert rows["action"].tolist() == [[step / 4, 0.5] for step in range(5)]
    np.testing.assert_array_equal(rows["obs/image"], [shade(step) for step in range(5)])


def test_a_table_without_its_pictures_is_an_error(cli):
    Path("log.csv").write_text("image,obs,action\na.png,1,2\nb.png,3,4")
    assert "'a.png'" in cli("convert", "log.csv", "-o", "b.zarr", status=1).err
    assert list(converted(cli, "log.csv").fields) == ["obs/state", "action"]


def test_numbered_pictures_are_not_guessed_for_interleaved_rows(cli):
    write_pictures(Path("run/wrist"), [f"{row}.png" for row in range(8)])
    Path("run/log.csv").write_text(
        "episode,obs,action\n" + "".join(f"{row % 2},{row},1\n" for row in range(8))
    )
    assert "alternate" in cli("convert", "run", "-o", "a.zarr", status=1).err


def test_each_episode_has_the_pictures_that_bear_its_id(stored):
    for episode in (7, 3):
        write_pictures(Path(f"run/episode_{episode}/wrist"), ["0.png", "1.png"], first=episode)
    Path("run/log.csv").write_text("episode,obs,action\n7,1,1\n7,2,1\n3,1,1\n3,2,1")
    frames = stored("run/log.csv").read(["obs/wrist"], 0, 4)["obs/wrist"]
    np.testing.assert_array_equal(frames, [shade(number) for number in (7, 8, 3, 4)])


def test_a_real_tensorkart_recording(stored, shared):
    store = stored(shared / "frames/mariokart", images="lossless")
    assert (store.episodes.lengths.tolist(), store.fields["action"].shape) == ([100], (5,))
    frame = store.read(["obs/image"], 10, 11)["obs/image"][0]
    np.testing.assert_array_equal(frame, Image.open(shared / "frames/mariokart/img_10.png"))


def test_a_joystick_log_is_offered_its_gamepad_columns(cli):
    Path("joystick.csv").write_text("".join(f"{step},-0.5,0.25,1,0,0\n" for step in range(5)))
    store = converted(cli, "joystick.csv")
    action = dict(zip(store.fields["action"].columns, store.read(["action"], 0, 1)["action"][0], strict=True))
    assert (action["SOUTH"], action["j_left_x"]) == (1, 0.25)
