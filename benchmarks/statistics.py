"""Exact statistics: their time against NumPy's quantiles alone, and their memory as the data grows."""

import subprocess
import sys

import numpy as np

import epistore
from benchmarks.measure import Result, command, peak_memory, seconds

NUMPY = "import sys, numpy as np; np.quantile(np.load(sys.argv[1]), [0.01, 0.1, 0.5, 0.9, 0.99], axis=0)"


def run(folder):
    rng, peaks = np.random.default_rng(0), []
    values = rng.standard_normal((1_000_000, 14), np.float32)
    np.save(folder / "values.npy", values)
    epistore.convert(({"action": part} for part in np.split(values, 2000)), store := folder / "small.zarr")
    theirs, ours = seconds(
        lambda: subprocess.run([sys.executable, "-c", NUMPY, folder / "values.npy"], check=True),
        lambda: command("fit-norm", store),
    )
    figures = f"{ours:.2f} against {theirs:.2f} s"
    yield Result(
        "fit-norm on 1M x 14 against np.load and np.quantile", figures, ours / theirs, 2, at_most=True
    )

    for millions in (3, 30):
        episodes = ({"action": rng.standard_normal((50_000, 14), np.float32)} for _ in range(20 * millions))
        epistore.convert(episodes, store, overwrite=True, windows=False)
        peaks.append(peak_memory("fit-norm", store))
    figures = f"{peaks[1]:.0f} against {peaks[0]:.0f} MB"
    yield Result(
        "memory of fit-norm, 1.7 GB against a tenth", figures, peaks[1] / peaks[0], 1.5, at_most=True
    )
