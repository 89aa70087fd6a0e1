"""The `sh` and `python` examples of each page run, in order, beside the demo's folder `data`.

A command that fails says so with the comment `# exits with N`. A block of `text output` is what the
block before it prints, where `...` stands for any text and all white space is alike.
"""

import contextlib
import doctest
import io
import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
import typer.main

from epistore.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = {str(page.relative_to(ROOT)): page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLE = re.compile(r"^```(sh|python|text output)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def _one_thread():
    """On a busy machine, torch's threads make the tutorial's small training many times slower."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def run_commands(cli, lines):
    for line in lines.replace("\\\n", " ").splitlines():
        program, *words = shlex.split(line, comments=True)
        assert program == "epistore"
        failure = re.search(r"# exits with (\d+)$", line)
        run = cli(*words, status=int(failure[1]) if failure else 0)
        print(run.out or run.err, end="")


def run_examples(cli, name):
    names, printed = {}, ""
    for language, block in EXAMPLE.findall(PAGES[name].read_text()):
        if language == "text output":
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert doctest.OutputChecker().check_output(block, printed, flags), (
                f"{block}\nis not\n\n{printed}"
            )
            continue
        with contextlib.redirect_stdout(io.StringIO()) as out:
            if language == "python":
                exec(block, names)
            else:
                run_commands(cli, block)
        printed = out.getvalue()


@pytest.mark.parametrize(
    "name", [name for name, page in PAGES.items() if name != "README.md" and EXAMPLE.search(page.read_text())]
)
def test_examples_run(cli, demo, name):
    shutil.copytree(demo, "data")
    run_examples(cli, name)


def test_the_readme_takes_push_t_to_a_batch(cli, shared):
    Path("pusht").symlink_to(shared / "dp-zarr/pusht")
    run_examples(cli, "README.md")


def test_the_index_has_every_page():
    index = PAGES["docs/README.md"].read_text()
    names = {page.name for page in PAGES.values()} - {"README.md"}
    assert [name for name in names if f"]({name})" not in index] == []


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for path, heading in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", PAGES[name].read_text()):
        target = PAGES[name].parent / path if path else PAGES[name]
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles], path


def test_the_design_page_names_a_file_for_every_flag():
    page = PAGES["docs/design.md"].read_text()
    commands = typer.main.get_command(app).commands.values()
    flags = {option.opts[0] for command in commands for option in command.params}
    assert [flag for flag in flags if flag.startswith("--") and f"`{flag}`" not in page] == []
    paths = re.findall(r"`([\w/]+/(?:\w+\.py)?)`", page)
    assert [
        path for path in paths if not (ROOT / "epistore" / path).exists() and not (ROOT / path).exists()
    ] == []
