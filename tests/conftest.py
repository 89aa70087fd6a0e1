import contextlib
import json
import os
import signal
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

import epistore
from epistore.cli.main import app
from epistore.jobs.demo.run import run_demo
from tests.support import no_hub

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=HealthCheck,
)
settings.load_profile("seeded")


def pytest_configure(config):
    assert "huggingface_hub.constants" not in sys.modules, "it has read the real hub's address already"
    # A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    stack = contextlib.ExitStack()
    stack.enter_context(no_hub.cut_off())
    config.add_cleanup(stack.close)


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        """stdout with its wrapping undone."""
        return " ".join(self.out.split())


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("EPISTORE_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def cli():
    def run(*words, status=0):
        result = CliRunner().invoke(app, list(map(str, words)), env={"COLUMNS": "80"}, catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert "Traceback" not in result.stderr
        assert "fault in epistore" not in result.stderr
        return Run(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture
def stored(tmp_path_factory):
    """Converts into a new folder and opens the store. Warnings are left to the tests that want them."""

    def convert(sources, **options):
        path = tmp_path_factory.mktemp("store") / "data.zarr"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", epistore.EpistoreWarning)
            epistore.convert(sources, path, **({"workers": 1} | options))
        return epistore.open(path)

    return convert


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder that `epistore demo` fills. Tests work on a copy."""
    folder = tmp_path_factory.mktemp("demo")
    list(run_demo(folder))
    return folder


@pytest.fixture(scope="session")
def smol(tmp_path_factory):
    """A real tokenizer, which `make tokenizer` downloads. Without it its tests skip, though not in CI."""
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(
            "HuggingFaceTB/SmolLM2-135M-Instruct", cache_dir=os.environ["EPISTORE_TOKENIZER_CACHE"]
        )
    except OSError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"run `make tokenizer` first: {error}")
    tokenizer.save_pretrained(folder := tmp_path_factory.mktemp("tokenizer"))
    return AutoTokenizer.from_pretrained(folder)


@pytest.fixture(scope="session")
def shared():
    """The folder of real datasets. Naming it in EPISTORE_REAL_DATA, as CI does, forbids skipping."""
    folder = Path(os.environ.get("EPISTORE_REAL_DATA", SHARED))
    if not folder.is_dir():
        assert "EPISTORE_REAL_DATA" not in os.environ, f"EPISTORE_REAL_DATA names {folder}, which is absent"
        pytest.skip(f"the real datasets are not at {folder}")
    return folder
