"""robomimic files as an installed format, whose readers stop in mid-task for as long as a test wants."""

import os
import time
from pathlib import Path

import numpy as np

from epistore.converters.formats import robomimic
from epistore.extend import Format
from epistore.jobs.transforms.base import Forwarding
from tests.support.recordings import write_robomimic

FORMAT = Format("gated", __name__, suffixes=(".hdf5",))
STEPS = 500  # more than a block of frames
detect = robomimic.detect


class Gate:
    """Writes `a.hdf5`. With `env`, a process stops halfway through any camera but the first."""

    def __init__(self):
        frames = np.random.default_rng(0).integers(0, 255, (STEPS, 64, 64, 3), np.uint8)
        vectors = {"action": np.ones((STEPS, 1)), "reward": np.ones(STEPS)}
        write_robomimic("a.hdf5", [vectors | {f"obs/c{n}": frames + n for n in range(5)}])
        info = Path("site/gated-1.0.dist-info").absolute()
        info.mkdir(parents=True)
        (info / "METADATA").write_text("Name: gated\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[epistore.formats]\ngated = {__name__}:FORMAT\n")
        self.env = {"PYTHONPATH": os.pathsep.join([str(info.parent), str(Path(__file__).parents[2])])}
        Path("waiting").mkdir()
        Path("closed").touch()

    def waiting(self):
        """The ids of the processes that have stopped."""
        return [int(file.name) for file in Path("waiting").iterdir()]

    def open(self):
        Path("closed").unlink()


def scan(path, context):
    return _Gated(robomimic.scan(path, context))


class _Gated(Forwarding):
    def read(self, names, start, stop):
        is_later_camera = names[0].startswith("obs/") and names[0] != "obs/c0"
        if is_later_camera and stop == STEPS and stop - start > 1 and Path("closed").exists():
            Path("waiting", str(os.getpid())).touch()
            while Path("closed").exists():
                time.sleep(0.02)
        return super().read(names, start, stop)
