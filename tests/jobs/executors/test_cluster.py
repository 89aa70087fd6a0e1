"""A real Ray cluster on loopback."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil

import epistore
from epistore.jobs.executors.cluster import private_cluster
from tests.support.formats import WRITERS
from tests.support.gated import Gate
from tests.support.recordings import tree_of
from tests.support.services import kill_tree, running, until
from tests.support.videos import numbered, numbers_in

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_node_dies_in_mid_run():
    gate = Gate()
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as home,
        contextlib.ExitStack() as stack,
    ):  # short, for sockets
        env = private_cluster(Path(home)) | gate.env | {"RAY_TMPDIR": home}
        env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        raylets = stack.enter_context(
            running("tests.support.raylets", env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        _, address = next(line for line in raylets.stdout if line.startswith("address")).split()
        words = (
            "epistore",
            "convert",
            "a.hdf5",
            "-o",
            "a.zarr",
            "--executor=ray",
            f"--address={address}",
            "--json",
        )
        driver = stack.enter_context(running(*words, env=env, **PIPES))
        until(lambda: len(gate.waiting()) == 2 or driver.poll() is not None, 300)  # one on each node
        assert driver.poll() is None, driver.communicate()
        workers = gate.waiting()
        print(file=raylets.stdin, flush=True)
        (log,) = Path(home).glob("ray/session_2*/logs/gcs_server.out")
        until(lambda: "marked dead" in log.read_text().lower() or "is dead" in log.read_text(), 300)
        until(lambda: not all(map(is_running, workers)), 300)
        gate.open()
        out, err = driver.communicate(timeout=300)
    assert out.startswith("{"), (out, err)
    assert json.loads(out)["steps"] == 500
    epistore.convert("a.hdf5", "clean.zarr", workers=1)
    assert tree_of(Path("a.zarr")) == tree_of(Path("clean.zarr"))


def test_a_cluster_of_its_own_reads_spooled_files_and_stores(tmp_path):
    path = WRITERS["pickle"](tmp_path)[0]
    epistore.convert(path, "first.zarr")
    epistore.convert([path, "first.zarr"], "clean.zarr")
    assert "RAY_ADDRESS" not in os.environ
    with running(
        "epistore", "convert", path, "first.zarr", "-o", "a.zarr", "--executor", "ray", **PIPES
    ) as driver:
        out, err = driver.communicate(timeout=200)
    assert "6 episodes" in out, err
    assert tree_of(Path("a.zarr")) == tree_of(Path("clean.zarr"))


def test_packets_are_kept_and_frames_encoded_as_on_one_machine():
    frames = np.stack([numbered(row) for row in range(30)])
    episodes = [{"action": np.ones((15, 1)), "obs/top": own, "obs/mask": own} for own in np.split(frames, 2)]
    epistore.convert(episodes, "first.zarr", images="video", workers=1)  # in which a mask stays lossless
    epistore.convert("first.zarr", "clean.zarr", images="video", map="obs/mask=obs/side", workers=1)
    flags = "--images=video", "--map=obs/mask=obs/side", "--executor=ray"
    with running("epistore", "convert", "first.zarr", "-o", "a.zarr", *flags, **PIPES) as driver:
        out, err = driver.communicate(timeout=200)
    assert "obs/top is stored as video, with the source's packets" in out, err
    assert "obs/side is stored as H.264" in out
    assert tree_of(Path("a.zarr")) == tree_of(Path("clean.zarr"))
    for camera in epistore.open("a.zarr").read(["obs/top", "obs/side"]).values():
        assert numbers_in(camera) == list(range(30))


def test_under_uv_run_the_working_folder_is_not_uploaded():
    """Ray knows `uv run` by a parent's command line, which here is that of a shell."""
    Path("run").write_text('"$@"; exit $?')
    script = """
import ray
from epistore.jobs.executors.cluster import RayExecutor
from ray._private import ray_constants

with RayExecutor(1, None):
    print("uploaded" if ray.get_runtime_context().runtime_env.get("working_dir") else "left alone")
print(ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV)
"""
    words = ["uv", "run", sys.executable, "-c", script]
    env = os.environ | private_cluster(Path.cwd())  # since the script imports Ray first
    with subprocess.Popen(words, executable="/bin/sh", env=env, text=True, **PIPES) as driver:
        try:
            out, err = driver.communicate(timeout=200)
        finally:
            kill_tree(driver)
    assert "left alone" in err
    assert out == "True\n"  # for the caller's own use of Ray
