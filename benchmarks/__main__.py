"""python -m benchmarks [NAME...]. Exits with 1 if a target is missed."""

import platform
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.measure import NotMeasured
from epistore.jobs.executors.local import usable_cores

NAMES = [
    "startup",
    "loaders",
    "forge",
    "plain",
    "windows",
    "cameras",
    "codec",
    "returns",
    "transitions",
    "language",
    "mixture",
    "gamepad",
    "video",
    "packets",
    "view",
    "bags",
    "rlds",
    "contexts",
    "chat",
    "chat_memory",
    "chat_reading",
    "statistics",
    "findings",
    "limits",
    "kills",
    "append",
    "scale",
    "workers",
    "extrapolation",
]


def main(names):
    if unknown := sorted(set(names) - set(NAMES)):
        sys.exit(f"There is no benchmark {unknown[0]}. Known: {', '.join(NAMES)}.")
    print(f"{usable_cores()} cores, {platform.machine()}, Python {platform.python_version()}")
    work, missed = Path(__file__).parent / "work", False
    work.mkdir(exist_ok=True)  # not /tmp, which may be memory
    for name in names or NAMES:
        print(f"\n{name}")
        with tempfile.TemporaryDirectory(dir=work) as folder:
            try:
                for result in import_module(f"benchmarks.{name}").run(Path(folder)):
                    print(f"  {result}", flush=True)
                    missed |= getattr(result, "missed", False)
            except NotMeasured as reason:
                print(f"  Not measured: {reason}")
    sys.exit(int(missed))


if __name__ == "__main__":
    main(sys.argv[1:])
