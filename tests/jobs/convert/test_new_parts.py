"""A store is out of date once its recordings have another part."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.recordings import random_episodes
from tests.support.robots import write_lerobot
from tests.support.videos import numbered, write_video


def pictures():
    Path("in/0/wrist").mkdir()
    for step in range(6):
        Image.fromarray(numbered(step)).save(f"in/0/wrist/{step}.png")


def video():
    write_video(Path("in/0/wrist.mp4"), map(numbered, range(6)), 30)


@pytest.mark.parametrize(
    ("source", "add"),
    [
        ("in", lambda: Path("in/0/meta.yaml").write_text("success: true")),
        ("in", lambda: Path("in/0/instruction.txt").write_text("pick")),
        ("in", lambda: Path("in/task.txt").write_text("pick")),
        ("in", pictures),
        ("in", video),
        ("in/0/run.npz", pictures),
        ("in/0/run.npz", video),
    ],
)
def test_a_new_part(cli, source, add):
    Path("in/0").mkdir(parents=True)
    np.savez("in/0/run.npz", obs=np.ones((6, 2)), action=np.ones((6, 3)))
    words = ("convert", source, "-o", "a.zarr", "--workers", 1)
    cli(*words)
    Path("in/0/notes.md").write_text("no part")
    assert "is up to date" in cli(*words).out
    add()
    assert "is new" in cli(*words, status=2).err
    cli(*words, "--overwrite")
    assert "is up to date" in cli(*words).out


def test_a_change_in_a_linked_subfolder(cli):
    write_lerobot(Path("in"), random_episodes(), "v2.1")
    Path("in/meta").rename("elsewhere")
    Path("in/meta").symlink_to(Path("elsewhere").absolute())
    Path("elsewhere/loop").symlink_to(Path("in").absolute())
    words = ("convert", "in", "-o", "a.zarr", "--workers", 1)
    cli(*words)
    assert "is up to date" in cli(*words).out
    tasks = Path("elsewhere/tasks.jsonl")
    tasks.write_text(tasks.read_text().replace("push", "press"))
    assert "has changed" in cli(*words, status=2).err
