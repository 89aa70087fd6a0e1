"""Interrupts, kills and full disks, in every command."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import weakref
from pathlib import Path

import pytest

import epistore
from epistore.cli import progress
from epistore.schemas.failures import interrupts
from epistore.schemas.progress import Progress
from epistore.store.writing.temporary import temporary_folder
from tests.support.recordings import random_episodes, write_robomimic

WRITERS = [
    "convert a.hdf5 -o out/b.zarr --workers 1",
    "export a.zarr -o out/b.hdf5 --to robomimic",
    "export a.zarr -o out/b.zarr --to diffusion-policy",
    "export a.zarr -o out/b --to lerobot --fps 10",
    "fit-norm a.zarr -o out/b.json",
    "fit-norm a.zarr --save mine",
    "inspect a.zarr --html out/b.html",
]
READERS = ["inspect a.hdf5", "verify a.zarr", "fit-norm a.zarr", "convert a.hdf5 -o out/b.zarr --dry-run"]


@pytest.fixture(autouse=True)
def _inputs(_own_folder):
    epistore.convert(write_robomimic("a.hdf5", random_episodes([20, 30])), "a.zarr", workers=1)
    Path("out").mkdir()


@pytest.fixture
def _handlers():
    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    for number, handler in earlier.items():
        signal.signal(number, handler)


def signal_in_a_callback(number=signal.SIGINT):
    """Python drops whatever a weakref's callback raises."""
    weakref.finalize(set(), signal.raise_signal, number)


def signal_in_a_library():
    try:
        signal.raise_signal(signal.SIGTERM)
    except KeyboardInterrupt:
        raise ValueError("a library's own error") from None


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def nothing_is_published():
    visible = [name for name in names_in("out") if name != ".b.zarr.partial"]  # kept for --resume
    return not visible and names_in("a.zarr/stats") == ["default", "zarr.json"]


def run(command, before="", **options):
    """The real program. It writes no bytecode, which a limit on the size of files would cut short."""
    script = f"import os, resource, signal\n{before}\nfrom epistore.cli.main import main\nmain()"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.run([sys.executable, "-B", "-c", script, *command.split()], **options)


@pytest.mark.usefixtures("_handlers")
@pytest.mark.parametrize("command", WRITERS + READERS)
@pytest.mark.parametrize("lose", [signal_in_a_callback, signal_in_a_library])
def test_a_lost_interrupt_stops_every_command(cli, monkeypatch, command, lose):
    interrupts.stop_on_signals()
    monkeypatch.setattr(progress._Log, "start", lambda *_: lose())
    monkeypatch.setattr(progress._Log, "advance", lambda *_: None)
    stopped = cli(*command.split(), "--json", status=130)
    assert stopped.err.startswith("Interrupted.")
    assert not stopped.out
    assert nothing_is_published()


def test_sigterm_in_a_callback_stops_the_real_program():
    before = (
        "import weakref, h5py\nclose = h5py.File.close\n"
        "h5py.File.close = lambda f: (close(f), weakref.finalize(set(), signal.raise_signal, 15))"
    )
    stopped = run(WRITERS[1], before)
    assert (stopped.returncode, stopped.stderr.split(".")[0]) == (130, "Interrupted")
    assert nothing_is_published()


@pytest.mark.usefixtures("_handlers")
def test_a_lost_interrupt_stops_a_function_and_not_the_next_call():
    class Losing(Progress):
        def advance(self, amount):
            signal_in_a_callback()

    with pytest.raises(KeyboardInterrupt):
        epistore.export("a.zarr", "out/b.hdf5", to="robomimic", progress=Losing())
    assert nothing_is_published()
    assert epistore.export("a.zarr", "out/b.hdf5", to="robomimic").steps == 50


@pytest.mark.usefixtures("_handlers")
def test_a_recorder_may_end_its_episodes_on_ctrl_c(stored):
    def record():
        yield from random_episodes([20])
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

    assert len(stored(record())) == 1


@pytest.mark.usefixtures("_handlers")
def test_an_interrupt_after_publishing_says_so(cli, monkeypatch):
    monkeypatch.setattr("epistore.jobs.export.measure", lambda _: signal_in_a_callback() or (0, 0))
    assert "had been written" in cli(*WRITERS[1].split(), status=130).err
    assert epistore.inspect("out/b.hdf5").steps == 50


@pytest.mark.parametrize("command", [*WRITERS[1:4], "demo demo"])
def test_each_librarys_failure_to_write_is_called_by_its_name(command):
    failed = run(command, "resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))")
    assert failed.returncode == 1
    assert "larger than the disk" in failed.stderr
    assert nothing_is_published()


@pytest.mark.parametrize("command", [WRITERS[0], *WRITERS[4:], "demo out/demo"])
def test_a_full_disk_is_called_by_its_name(cli, monkeypatch, command):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", refuse)
        error = cli(*command.split(), "--json", status=1).json["error"]
    assert "the disk is full" in error["message"]
    assert "Free some space" in error["message"]
    shutil.rmtree("out/demo", ignore_errors=True)
    assert nothing_is_published()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("flags", ["", "--json"])
def test_a_full_stdout_is_called_by_its_name(flags):
    with Path("/dev/full").open("w") as full:
        failed = run(f"verify a.zarr {flags}", stdout=full)
    assert failed.returncode == 1
    assert failed.stderr.startswith("Error: stdout: the disk is full")


def test_what_a_kill_leaves_is_cleared_but_not_a_living_jobs(cli, monkeypatch, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    run("export a.hdf5 -o out/b.hdf5 --to robomimic", "os.replace = lambda *_: signal.raise_signal(9)")
    assert (len(names_in("out")), len(names_in(temporary))) == (1, 1)
    Path("out/.mine.partial").touch()
    with temporary_folder(tmp_path / "out") as living:
        cli("fit-norm", "a.hdf5", "-o", "out/b.json")
        assert set(names_in("out")) == {living.name, ".mine.partial", "b.json"}
    assert not names_in(temporary)


def test_an_export_that_is_killed_between_its_renames_loses_nothing(cli):
    cli(*WRITERS[2].split())
    run(f"{WRITERS[2]} --overwrite --episodes 0", KILL_ONCE_SET_ASIDE)
    assert not Path("out/b.zarr").exists()
    assert "the output exists" in cli(*WRITERS[2].split(), status=2).err
    assert names_in("out") == ["b.zarr"]
    assert epistore.inspect("out/b.zarr").episodes == 2


KILL_ONCE_SET_ASIDE = """
from epistore.jobs import outputs
move = outputs.set_aside
outputs.set_aside = lambda *paths: (move(*paths), signal.raise_signal(9))
"""
