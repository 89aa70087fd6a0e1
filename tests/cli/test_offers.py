"""The command that an error ends with, and the recipe that a command saves."""

import os
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest

import epistore
from tests.support.recordings import random_episodes, write_robomimic


@pytest.mark.parametrize("name", ["$(echo x) `y` it's", "a\nb\x1b[2J1\\ '!\u202e", "-h"])
def test_a_shell_takes_names_from_the_data_as_text(cli, name):
    episodes = random_episodes()
    episodes[0][name] = np.zeros(2)
    words = ["inspect", "--json", "--", str(write_robomimic("my demos.hdf5", episodes))]
    run = cli(*words, status=1)
    line = run.err.splitlines()[-1]
    script = f"epistore() {{ printf '%s\\0' \"$@\"; }}\n{line}"
    printed = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    arguments = os.fsdecode(printed).split("\0")[:-1]
    assert line.isprintable()
    assert arguments == [*words[:2], *run.json["error"]["try"], *words[2:]]
    assert cli(*arguments).json["left_out"] == [name]


def test_try_is_there_when_no_flag_helps(cli):
    assert cli("inspect", "absent.hdf5", "--json", status=2).json["error"]["try"] == []
    assert cli("inspect", "--no-such-flag", "--json", status=2).json["error"]["try"] == []


def test_a_flag_that_the_command_lacks_is_not_offered(cli):
    np.savez("log.npz", obs=np.ones((9, 2, 5)), action=np.ones((9, 2, 3)))
    assert cli("inspect", "log.npz", "--json", status=1).json["error"]["try"] == ["--items", "envs"]
    run = cli("export", "log.npz", "--to", "robomimic", "-o", "o.hdf5", "--json", status=1)
    assert run.json["error"]["try"] == []


@pytest.mark.parametrize("command", [["convert", "-o", "first.zarr"], ["inspect"]])
def test_a_saved_recipe_converts_the_next_recordings(cli, command):
    for seed, day in enumerate(["monday", "tuesday"]):
        episodes = [{'"é\\cmd': e.pop("action"), **e} for e in random_episodes(seed=seed)]
        write_robomimic(f"{day}.hdf5", episodes)
    Path("old.toml").write_text("val-ratio = 0.4")
    flags = ["--map", '"é\\cmd=action', "--drop", "obs/grip", "--no-add-bos", "--config", "old.toml"]
    cli(*command, "monday.hdf5", *flags, "--workers", 1, "--save-config", "recipes/lab.toml")
    assert set(tomllib.loads(Path("recipes/lab.toml").read_text())) == {"map", "drop", "add-bos", "val-ratio"}
    cli("convert", "tuesday.hdf5", "-o", "next.zarr", "--workers", 1, "--config", "recipes/lab.toml")
    with epistore.open("next.zarr") as store:
        np.testing.assert_array_equal(list(store)[1]["action"], random_episodes(seed=1)[1]["action"])
        assert "obs/grip" not in store.fields


def test_a_saved_recipe_gives_back_every_kind_of_value(cli):
    Path("videos").mkdir()
    Path("games.json").write_text('{"Kart": 1}')
    path = write_robomimic("demos.hdf5", random_episodes(camera=True))
    flags = "--resize 8x6 --gamma 0.9 --stick-range 0:255 --videos videos --game-mapping games.json --bgr"
    cli("convert", path, "-o", "a.zarr", *flags.split(), "--workers", 1, "--save-config", "lab/r.toml")
    cli("convert", path, "-o", "b.zarr", "--workers", 1, "--config", "lab/r.toml")
    first, second = (epistore.open(name).manifest.recipe.changed() for name in ("a.zarr", "b.zarr"))
    assert second == first | {"videos": str(Path("videos").resolve())}


def test_no_recipe_is_saved_by_a_failure_or_over_a_source(cli):
    path = write_robomimic(Path("demos.hdf5"), random_episodes())
    before = path.read_bytes()
    cli("convert", path, "-o", "a.zarr", "--map", "absent=action", "--save-config", "r.toml", status=2)
    cli("convert", path, "-o", "a.zarr", "--save-config", path, status=2)
    assert [entry.name for entry in Path().iterdir()] == ["demos.hdf5"]
    assert path.read_bytes() == before
