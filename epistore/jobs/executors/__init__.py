"""Running independent tasks, on this machine or on a Ray cluster."""

from importlib.util import find_spec

from epistore.jobs.executors.local import Executor
from epistore.schemas.errors import UsageError, missing_extra, unknown_name


def make_executor(name: str, workers: int | None, address: str | None) -> Executor:
    if name not in ("local", "ray"):
        raise unknown_name("executor", name, ["local", "ray"])
    if name == "local":
        if address is not None:
            raise UsageError(
                "--address names a Ray cluster.", "Add --executor ray.", flags=["--executor", "ray"]
            )
        return Executor(workers)
    if find_spec("ray") is None:
        raise UsageError(missing_extra("ray", "ray"))
    from epistore.jobs.executors.cluster import RayExecutor

    return RayExecutor(workers, address)
