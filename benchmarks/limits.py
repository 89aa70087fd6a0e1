"""Input past each limit is refused quickly, by a process that may not use more than 1 GB.

Long JSON Lines files are converted in little memory.
"""

import gzip
import json
import pickle
import resource
import subprocess
import sys
import time

import h5py
import numpy as np

from benchmarks.measure import Result, peak_memory

CAP = 10**9
MOST_MB = 500  # for JSON Lines of any size


def hdf5(path, name, **options):
    with h5py.File(path, "w") as file:
        file["data/demo_0/actions"] = np.zeros((1, 1))
        file.create_dataset(f"data/demo_0/{name}", dtype="f4", **options)


def declared(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("data/demo_0/actions", (10**12, 7), "f4", chunks=(1000, 7))


def shared_references(path):
    value = [0.0] * 1000
    for _ in range(3):
        value = [value] * 1000
    path.write_bytes(pickle.dumps([{"observations": value, "actions": value}]))


CASES = {
    "nested.json": lambda path: path.write_text("[" * 100_000 + "]" * 100_000),
    "nested.hdf5": lambda path: hdf5(path, "obs" + "/a" * 200, shape=(1,)),
    "wide-row.hdf5": lambda path: hdf5(path, "obs/x", shape=(1, 10**9), chunks=(1, 1000)),
    "declared.hdf5": declared,
    "unpacks-to-512-MB.json.gz": lambda path: path.write_bytes(
        gzip.compress(b"[") + gzip.compress(b" " * (1 << 26)) * 8
    ),
    "shared-references.pkl": shared_references,
}


def json_lines(path, line_is, size):
    """Writes at least `size` bytes of text, in episodes of 200 steps."""
    rng = np.random.default_rng(0)
    obs, actions = rng.normal(size=(200, 17)).tolist(), rng.normal(size=(200, 6)).tolist()
    episode = {"obs": obs, "action": actions, "reward": [0.5] * 200, "done": [False] * 199 + [True]}
    steps = [{key: column[row] for key, column in episode.items()} for row in range(200)]
    text = "".join(f"{json.dumps(line)}\n" for line in (steps if line_is == "step" else [episode])).encode()
    data = gzip.compress(text) if path.suffix == ".gz" else text
    with path.open("wb") as file:
        for _ in range(size // len(text) + 1):
            file.write(data)


def streaming(folder, size=10**9):
    for line_is in ("step", "episode"):
        for path in (folder / "log.jsonl", folder / "log.jsonl.gz"):
            json_lines(path, line_is, size)
            started = time.perf_counter()
            peak = peak_memory("convert", path, "-o", folder / "lines.zarr", "--overwrite")
            figures = f"{peak:.0f} MB against {MOST_MB} MB, in {time.perf_counter() - started:.0f} s"
            work = f"{path.name} of {size // 10**6:,} MB, a line for each {line_is}"
            path.unlink()
            yield Result(work, figures, peak / MOST_MB, 1, at_most=True)


def run(folder):
    for name, write in CASES.items():
        write(folder / name)
        started = time.perf_counter()
        result = subprocess.run(
            [sys.executable, "-m", "epistore", "convert", folder / name, "-o", folder / "out.zarr"],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
            capture_output=True,
            text=True,
        )
        assert (result.returncode, "limit" in result.stderr) == (1, True), result.stderr
        yield f"{name}: refused in {time.perf_counter() - started:.1f} s"
    yield from streaming(folder)
