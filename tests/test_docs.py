"""The `sh` and `python` examples of each page run, in order, beside the demo's folder `data`."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer.main

from epistore.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if EXAMPLE.search(page.read_text())])
def test_examples_run(cli, demo, name):
    shutil.copytree(demo, "data")
    names = {}
    for language, code in EXAMPLE.findall(PAGES[name].read_text()):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *words = shlex.split(line, comments=True)
            assert program == "epistore"
            cli(*words)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    links = re.findall(r"\]\(([^)#:]+)[)#]", PAGES[name].read_text())
    assert [link for link in links if not (PAGES[name].parent / link).exists()] == []


def test_the_design_page_names_a_file_for_every_flag():
    page = PAGES["design.md"].read_text()
    commands = typer.main.get_command(app).commands.values()
    flags = {option.opts[0] for command in commands for option in command.params}
    assert [flag for flag in flags if flag.startswith("--") and f"`{flag}`" not in page] == []
    paths = re.findall(r"`([\w/]+/(?:\w+\.py)?)`", page)
    assert [
        path for path in paths if not (ROOT / "epistore" / path).exists() and not (ROOT / path).exists()
    ] == []
