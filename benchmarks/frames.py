"""Real camera frames. Drawn or random ones would compress as no recording does."""

import os
from pathlib import Path

import av
import numpy as np

from benchmarks.measure import NotMeasured

REAL_DATA = Path(os.environ.get("EPISTORE_REAL_DATA", Path(__file__).resolve().parents[2] / "shared/data"))


def videos():
    """The MP4 files among the real datasets, by camera."""
    cameras = {}
    for path in sorted(REAL_DATA.rglob("*.mp4")):
        cameras.setdefault(path.parent.name.rpartition(".")[2], []).append(path)
    if not cameras:
        raise NotMeasured("set EPISTORE_REAL_DATA to a folder that holds camera videos as MP4.")
    return cameras


def frames_of(paths, side):
    frames = []
    for path in paths:
        with av.open(path) as video:
            frames += [f.to_ndarray(format="rgb24", width=side, height=side) for f in video.decode(video=0)]
    return np.stack(frames)
