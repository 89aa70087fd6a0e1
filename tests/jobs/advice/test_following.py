"""Every advice, followed as a user would, leads to the right store."""

import io
import json
import pickle
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import epistore
from epistore.cli.main import app
from tests.support.recordings import write_robomimic
from tests.support.robots import write_buffer

STEPS = 12
RNG = np.random.default_rng(0)
OBS, ACTION = RNG.normal(size=(2 * STEPS, 5)), RNG.normal(size=(2 * STEPS, 2))
REWARD, DONE = RNG.normal(size=2 * STEPS), np.arange(2 * STEPS) % STEPS == STEPS - 1
NEXT = np.where(DONE[:, None], 9.0, np.roll(OBS, -1, 0))
COLUMNS = {"obs": OBS, "action": ACTION, "reward": REWARD, "done": DONE}
OWN_NAMES = {"my_obs": OBS, "motor_cmd": ACTION, "r": REWARD, "finished": DONE}


def pickled(value, name="log.pkl"):
    Path(name).write_bytes(pickle.dumps(value))
    return name


def npz(columns, name="log.npz"):
    np.savez(name, **columns)
    return name


def flat_hdf5(columns):
    with h5py.File("log.h5", "w") as file:
        file.update(columns)
    return "log.h5"


def rows_of(columns):
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def json_lines(rows, tail=""):
    Path("log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows) + tail)
    return "log.jsonl"


def halves(columns):
    return [{name: v[start : start + STEPS] for name, v in columns.items()} for start in (0, STEPS)]


def demos(first=(), second=(), more=(), name="demos.hdf5"):
    one, two = halves({"obs/state": OBS, "action": ACTION})
    return write_robomimic(name, [one | dict(first), two | dict(second), *more])


def files_that_each_disagree():
    Path("all").mkdir()
    for number, half in enumerate(halves({"obs/state": OBS, "action": ACTION})):
        write_robomimic(f"all/{number}.hdf5", [half | {f"obs/short{number}": np.zeros(3), f"x{number}": OBS}])
    return "all"


def buffer(**more):
    return write_buffer("b.zarr", {"state": OBS, **more}, [STEPS, 2 * STEPS])


def by_environment(columns):
    return {name: np.stack([v[:STEPS], v[STEPS:]], 1) for name, v in columns.items()}


OFFERS = {
    "own names in npz": lambda: npz(OWN_NAMES),
    "own names in JSON lines": lambda: json_lines(rows_of(OWN_NAMES)),
    "own names in a list of episodes": lambda: pickled(halves(OWN_NAMES)),
    "own names in flat HDF5": lambda: flat_hdf5(OWN_NAMES),
    "names that tell nothing": lambda: pickled(halves({"foo": OBS, "bar": ACTION})),
    "no action in a log": lambda: npz({"obs": OBS, "u": ACTION, "reward": REWARD, "done": DONE}),
    "no action in D4RL": lambda: flat_hdf5({"observations": OBS, "ctrl": ACTION, "terminals": DONE}),
    "no action in demos": lambda: write_robomimic("d.hdf5", halves({"obs/state": OBS, "cmd": ACTION})),
    "an action in parts": lambda: npz(
        {"obs": OBS, "steering": ACTION[:, 0], "throttle": ACTION[:, 1], "done": DONE}
    ),
    "several roots": lambda: pickled({"eval": halves(COLUMNS)[0], "train": COLUMNS}),
    "roots further down": lambda: pickled({"set": {"test": halves(COLUMNS)[0], "train": COLUMNS}}),
    "environments": lambda: npz(by_environment({"obs": OBS, "action": ACTION, "reward": REWARD})),
    "episodes": lambda: npz({"obs": OBS.reshape(2, STEPS, 5), "action": ACTION.reshape(2, STEPS, 2)}),
    "own names on two axes": lambda: npz(by_environment({"my_obs": OBS, "cmd": ACTION, "reward": REWARD})),
    "a flag of going on": lambda: pickled(list(zip(OBS, ACTION, REWARD, NEXT, ~DONE, strict=True))),
    "a field in one episode": lambda: demos({"obs/force": OBS[:STEPS]}),
    "a short array": lambda: demos({"obs/force": OBS[:3]}, {"obs/force": OBS[:3]}),
    "a name with a comma and a star": lambda: demos({"obs/a,[b]*": OBS[:STEPS]}),
    "another width of action": lambda: demos(more=[{"obs/state": OBS, "action": OBS}]),
    "the only observation differs": lambda: demos(more=[{"obs/state": ACTION, "action": ACTION}]),
    "a demo with no action": lambda: demos(more=[{"obs/state": OBS}]),
    "files that each disagree": files_that_each_disagree,
    "two names for one field": lambda: npz(COLUMNS | {"rewards": REWARD}),
    "a field that is no number": lambda: pickled(COLUMNS | {"extra": [[1], [1, 2]] * STEPS}),
    "a line that is cut off": lambda: json_lines(rows_of(COLUMNS), '{"obs": [1, 2'),
    "a short array in a replay buffer": lambda: buffer(action=ACTION, extra=np.zeros((5, 2))),
}


def assert_is_right(path="out.zarr"):
    with epistore.open(path) as store:
        assert [len(episode["action"]) for episode in store] == [STEPS, STEPS]
        np.testing.assert_array_equal(np.concatenate([episode["action"] for episode in store]), ACTION)
        (key,) = store.manifest.obs_keys
        name = key if key in store.fields else f"obs/{key}"
        np.testing.assert_array_equal(np.concatenate([episode[name] for episode in store]), OBS)


def follow(cli, *words):
    """Runs a conversion that fails, and then the command on its error's last line."""
    typed = ["convert", *map(str, words), "-o", "out.zarr", "--workers", "1", "--json"]
    run = cli(*typed, status=1)
    offered = shlex.split(run.err.splitlines()[-1])
    assert offered == ["epistore", *typed, *run.json["error"]["try"]], run.err
    return cli(*offered[1:])


@pytest.mark.parametrize("case", OFFERS)
def test_the_offered_command_gives_the_right_store(cli, case):
    follow(cli, OFFERS[case]())
    assert_is_right()


def unfinished_files():
    npz({name: values[:5] for name, values in COLUMNS.items()}, "part_1.npz")
    npz({name: values[5:] for name, values in COLUMNS.items()}, "part_2.npz")
    return "part_*.npz"


# What a summary says of a conversion that succeeds, and what a user makes of that.
HINTS = {
    "--join-files": (unfinished_files, "--join-files"),
    "--map KEY=done": (lambda: npz({"obs": OBS, "action": ACTION, "fin": DONE}), "--map fin=done"),
    "--map KEY=truncated": (
        lambda: npz({"obs": OBS, "next_obs": NEXT, "action": ACTION, "cut": DONE}),
        "--map cut=truncated",
    ),
    "--map KEY=not_done": (lambda: npz(COLUMNS | {"done": ~DONE}), "--map done=not_done"),
    "--split-on none": (
        lambda: pickled(halves(COLUMNS | {"done": np.arange(2 * STEPS) == 4})),
        "--split-on none",
    ),
    "--split-on timeout": (
        lambda: npz(COLUMNS | {"done": np.arange(2 * STEPS) % STEPS > 5, "timeouts": DONE}),
        "--split-on timeout",
    ),
}


@pytest.mark.parametrize("hint", HINTS)
def test_the_flag_that_a_summary_names_gives_the_right_store(cli, hint):
    write, flags = HINTS[hint]
    path = write()
    assert hint in cli("convert", path, "-o", "first.zarr", "--workers", 1).text
    cli("convert", path, "-o", "out.zarr", "--workers", 1, *flags.split())
    assert_is_right()


def mixed_pictures():
    encoded = []
    for step in range(2 * STEPS):
        Image.new("RGB", (16, 16), (step, 0, 0)).save(file := io.BytesIO(), "PNG" if step == 3 else "JPEG")
        encoded.append(file.getvalue())
    return pickled(COLUMNS | {"image": encoded})


def with_a_failure():
    good = [half | {"won": np.ones(STEPS, bool), "pay": np.ones(STEPS)} for half in halves(COLUMNS)]
    episodes = [*good, good[0] | {"won": np.zeros(STEPS, bool), "pay": np.zeros(STEPS)}]
    return pickled([{name: v for name, v in episode.items() if name != "reward"} for episode in episodes])


# Remedies in which the user must fill in what only they know: the first flags, the words, and the answer.
REMEDIES = {
    "flat rows": (
        lambda: json_lines(np.column_stack([OBS, ACTION, DONE]).tolist()),
        "",
        "--row-layout",
        "--row-layout obs:5,act:2,done:1",
    ),
    "success": (with_a_failure, "--only-successful", "--map KEY=success", "--map won=success"),
    "reward": (with_a_failure, "--min-return 1", "--map KEY=reward", "--map pay=reward"),
    "pictures of two kinds": (mixed_pictures, "", "--images lossless", "--images lossless"),
    "a name that is taken": (
        lambda: buffer(action=ACTION, cmd=ACTION),
        "--map cmd=action",
        "--map",
        "--map action=old",
    ),
}


@pytest.mark.parametrize("case", REMEDIES)
def test_the_remedy_of_an_error_gives_the_right_store(cli, case):
    write, first, words, answer = REMEDIES[case]
    command = ["convert", write(), "-o", "out.zarr", "--workers", 1, *first.split()]
    assert words in CliRunner().invoke(app, list(map(str, command))).stderr
    cli(*command, *answer.split())
    assert_is_right()


def test_floats_that_the_sample_of_frames_missed(cli):
    frames = np.full((24, 32, 32, 3), 7, np.float32)
    frames[13, 0, 0] = 0.5
    follow(cli, write_buffer("b.zarr", {"action": ACTION, "img": frames}, [24]))
    with epistore.open("out.zarr") as store:
        np.testing.assert_array_equal(next(iter(store))["obs/img"], frames)


@pytest.mark.parametrize(("low", "high"), [(0, 255), (-32767, 32767), (0, 65535)])
def test_raw_sticks_are_offered_their_range(cli, low, high):
    rows = [f"{step % 2},0,{(low, high)[step % 2]},{high}\n" for step in range(40)]
    Path("pad.csv").write_text("south,east,j_left_x,j_left_y\n" + "".join(rows))
    follow(cli, "pad.csv")
    with epistore.open("out.zarr") as store:
        columns = store.fields["action"].columns
        assert next(iter(store))["action"][:2, columns.index("j_left_x")].tolist() == [0, 1]


def test_an_offer_adds_to_the_users_own_keep(cli):
    follow(cli, demos({"obs/force": OBS[:STEPS]}), "--keep", "obs/*")
    assert_is_right()


def test_an_offer_keeps_what_a_recipe_file_drops(cli):
    Path("lab.toml").write_text('drop = ["obs/noise"]')
    noise = {"obs/noise": OBS[:STEPS]}
    follow(cli, demos(noise | {"obs/force": OBS[:STEPS]}, noise), "--config", "lab.toml")
    assert_is_right()


def test_every_field_that_disagrees_is_named_in_one_run(cli):
    odd = {f"obs/f{number}": np.zeros(20 + number) for number in range(15)}
    message = cli("inspect", demos(odd), "--json", status=1).json["error"]["message"]
    explanation = message.partition("\nAdd ")[0]
    assert all(name in explanation for name in odd)


def test_no_command_is_offered_that_would_leave_nothing(cli):
    rows = rows_of(COLUMNS)[:STEPS]
    rows[3]["action"] = "none"
    error = cli("inspect", json_lines(rows), "--json", status=1).json["error"]
    assert error["try"] == []
    assert "--skip-bad alone would leave little or nothing" in error["message"]


def test_a_python_error_shows_the_keywords():
    with pytest.raises(
        epistore.DataError, match=r"Try adding drop='obs/force' \(as flags: --drop obs/force\)"
    ):
        epistore.inspect(demos({"obs/force": OBS[:STEPS]}), workers=1)


def test_real_demos_of_two_schemas(cli, shared):
    report = follow(cli, shared / "robomimic/dagger-aggr").json
    assert (report["episodes"], report["steps"], report["obs_keys"]) == (19, 2280, ["eef_pos"])
