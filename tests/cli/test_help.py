"""What `--help` tells, and that it stays easy to scan."""

import re
import shlex

import pytest
import typer
from typer.testing import CliRunner

from epistore.cli.main import app
from tests.support.recordings import random_episodes, write_robomimic

COMMANDS = typer.main.get_command(app).commands


def help_of(command, columns=80):
    return CliRunner().invoke(app, [command, "--help"], env={"COLUMNS": str(columns)}).stdout


def explained_flags(text):
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+).*  \S", text, re.MULTILINE))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_named_and_explained_here_or_by_convert(command):
    text = help_of(command)
    flags = {name for param in COMMANDS[command].params for name in param.opts if name.startswith("--")}
    assert flags <= set(text.split())
    assert flags <= explained_flags(text) | explained_flags(help_of("convert"))


@pytest.mark.parametrize("columns", [80, 120])
@pytest.mark.parametrize("command", COMMANDS)
def test_lines_fit_and_no_flag_is_broken(command, columns):
    lines = help_of(command, columns).splitlines()
    assert max(map(len, lines)) < columns
    assert not [line for line in lines if line.endswith("-")]


def test_panels_for_any_data_come_before_those_of_formats():
    titles = re.findall(r"^(\w+).*:$", help_of("convert"), re.MULTILINE)
    assert titles[:3] == ["Examples", "Arguments", "Options"]
    assert titles[-5:] == ["Step", "Timed", "ROS", "Gamepad", "Conversations"]


def test_other_commands_do_not_repeat_the_help_of_convert():
    assert "--stick-range" not in explained_flags(help_of("inspect"))
    assert "--for" in explained_flags(help_of("fit-norm"))


def test_the_examples_of_the_top_help_run(cli):
    write_robomimic("demos.hdf5", random_episodes())
    examples = re.findall(r"^  epistore (.* demos\..*)$", cli("--help").out, re.MULTILINE)
    assert len(examples) == 3
    for example in examples:
        cli(*shlex.split(example), "--workers", 1)
