from pathlib import Path

import numpy as np
import pytest

import epistore
from tests.support.recordings import assert_holds, random_episodes, write_robomimic

CAMERAS = ("front", "wrist", "wrist_2")


@pytest.fixture
def episode():
    (episode,) = random_episodes([9], camera=True)
    frames = episode["obs/front"]
    episode |= {f"{side}/{name}": frames for side in ("obs", "next_obs") for name in CAMERAS}
    write_robomimic("a.hdf5", [episode])
    return episode


def assert_swapped(path, episode, cameras):
    swapped = {name: v[..., ::-1] for name, v in episode.items() if name.partition("/")[2] in cameras}
    assert_holds(epistore.open(path), [episode | swapped])


@pytest.mark.parametrize(
    ("words", "cameras"),
    [
        ("a.hdf5 --bgr", CAMERAS),
        ("--bgr a.hdf5", CAMERAS),
        ("--bgr *.hdf5", CAMERAS),
        ("--bgr -- a.hdf5", CAMERAS),
        ("--bgr wrist a.hdf5", ["wrist"]),
        ("a.hdf5 --bgr=obs/front,wrist_2", ["front", "wrist_2"]),
        ("a.hdf5 --bgr front --bgr wrist", ["front", "wrist"]),
        ("a.hdf5 --bgr wrist*", ["wrist", "wrist_2"]),
    ],
)
def test_the_flag_stands_alone_or_names_cameras(cli, episode, words, cameras):
    cli("convert", "-o", "o.zarr", "--workers", 1, "--images", "lossless", *words.split())
    assert_swapped("o.zarr", episode, cameras)


def test_named_cameras_survive_a_recipe_file_and_are_verified(cli, episode):
    cli("inspect", "a.hdf5", "--bgr", "wrist", "--save-config", "r.toml")
    epistore.convert("a.hdf5", "o.zarr", config="r.toml", images="lossless", workers=1)
    assert_swapped("o.zarr", episode, ["wrist"])
    assert epistore.verify("o.zarr", against="a.hdf5").ok
    cli("convert", "a.hdf5", "-o", "o.zarr", "--images", "lossless", "--bgr", "wrist")
    cli("convert", "a.hdf5", "-o", "o.zarr", "--images", "lossless", "--bgr", "front", status=2)


@pytest.mark.parametrize(
    ("name", "said"), [("wirst", "obs/wrist"), ("pos", "no colour camera"), ("", "empty")]
)
def test_a_name_that_is_no_colour_camera_is_refused(cli, episode, name, said):
    assert said in cli("convert", "a.hdf5", "-o", "o.zarr", f"--bgr={name}", status=2).err
    assert not Path("o.zarr").exists()


@pytest.mark.parametrize(
    ("given", "held"), [(np.True_, True), ("all", True), ([], False), ("a, b", ("a", "b"))]
)
def test_python_takes_a_switch_or_names(given, held):
    assert epistore.Recipe.of({"bgr": given}).bgr == held
