import shlex
import shutil
from pathlib import Path

import pytest

import epistore
from epistore.converters import registry
from epistore.jobs.demo import run


def test_it_runs_again_and_ends_with_a_table_and_commands_that_work(cli, demo):
    shutil.copytree(demo, "my demo")
    shown = cli("demo", "my demo").out
    _, table, advice = shown.split("\n\n")
    assert max(map(len, shown.splitlines())) <= 80
    rows = [line.split() for line in table.splitlines()[1:]]
    assert {row[1] for row in rows} == set(registry.formats())
    assert rows[0][:4] == ["reach.hdf5", "robomimic", "24", "739"]
    assert len(epistore.open("my demo/reach.zarr")) == 24

    store, page, raw = (shlex.split(line)[1:] for line in advice.splitlines() if line.startswith("epistore"))
    assert "No findings" in cli(*store).out
    cli(*page)
    assert Path("my demo/reach.html").exists()
    assert "Error [non_finite]" in cli(*raw).text


def test_json_has_each_command_with_its_report(cli, monkeypatch):
    monkeypatch.setattr(run, "RECORDINGS", {"steps.pkl": run.RECORDINGS["steps.pkl"]})
    steps = cli("demo", "d", "--json").json["steps"]
    assert [(step["command"], step["report"]["format"]) for step in steps] == [
        ("epistore convert d/steps.pkl -o d/steps.zarr --gamma 0.99", "pickle"),
        ("epistore inspect d/steps.zarr", "epistore"),
    ]


@pytest.mark.parametrize("name", ["reach.hdf5", "teleop.h5"])
def test_a_users_files_are_left_alone(cli, name):
    Path(name).write_text("mine")
    cli("demo", ".", status=2)
    assert Path(name).read_text() == "mine"
