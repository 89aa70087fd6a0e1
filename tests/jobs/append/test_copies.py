"""A log is a copy of a stored one only if the files that are read beside it are copies too."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import epistore
from tests.jobs.append.test_append import append, convert
from tests.support.frames import write_pictures
from tests.support.gamepads import random_controls, table
from tests.support.videos import numbered, numbers_in, write_video

pytestmark = pytest.mark.filterwarnings("ignore::epistore.EpistoreWarning")
STEPS = 6


def gamepad_with_video(stem, first):
    write_video(stem.with_suffix(".mp4"), map(numbered, range(first, first + STEPS)))
    table(random_controls(STEPS)).write_parquet(stem.with_suffix(".parquet"))


def table_with_pictures(stem, first):
    write_pictures(stem, [f"{step}.bmp" for step in range(STEPS)], first)
    stem.with_suffix(".csv").write_text("obs,action\n" + "0.5,1.5\n" * STEPS)


def arrays_with_video(stem, first):
    write_video(stem / "front.mp4", map(numbered, range(first, first + STEPS)))
    np.save(stem / "actions.npy", np.ones((STEPS, 2)))
    np.save(stem / "observations.npy", np.ones((STEPS, 3)))


WRITERS = [gamepad_with_video, table_with_pictures, arrays_with_video]


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("second", ["in/monday/b", "in/tuesday/a"])
def test_the_same_log_with_other_frames_is_new(write, second):
    write(Path("in/monday/a"), 0)
    convert("in")
    write(Path(second), 20)
    assert append("in").added_episodes == 1
    assert append("in").added_episodes == 0
    store = epistore.open("s.zarr")
    (camera,) = (name for name, field in store.fields.items() if field.kind == "image")
    firsts = store.read(camera)[camera][::STEPS]
    numbers = (firsts[:, 0, 0, 0] // 5).tolist() if write is table_with_pictures else numbers_in(firsts)
    assert numbers == [0, 20]
    assert epistore.verify("s.zarr", "in", workers=1).findings == []


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("keeps_original", [True, False])
def test_a_copy_with_its_frames_is_passed_over(write, keeps_original):
    write(Path("in/a"), 0)
    convert("in")
    write(Path("in/b"), 20)
    append("in")
    shutil.copytree("in", "copy", copy_function=shutil.copy)
    if not keeps_original:
        shutil.rmtree("in")
    assert append("copy").up_to_date
    assert epistore.verify("s.zarr", "copy", workers=1).findings == []


def test_metadata_is_compared_with_that_of_the_same_log():
    Path("in").mkdir()

    def write(name, seed, game):
        table(random_controls(STEPS, seed)).write_parquet(f"in/{name}.parquet")
        Path(f"in/{name}.json").write_text(json.dumps({"game": game}))

    write("a", 0, "x")
    write("b", 1, "y")
    convert("in")
    write("c", 0, "y")
    write("d", 1, "y")
    report = append("in")
    assert (report.added_episodes, epistore.open("s.zarr").episodes.names[-1]) == (1, "c")
