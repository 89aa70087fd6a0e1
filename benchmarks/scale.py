"""Ten times the usual size: time, memory and files of a conversion, and three epochs of reading."""

import json
import resource
import shutil
import subprocess
import sys
import time

import psutil

from benchmarks.demos import write_demos
from benchmarks.frames import frames_of, videos
from benchmarks.measure import Result, peak_memory, seconds
from epistore.datasets import ShuffleSampler, WindowDataset
from epistore.jobs.convert.reporting.estimate import measure


def epochs(store):
    """Prints the private megabytes and open files of all processes, near the end of each epoch."""
    from torch.utils.data import DataLoader

    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    data, found = WindowDataset(store), []
    loader = DataLoader(data, 256, sampler=ShuffleSampler(data), num_workers=2, persistent_workers=True)
    for _ in range(3):
        for _ in loader:
            pass
        family = [psutil.Process(), *psutil.Process().children()]
        private = sum(own.memory_info().rss - own.memory_info().shared for own in family)
        found.append((round(private / 1e6), max(own.num_fds() for own in family)))
    print(json.dumps(found))


def run(folder):
    found = list(videos().values())
    cameras = {"front": frames_of(found[0], 84), "wrist": frames_of(found[-1], 84)}
    sizes = {
        "30,000 demos": lambda tenths: (3000 * tenths, 180),
        "one episode of 5.4M steps": lambda tenths: (1, 540_000 * tenths),
        "10 GB of images": lambda tenths: (132 * tenths, 180, cameras),
    }
    for name, size in sizes.items():
        store, times, peaks = folder / "demos.zarr", [], []
        for tenths in (1, 10):
            shutil.rmtree(store, ignore_errors=True)
            demos, started = write_demos(folder / "demos.hdf5", *size(tenths)), time.perf_counter()
            peaks.append(peak_memory("convert", demos, "-o", store))
            times.append(time.perf_counter() - started)
        demos.unlink()
        figures = f"{times[1]:.1f} against {times[0]:.1f} s, {measure(store)[1]} files"
        yield Result(f"{name}: time against a tenth", figures, times[1] / times[0], 13, at_most=True)
        yield Result(
            f"{name}: memory against 700 MB",
            f"{peaks[1]:.0f} MB, and {peaks[0]:.0f} for a tenth",
            peaks[1] / 700,
            1,
            at_most=True,
        )
        (opening,) = seconds(lambda: WindowDataset(folder / "demos.zarr"))
        yield f"{name}: a WindowDataset opens in {opening * 1000:.1f} ms"
    run = subprocess.run(
        [sys.executable, "-m", "benchmarks.scale", store], check=True, stdout=subprocess.PIPE
    )
    usage = json.loads(run.stdout)
    figures = ", ".join(f"{megabytes} MB and {files} files" for megabytes, files in usage)
    growth = max(last / first for first, last in zip(usage[0], usage[2], strict=True))
    yield Result("three shuffled epochs of that under ulimit -n 256", figures, growth, 1.1, at_most=True)


if __name__ == "__main__":
    epochs(sys.argv[1])
