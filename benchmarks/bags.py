"""Converting a 2 GB bag with two cameras, against only deserializing it. BAG_GB sets another size."""

import itertools
import os
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import simplejpeg

from benchmarks.frames import frames_of, videos
from benchmarks.measure import Result, command, peak_memory, seconds
from tests.support.bags import image, joints, jpeg, write_folder

SIDE, FPS, STATES, COMMANDS = 544, 30, 10, 2  # the pixels of 640 x 480; states and commands for each frame

ITERATE = """
import sys
from pathlib import Path
from rosbags.highlevel import AnyReader

with AnyReader([Path(sys.argv[1])]) as reader:
    for connection, _, data in reader.messages():
        reader.deserialize(data, connection.msgtype)
"""


def messages(cameras, size):
    """Two cameras at 30 Hz, joint states at 300 Hz and commands at 60 Hz, until the frames fill `size`."""
    rng = np.random.default_rng(0)
    for step in itertools.count():
        for topic, count in (("/joint_states", STATES), ("/arm/command", COMMANDS)):
            for part in range(count):
                time = (step + part / count) / FPS
                yield topic, time, joints(rng.normal(size=7), time)
        for topic, (make, frames) in cameras.items():
            message = make(frames[step % len(frames)], (step + 0.95) / FPS)
            size -= len(message.data)
            yield topic, (step + 0.95) / FPS, message
        if size <= 0:
            return


def write_bag(path, kind, size):
    """MCAP without compression, as `ros2 bag record` writes it."""
    found, cameras = list(videos().values()), {}
    for topic, paths in (("/front", found[0]), ("/wrist", found[-1])):
        frames = frames_of(paths[:1], SIDE)[:100]
        if kind == "JPEG":
            cameras[topic] = jpeg, [simplejpeg.encode_jpeg(frame, 95, "RGB", "420") for frame in frames]
        else:
            cameras[topic] = image, frames
    return write_folder(path, messages(cameras, size), "MCAP")


def copy(bag, target):
    """What the disk allows: the same bytes, written so that they last."""
    shutil.copytree(bag, target)
    os.sync()


def run(folder):
    size, store = float(os.environ.get("BAG_GB", "2")) * 1e9, folder / "bag.zarr"

    def clear():
        shutil.rmtree(store, ignore_errors=True)
        os.sync()

    for kind in ("JPEG", "raw"):
        bag = write_bag(folder / kind, kind, size)
        iterate = partial(subprocess.run, [sys.executable, "-c", ITERATE, bag], check=True)
        sides = partial(command, "convert", bag, "-o", store), iterate, partial(copy, bag, store)
        ours, theirs, copying = seconds(*sides, rounds=3, before=clear)
        work = f"converting {size / 1e9:g} GB with {kind} cameras"
        yield Result(f"{work} against iterating", f"{ours:.1f} against {theirs:.1f} s", theirs / ours, 0.7)
        yield f"{work} against copying the bag: {ours:.1f} against {copying:.1f} s; {copying / ours:.2f}x"
        clear()
        peak = peak_memory("convert", bag, "-o", store)
        yield Result(f"{work}, memory against 500 MB", f"{peak:.0f} MB", peak / 500, 1, at_most=True)
        shutil.rmtree(bag)
