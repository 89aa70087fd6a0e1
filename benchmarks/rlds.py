"""Converting RLDS, against tensorflow-datasets only iterating over the same files."""

import contextlib
import shutil
from functools import partial

import numpy as np

import epistore
import peers
from benchmarks.frames import frames_of, videos
from benchmarks.measure import NotMeasured, Result, command, peer_batches, seconds

STEPS, SIDE, FRAMES = 40, 256, 200
EPISODES = 400


def run(folder):
    if not peers.interpreter("tfds").exists():
        raise NotMeasured("tfds is not installed: `make bench` sets it up.")
    found = list(videos().values())
    cameras = {"image": found[0], "wrist_image": found[-1]}
    np.savez(folder / "frames.npz", **{name: frames_of(own[:1], SIDE)[:FRAMES] for name, own in cameras.items()})
    with contextlib.chdir(folder):
        peers.run("tfds", "record", "dataset", "frames.npz", "jpeg", EPISODES, STEPS)
