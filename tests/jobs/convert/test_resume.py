import errno
import os
import shutil
import signal
import subprocess
from pathlib import Path

import h5py
import pytest

import epistore
from epistore.jobs.convert import builder
from tests.support.formats import WRITERS
from tests.support.gated import Gate
from tests.support.recordings import random_episodes, tree_of, write_robomimic
from tests.support.services import running, until

CONVERT = "convert", "a.hdf5", "-o", "a.zarr"


@pytest.fixture
def stopping(monkeypatch):
    """Runs a command whose task number `at` raises, and returns the tasks that ran before."""
    write_robomimic("a.hdf5", random_episodes(camera=True))
    monkeypatch.setattr("epistore.store.arrays.spec.CHUNK_BYTES", 1000)
    original = builder.run_task

    def run(command, error=None, at=9):
        ran = []

        def run_task(plan, task):
            if error is not None and len(ran) == at:
                raise error
            ran.append(task)
            return original(plan, task)

        with monkeypatch.context() as patch:
            patch.setattr(builder, "run_task", run_task)
            return command(), ran

    return run


@pytest.mark.parametrize(
    ("error", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left"), 1)]
)
def test_only_unfinished_and_damaged_tasks_are_done_again(cli, stopping, error, status):
    _, everything = stopping(lambda: cli(*CONVERT[:3], "clean.zarr", "--resume"))
    stopped, before = stopping(lambda: cli(*CONVERT, status=status), error)
    assert "--resume" in stopped.err
    assert not Path("a.zarr").exists()
    assert "with --resume" in cli("inspect", "a.zarr", status=2).err
    assert "with --resume" in cli("verify", "a.zarr", status=1).err
    (chunk,) = Path(".a.zarr.partial").glob(f"*/data/{before[0].names[0]}/c.0.*")
    chunk.write_bytes(bytes(chunk.stat().st_size))
    resumed, after = stopping(lambda: cli(*CONVERT, "--resume"))
    assert after == everything[:1] + everything[9:]
    assert f"Resumed: 8 of {len(everything)} tasks" in resumed.out
    assert tree_of(Path("a.zarr")) == tree_of(Path("clean.zarr"))
    assert not Path(".a.zarr.partial").exists()


def test_a_change_is_refused_by_name_and_loses_nothing(cli, stopping):
    stopping(lambda: cli(*CONVERT, status=130), KeyboardInterrupt())
    assert "--gamma was 1.0, and is 0.5" in cli(*CONVERT, "--resume", "--gamma", 0.5, status=2).err
    status = Path("a.hdf5").stat()
    Path("a.hdf5").touch()
    assert "a.hdf5 has changed" in cli(*CONVERT, "--resume", status=2).err
    os.utime("a.hdf5", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert cli(*CONVERT, "--resume", "--json").json["resumed_tasks"] == 9


def test_without_resume_it_starts_afresh_and_says_so(cli, stopping):
    stopping(lambda: cli(*CONVERT, status=130), KeyboardInterrupt())
    run = cli(*CONVERT, "--gamma", 0.5, "--json")
    assert (run.json["resumed_tasks"], "is discarded" in run.err, epistore.verify("a.zarr").ok) == (
        0,
        True,
        True,
    )


def test_a_finished_conversion_is_up_to_date_until_something_changes(cli, tmp_path):
    Path("here").mkdir()
    WRITERS["maniskill"](Path("here"))
    cli("convert", "here/trajectory.h5", "-o", "here/a.zarr")
    shutil.copytree("here", "there", copy_function=shutil.copy)  # with new times, as a checkout has
    words = ("convert", "there/trajectory.h5", "-o", "there/a.zarr")
    before = Path("there/a.zarr/zarr.json").read_text()
    assert "is up to date" in cli(*words).out
    assert cli(*words, "--json").json["episodes"] == 3
    Path("there/trajectory.json").write_text("{}")
    assert "trajectory.json has changed" in cli(*words, status=2).err
    Path("there/trajectory.json").unlink()
    with h5py.File("there/trajectory.h5", "r+") as file:
        file["traj_0/actions"][0] = 0
    assert "trajectory.h5 has changed" in cli(*words, status=2).err
    assert Path("there/a.zarr/zarr.json").read_text() == before


@pytest.mark.parametrize("how", ["kill", "interrupt", "worker"])
def test_a_real_process_is_stopped_and_resumed(cli, how):
    gate = Gate()
    with running("epistore", *CONVERT, "--workers", 2, env=gate.env, stderr=subprocess.PIPE) as process:
        until(lambda: len(gate.waiting()) == 2, 300)
        drafts = list(Path(".a.zarr.partial").rglob("*.draft"))
        assert [draft.stat().st_size > 0 for draft in drafts] == [True, True]
        if how == "kill":
            assert "another conversion" in cli(*CONVERT, status=1).err
        (worker,) = set(gate.waiting()) - {process.pid}
        os.kill(
            worker if how == "worker" else process.pid,
            signal.SIGINT if how == "interrupt" else signal.SIGKILL,
        )
        gate.open()
        assert how == "kill" or "--resume" in process.stderr.read()
        process.wait()
    assert cli(*CONVERT, "--resume", "--json").json["resumed_tasks"] > 0
    assert epistore.verify("a.zarr", "a.hdf5", workers=1).ok
    assert not list(Path("a.zarr").rglob("*.draft"))
