"""A LeRobot dataset with real video: converting it, and reading random windows of it."""

import os
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor

import av
import simplejpeg

import epistore
from benchmarks.frames import REAL_DATA
from benchmarks.measure import NotMeasured, Result, command, loading, peer_batches, rates, seconds
from epistore.datasets import WindowDataset
from epistore.jobs.convert.reporting.estimate import measure
from epistore.store.memory.threads import usable_cores
from peers.scripts.entry import batches_of

SOURCE = REAL_DATA / "lerobot/v20-gr00t-picknplace"


def decode_and_encode(paths):
    def work(path):
        convert = av.video.reformatter.VideoReformatter().reformat
        with av.open(path) as video:
            for frame in video.decode(video=0):
                simplejpeg.encode_jpeg(convert(frame, format="rgb24").to_ndarray(), 95, "RGB", "420")

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(work, paths))


def repeated(folder, copies):
    """The source several times over, as v3.0 with a keyframe every two frames, as LeRobot records it."""
    with warnings.catch_warnings(action="ignore"):
        stores = [folder / f"copy{number}.zarr" for number in range(copies)]
        epistore.convert(SOURCE, stores[0], keep=["obs/*"])
    for store in stores[1:]:
        shutil.copytree(stores[0], store)
    for half in (0, 1):  # two files, so that the baseline can use two cores
        epistore.export(stores[half::2], folder / f"lerobot{half}", to="lerobot")
    return [folder / "lerobot0", folder / "lerobot1"]


def run(folder):
    if not SOURCE.is_dir():
        raise NotMeasured(f"{SOURCE} is absent.")
    datasets, store = repeated(folder, 8), folder / "video.zarr"
    videos = [path for dataset in datasets for path in dataset.rglob("*.mp4")]

    def clean():
        shutil.rmtree(store, ignore_errors=True)
        os.sync()

    sides = lambda: decode_and_encode(videos), lambda: command("convert", *datasets, "-o", store)
    floor, ours = seconds(*sides, before=clean, rounds=3)
    frames = epistore.open(store).steps
    figures = f"{frames / ours:,.0f} against {frames / floor:,.0f} frames/s"
    yield Result("convert against decoding and JPEG encoding alone", figures, floor / ours, 0.6)

    command("convert", datasets[0], "-o", store, "--overwrite")
    with peer_batches("lerobot", folder, "windows", datasets[0], 32, 0) as theirs:
        mine, other = rates([loading(batches_of(WindowDataset(store), 32, 0)), theirs], 32)
    sizes = f"{measure(store)[0] / 1e6:.0f} against {measure(datasets[0])[0] / 1e6:.0f} MB on disk"
    figures = f"{mine:,.0f} against {other:,.0f} items/s, {sizes}"
    yield Result("WindowDataset against LeRobotDataset", figures, mine / other, 5)
