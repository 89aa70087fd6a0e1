"""What `convert` prints reads as it is meant, and its last lines give a batch."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.chats import said
from tests.support.recordings import write_robomimic

TALK = {"messages": said("user: a", "assistant: b")}
PAIR = {"prompt": "a", "chosen": "b", "rejected": "c"}


def convert(cli, source, *flags, output="a.zarr"):
    return cli("convert", source, "-o", output, "--workers", 1, *flags)


def first_batch(run):
    exec(run.out.rpartition("\n\n")[2], names := {})
    return next(iter(names["loader"]))


def write_rows(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def demos(*lengths):
    episodes = [{"obs/state": np.eye(steps, 3), "action": np.eye(steps, 2)} for steps in lengths]
    return write_robomimic("demos.hdf5", episodes)


def test_short_episodes_are_advised_a_horizon_and_not_to_be_dropped(cli):
    run = convert(cli, demos(3, 5))
    assert "With --pred-horizon 11, every episode gives a window." in run.text
    assert "--drop-findings" not in run.text
    assert "Warning" not in convert(cli, "demos.hdf5", "--pred-horizon", 11, output="b.zarr").text


@pytest.mark.parametrize(("steps", "slots"), [(1, 9), (7, 15), (8, 16)])
def test_the_lines_fit_the_window_to_short_episodes(cli, steps, slots):
    assert first_batch(convert(cli, demos(steps)))["action"].shape == (1, slots, 2)


@pytest.mark.parametrize(("steps", "slots"), [(2, 1), (16, 15), (17, 16)])
def test_the_lines_fit_the_chunk_to_a_short_gamepad_log(cli, steps, slots):
    Path("pad.csv").write_text("south,east,j_left_x,j_left_y\n" + "1,0,0.5,0.25\n" * steps)
    assert first_batch(convert(cli, "pad.csv"))["actions"].shape == (1, slots, 25)


def test_cameras_that_are_stored_alike_share_a_note(cli):
    cameras = {f"obs/{name}": np.zeros((9, 16, 16, 3), np.uint8) for name in "abc"}
    path = write_robomimic("demos.hdf5", [{"action": np.eye(9, 2), **cameras}])
    text = convert(cli, path, "--images", "jpeg").text
    assert "obs/a is stored as JPEG of quality 95, which is lossy. The same holds for obs/b, obs/c." in text


def test_one_of_a_thing_is_singular(cli):
    assert "1 episode, 9 steps" in convert(cli, demos(9)).text
    run = cli("verify", "a.zarr", "--against", demos(9, 9), "--workers", 1, status=1)
    assert "The store has 1 episode, and" in run.text


def test_a_pair_is_counted_as_one(cli):
    run = convert(cli, write_rows("pairs.jsonl", [PAIR] * 3), "--tokenizer", "bytes")
    assert "\n3 preference pairs, " in run.out
    run = cli("append", "a.zarr", write_rows("talks.jsonl", [TALK]), "--workers", 1)
    assert run.text.startswith("Added 1 conversation (")
    run = cli("append", "a.zarr", write_rows("more.jsonl", [PAIR]), "--workers", 1)
    assert run.text.startswith("Added 1 preference pair (")
    assert "\n1 conversation and 4 preference pairs, " in cli("inspect", "a.zarr").out
    assert (
        "\n1 conversation and 4 preference pairs, " in cli("export", "a.zarr", "--to", "hf", "-o", "hf").out
    )


def test_each_fault_of_a_template_has_its_own_warning(cli, smol):
    call = {"type": "function", "function": {"name": "look", "arguments": {}}}
    answer = {"role": "assistant", "content": "b", "tool_calls": [call]}
    row = {"messages": [*said("user: a"), answer], "tools": [call]}
    run = convert(cli, write_rows("a.jsonl", [row]), "--tokenizer", smol.name_or_path)
    assert run.text.count("Warning [template] The chat template does not show") == 2
