"""The format of docs/extending.md, installed through its entry point as pip would leave it."""

import re
import shlex
import sys
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import epistore
from epistore.converters import registry

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text()
WHEELS = np.array([[0, 0], [120, 118], [250, 240], [0, 0], [200, 200]])


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def wheels(path):
    with epistore.open(path) as store:
        return store.read(["obs/wheels"], 0, store.episodes.steps)["obs/wheels"]


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(code):
        info = tmp_path / "site/rover-1.0.dist-info"
        info.mkdir(parents=True)
        [(group, entries)] = tomllib.loads(blocks("toml")[0])["project"]["entry-points"].items()
        (info / "METADATA").write_text("Name: rover\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[{group}]\nrover = {entries['rover']}\n")
        (info.parent / "rover_format.py").write_text(code)
        monkeypatch.syspath_prepend(info.parent)
        registry.formats.cache_clear()

    Path("monday.rover").write_text(blocks("text")[0])
    np.savez("other.npz", obs=np.arange(6.0).reshape(3, 2), action=np.arange(3.0), done=[0, 0, 1])
    yield install
    sys.modules.pop("rover_format", None)
    registry.formats.cache_clear()


@pytest.fixture
def rover(install):
    install(blocks("python")[0])


def test_the_option_is_a_flag_a_recipe_key_and_a_keyword(rover, cli):
    for line in blocks("shell")[0].splitlines():
        cli(*shlex.split(line)[1:])
    Path("recipe.toml").write_text("ticks-per-metre = 250")
    cli("convert", "monday.rover", "-o", "key.zarr", "--config", "recipe.toml")
    convert = partial(epistore.convert, "monday.rover", windows=False)
    convert("keyword.zarr", config="recipe.toml", ticks_per_metre=2)
    convert("typed.zarr", format_options={"ticks_per_metre": 4})
    convert("default.zarr")
    for name, ticks in {"rover": 500, "key": 250, "keyword": 2, "typed": 4, "default": 1000}.items():
        np.testing.assert_array_equal(wheels(f"{name}.zarr"), WHEELS / ticks)


@pytest.mark.parametrize("command", ["convert", "inspect", "fit-norm", "export"])
def test_help_shows_the_option(rover, cli, command):
    expected = "Rover logs: --ticks-per-metre N Encoder ticks in a metre. Default: 1000."
    assert expected in cli(command, "--help").text


def test_a_changed_option_makes_the_store_out_of_date(rover, cli):
    convert = ("convert", "monday.rover", "-o", "a.zarr")
    cli(*convert)
    cli(*convert, "--ticks-per-metre", 1000)
    assert "--ticks-per-metre was 1000.0, and is 5.0" in cli(*convert, "--ticks-per-metre", 5, status=2).err
    cli(*convert, "--ticks-per-metre", 5, "--overwrite")
    cli(*convert, "--ticks-per-metre", 5)
    np.testing.assert_array_equal(wheels("a.zarr"), WHEELS / 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ticks_per_metre": 0}, "--ticks-per-metre must be above 0"),
        ({"ticks_per_metre": "many"}, "--ticks-per-metre cannot be 'many'"),
        ({"ticks_per_metre": np.inf}, "JSON cannot hold it"),
        ({"ticks_per_meter": 5}, "Did you mean 'ticks_per_metre'"),
        ({"format_options": {"ticks_per_meter": 5}}, "Did you mean 'ticks_per_metre'"),
    ],
)
def test_a_wrong_option_is_refused(rover, options, message):
    with pytest.raises(epistore.UsageError, match=message):
        epistore.convert("monday.rover", "a.zarr", **options)


def test_a_bad_run_is_named_and_can_be_skipped(rover, cli):
    Path("monday.rover").write_text(blocks("text")[0].replace("120 118", "120"))
    convert = ("convert", "monday.rover", "-o", "a.zarr")
    assert "monday.rover, episode hallway: a step is not four numbers" in cli(*convert, status=1).err
    cli(*convert, "--skip-bad")
    np.testing.assert_array_equal(wheels("a.zarr"), WHEELS[3:] / 1000)


@pytest.mark.parametrize("declared", ["RoverOptions", "('ticks_per_metre',)"])
def test_other_formats_convert_beside_one_with_an_option(install, cli, declared):
    install(blocks("python")[0].replace("options=RoverOptions", f"options={declared}"))
    assert cli("convert", "other.npz", "-o", "a.zarr", "--json").json["steps"] == 3
    run = cli("convert", "other.npz", "-o", "b.zarr", "--ticks-per-metre", 5)
    assert "--ticks-per-metre changes nothing" in run.text


def test_other_formats_convert_beside_a_broken_one(install):
    install("import a_package_that_is_absent")
    with pytest.warns(epistore.EpistoreWarning, match="'rover' cannot be loaded"):
        assert epistore.convert("other.npz", "a.zarr", windows=False).steps == 3


def test_an_option_that_a_command_hides_is_named(install, cli):
    more = '\n    workers: int = option(1, "Who drove.")\n'
    install(blocks("python")[0].replace("\n\nFORMAT", f"{more}\nFORMAT"))
    with pytest.warns(epistore.EpistoreWarning, match="has the option 'workers'"):
        cli("convert", "monday.rover", "-o", "a.zarr")


def test_a_switch_and_a_list_of_paths(install, cli):
    more = """
    smooth: bool = option(True, "Smooth the ticks.")
    tables: tuple[str, ...] = option((), "Calibration.", "FILE", repeatable=True, is_path=True)
"""
    install(blocks("python")[0].replace("\n\nFORMAT", f"{more}\nFORMAT"))
    Path("recipe.toml").write_text("no-smooth = true")
    Path("right.txt").write_text("1")
    convert = ("convert", "monday.rover", "-o", "a.zarr", "--tables", "left.txt", "--tables", "right.txt")
    cli(*convert, "--no-smooth")
    with epistore.open("a.zarr") as store:
        assert store.manifest.recipe.format_options == {"smooth": False, "tables": ["left.txt", "right.txt"]}
    cli(*convert, "--config", "recipe.toml")
    Path("right.txt").write_text("22")
    assert "right.txt has changed" in cli(*convert, "--no-smooth", status=2).err


def test_a_source_of_ones_own(install, cli):
    rest = "FORMAT = Format('raw-actions', __name__, ('.raw',))\nscan = lambda path, _: RawActions(path)"
    install(f"from epistore.extend import Format\n{blocks('python')[1]}\n{rest}")
    actions = np.arange(10, dtype="<f4").reshape(5, 2)
    actions.tofile("a.raw")
    cli("convert", "a.raw", "-o", "a.zarr", "--format", "raw-actions")
    cli("verify", "a.zarr", "--against", "a.raw")
    with epistore.open("a.zarr") as store:
        np.testing.assert_array_equal(store.read(["action"], 0, 5)["action"], actions)
