"""Running tasks on Ray, which runs them again when a worker or a node dies."""

import contextlib
import logging
import math
import os
import site
import sys
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from epistore.jobs.executors.local import Executor, Item, Result, Shared
from epistore.schemas.errors import EpistoreError, UsageError
from epistore.schemas.version import __version__

_RETRIES = 5
_UV_SWITCH = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
_loaded: dict[str, Any] = {}  # in a worker, the function and the shared argument of the latest map


def private_cluster(folder: Path) -> dict[str, str]:
    """The environment for a cluster that stays on this machine and contacts nothing.

    Even with reporting off, Ray asks cloud metadata services where it runs, unless its home has this file.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    quiet["RAY_USAGE_STATS_REPORT_URL"] = "nowhere"  # or it would report that reporting is off
    return quiet | {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}


@contextlib.contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextlib.contextmanager
def _without_upload() -> Iterator[None]:
    """Under `uv run`, Ray would copy the working folder, with any datasets in it, to every node.

    Ray reads the variable that turns this off when it is imported, which the caller may have done already.
    """
    settings = import_module("ray._private.ray_constants")
    if _UV_SWITCH in os.environ or not getattr(settings, _UV_SWITCH, False):
        yield
        return
    setattr(settings, _UV_SWITCH, False)
    try:
        yield
    finally:
        setattr(settings, _UV_SWITCH, True)


class RayExecutor(Executor):
    """Uses the cluster at `address` or RAY_ADDRESS, or one that the caller is in; else it starts one.

    A copy works inside a task, so that a scan can share out its own parts.
    """

    is_cluster = True

    def __init__(self, workers: int | None, address: str | None) -> None:
        super().__init__(workers)
        self._limit, self._address = workers, address or os.environ.get("RAY_ADDRESS")
        self._stack, self._home = contextlib.ExitStack(), ""
        self._folders = [Path.cwd()]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_stack": None}

    def __enter__(self) -> "RayExecutor":
        if "ray" not in sys.modules or not sys.modules["ray"].is_initialized():
            with contextlib.ExitStack() as stack:
                self._connect(stack)
                self._stack = stack.pop_all()
        return self

    def _connect(self, stack: contextlib.ExitStack) -> None:
        options: dict[str, Any] = {"address": self._address}
        values = {"RAY_USAGE_STATS_ENABLED": "0"}
        if self._address is None:
            options = {"address": "local", "num_cpus": self.workers, "include_dashboard": False}
            options |= {"_node_ip_address": "127.0.0.1", "object_store_memory": 256 << 20}
            values = private_cluster(
                Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="epistore-")))
            )
            self._home = str(Path.home())
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))  # where Ray tells of a node that died
        with _environment(values), _without_upload():
            import ray

            stack.callback(ray.shutdown)
            try:
                ray.init(**options, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, ValueError) as error:
                cause = f"Ray cannot be reached: {str(error).partition(chr(10))[0][:300]}"
                raise UsageError(cause, "Check --address, or leave it out to start Ray here.") from None

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def expect(self, tasks: int) -> None:
        """The cluster has its workers already."""

    def share(self, folder: Path) -> None:
        self._folders.append(folder)

    def map(
        self,
        function: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        done: Callable[[Item, Result], None] | None = None,
    ) -> list[Result]:
        import ray

        cloudpickle = import_module("ray.cloudpickle")

        task = ray.remote(max_retries=_RETRIES)(_run)
        place = __version__, self._folders, self._home
        setup = uuid.uuid4().hex, [ray.put(cloudpickle.dumps((function, shared)))]
        most, looked = 0, -math.inf
        waiting = deque(enumerate(items))
        running = dict[Any, int]()
        results = dict[int, Any]()
        errors = dict[int, Exception]()
        try:
            while running or (waiting and not errors):
                if time.monotonic() > looked + 1:  # nodes come and go
                    most = self._limit or 2 * int(ray.cluster_resources().get("CPU", 1))
                    looked = time.monotonic()
                while waiting and not errors and len(running) < most:
                    index, item = waiting.popleft()
                    running[task.remote(place, *setup, item)] = index
                for ready in ray.wait(list(running), timeout=1)[0]:
                    succeeded, result = ray.get(ready)
                    index = running.pop(ready)
                    if not succeeded:
                        errors[index] = result
                        continue
                    results[index] = result
                    if done is not None:
                        done(items[index], result)
        except ray.exceptions.RayError as error:
            cause = f"a task failed on the cluster: {str(error).strip().splitlines()[-1][:300]}"
            raise EpistoreError(
                cause, "Check that every node has this version of epistore, and memory."
            ) from None
        finally:
            for reference in running:
                ray.cancel(reference, force=True)
        if errors:
            raise errors[min(errors)]
        return [results[index] for index in range(len(items))]


def _run(place: tuple[str, list[Path], str], key: str, setup: list[Any], item: Any) -> tuple[bool, Any]:
    import ray
    from ray import cloudpickle

    version, (working, *shared), home = place
    try:
        if version != __version__:
            raise EpistoreError(f"a node has epistore {__version__}, not {version}.", "Install one on all.")
        if unseen := [folder for folder in shared if not folder.exists()]:
            remedy = "Put it, or --scratch, on a shared disk."
            raise EpistoreError("a node cannot see this folder.", remedy, file=unseen[0])
        with contextlib.suppress(OSError):  # only relative paths need it
            os.chdir(working)
        if home:
            os.environ["HOME"] = home
        if key not in _loaded:
            _loaded.clear()
            _loaded[key] = cloudpickle.loads(ray.get(setup[0]))
        function, argument = _loaded[key]
        return True, function(argument, item)
    except Exception as error:
        return False, error
