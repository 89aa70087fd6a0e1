"""Killing a command at an exact change to the disk, and checking what it has left."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import warnings
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path

import epistore
from tests.support.recordings import tree_of

STORE = "s.zarr"
_CHANGES = {"os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir"}


@dataclass
class Job:
    """`convert` or `append` to a store in a folder under `home`. It starts as a copy of `old`, if any."""

    home: Path
    verb: str
    source: Path
    old: Path | None
    options: dict

    def folder(self, name):
        folder = self.home / str(name)
        folder.mkdir(parents=True)
        if self.old is not None:
            shutil.copytree(self.old, folder / STORE)
        return folder

    def call(self, folder, **options):
        """The working folder, the name of epistore's function, its arguments and its keywords."""
        paths = [str(self.source), STORE]
        return str(folder), self.verb, paths[::-1] if self.verb == "append" else paths, self.options | options

    @cached_property
    def clean(self):
        folder = self.folder("clean")
        _run(*self.call(folder, workers=1))
        return tree_of(folder / STORE)

    def check(self, folder):
        """Returns what a kill has left, and how many tasks a resume kept. Raises if anything is wrong."""
        store = folder / STORE
        if not store.exists():
            assert self.old is None, "the old store was lost"
            found = "no store"
        elif self.old is not None and tree_of(store) == tree_of(self.old):
            found = "the old store"
        else:
            assert tree_of(store) == self.clean, "a store has wrong data"
            found = "the new store"
        assert found == "no store" or epistore.verify(store, workers=1).ok
        report = _run(*self.call(folder, workers=1, resume=True))
        assert tree_of(store) == self.clean, "a resumed store differs from the clean one"
        assert [path.name for path in folder.iterdir()] == [STORE], "something was left behind"
        shutil.rmtree(folder)
        return found, report.resumed_tasks


@contextlib.contextmanager
def killer():
    """A function that runs a call in a new process, which is killed just before its change number `at`.

    Without `at` it runs to its end. It returns a description of each change.
    """
    words = [sys.executable, "-m", __name__]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, text=True) as server:

        def run(call, at=None):
            print(json.dumps([call, at]), file=server.stdin, flush=True)
            *changes, status = json.loads(server.stdout.readline())
            assert status == (0 if at is None else -signal.SIGKILL)
            return changes

        yield run


def _run(folder, verb, arguments, options):
    with (
        contextlib.chdir(folder),
        warnings.catch_warnings(action="ignore", category=epistore.EpistoreWarning),
    ):
        return getattr(epistore, verb)(*arguments, **options)


def _run_until(call, at):
    changes = 0

    def watch(event, arguments):
        nonlocal changes
        if event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            if changes == at:
                os.kill(os.getpid(), signal.SIGKILL)
            changes += 1
            print(json.dumps(f"{event} {arguments[0]}"), end=",", flush=True)

    sys.addaudithook(watch)
    _run(*call)


def _serve():
    """Forks for each call, so that the imports are paid once."""
    sys.dont_write_bytecode = True
    for module in ("av", "epistore.jobs.append.run", "epistore.jobs.convert.run"):
        import_module(module)
    for line in sys.stdin:
        print("[", end="", flush=True)
        if (child := os.fork()) == 0:
            _run_until(*json.loads(line))
            os._exit(0)
        print(f"{os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}]", flush=True)


if __name__ == "__main__":
    _serve()
