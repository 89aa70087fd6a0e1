"""Converting RLDS, against tensorflow-datasets only iterating over the same files."""

import contextlib
import json
import shutil
from functools import partial

import numpy as np

import epistore
import peers
from benchmarks.frames import frames_of, videos
from benchmarks.measure import NotMeasured, Result, command, peer_batches, seconds

STEPS, SIDE, SHARDS = 40, 256, 16
EPISODES_PER_SHARD = {"jpeg": 32, "png": 2}


def write(folder, encoding):
    """tensorflow-datasets writes one shard, and the others are copies of it. Returns the steps of all."""
    count, dataset = EPISODES_PER_SHARD[encoding], folder / encoding
    with contextlib.chdir(folder):
        peers.run("tfds", "record", encoding, "frames.npz", encoding, count, STEPS)
    (shard,) = dataset.glob("*.tfrecord-*")
    for number in range(SHARDS):
        shutil.copy(shard, shard.with_suffix(f".tfrecord-{number:05}-of-{SHARDS:05}"))
    shard.unlink()
    info = json.loads((dataset / "dataset_info.json").read_text())
    info["splits"][0]["shardLengths"] *= SHARDS
    (dataset / "dataset_info.json").write_text(json.dumps(info))
    return SHARDS * count * STEPS


def compare(folder, encoding, readings):
    """Steps a second of the whole command, and then of each way to iterate."""
    steps, store = write(folder, encoding), folder / f"{encoding}.zarr"

    def convert():
        command("convert", folder / encoding, "-o", store)

    with contextlib.ExitStack() as stack:
        passes = [
            stack.enter_context(peer_batches("tfds", folder, "iterate", encoding, images, steps))
            for images in readings
        ]
        sides = [*(partial(iterate, 1) for iterate in passes), convert]
        *theirs, ours = seconds(*sides, rounds=1, before=lambda: shutil.rmtree(store, ignore_errors=True))
    assert sum(episode.steps for episode in epistore.open(store)) == steps
    return [steps / taken for taken in (ours, *theirs)]


def run(folder):
    if not peers.interpreter("tfds").exists():
        raise NotMeasured("tfds is not installed: `make bench` sets it up.")
    found = list(videos().values())
    cameras = {"image": found[0][:1], "wrist_image": found[-1][:1]}
    np.savez(folder / "frames.npz", **{name: frames_of(own, SIDE)[:200] for name, own in cameras.items()})

    ours, theirs, encoded = compare(folder, "jpeg", ("decoded", "encoded"))
    yield Result("Converting JPEG cameras", f"{ours:,.0f} against {theirs:,.0f} steps/s", ours / theirs, 2)
    yield f"Against iterating without decoding them: {encoded:,.0f} steps/s; {ours / encoded:.2f}x"
    ours, theirs = compare(folder, "png", ("decoded",))
    yield f"Converting PNG cameras: {ours:,.0f} against {theirs:,.0f} steps/s; {ours / theirs:.2f}x"
