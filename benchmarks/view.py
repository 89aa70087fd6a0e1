"""Playing three cameras through `epistore view`, against the 30 steps a second of real time."""

import contextlib
import http.client
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlsplit

import numpy as np
import psutil

import epistore
from benchmarks.frames import frames_of, videos
from benchmarks.measure import Result

CAMERAS, STEPS, SIDE, FPS = 3, 96, 560, 30  # a frame has as many pixels as one of 480x640


def run(folder):
    frames = frames_of(next(iter(videos().values()))[:1], SIDE)[:STEPS]
    episode = {"action": np.arange(len(frames), dtype=np.float32)[:, None]}
    episode |= {f"obs/camera_{camera}": np.roll(frames, camera, 0) for camera in range(CAMERAS)}
    for images in ("jpeg", "lossless", "video"):
        store = folder / f"{images}.zarr"
        epistore.convert([episode], store, images=images, workers=1)
        wall, cpu = _play(store, len(frames))
        count = CAMERAS * len(frames)
        figures = f"{count / wall:,.0f} frames/s, and {count / cpu:,.0f} for each second of the server's CPU"
        yield Result(f"{CAMERAS} cameras from {images}", figures, len(frames) / wall / FPS, 1)


def _play(store, steps):
    """The seconds, and the server's seconds of CPU, for fetching each frame for the first time."""
    words = [sys.executable, "-m", "epistore", "view", store, "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            port = urlsplit(process.stdout.readline().strip()).port
            server = psutil.Process(process.pid)
            started, used = time.perf_counter(), sum(server.cpu_times()[:2])
            with ThreadPoolExecutor(CAMERAS) as threads:
                list(threads.map(partial(_fetch, port, steps), range(CAMERAS)))
            return time.perf_counter() - started, sum(server.cpu_times()[:2]) - used
        finally:
            process.terminate()


def _fetch(port, steps, camera):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for step in range(steps):
            connection.request("GET", f"/api/episodes/0/cameras/{camera}/{step}")
            assert connection.getresponse().read().startswith(b"\xff\xd8")
