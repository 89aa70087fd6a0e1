"""A real Ray cluster on loopback."""

import contextlib
import json
import os
import secrets
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import epistore
from epistore.jobs.executors.cluster import private_cluster
from tests.support.formats import WRITERS
from tests.support.recordings import tree_of, write_robomimic
from tests.support.services import free_port, kill_tree, listens, running, until

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def test_a_node_dies_in_mid_run():
    frames = np.random.default_rng(0).integers(0, 255, (500, 64, 64, 3), np.uint8)
    write_robomimic(
        "a.hdf5",
        [{"action": np.ones((500, 1)), "reward": np.ones(500)} | {f"obs/c{n}": frames for n in range(16)}],
    )
    options, port = {"images": "jpeg", "resize": "160x160"}, free_port()
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as home,
        contextlib.ExitStack() as stack,
    ):  # short, for sockets
        env = private_cluster(Path(home)) | {
            "RAY_health_check_period_ms": "500",
            "RAY_health_check_initial_delay_ms": "0",
        }
        env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        start = "ray.scripts.scripts", "start", "--block", "--num-cpus=1", "--node-ip-address=127.0.0.1"
        start += "--object-store-memory=100000000", "--disable-usage-stats", "--dashboard-agent-listen-port=0"
        head = "--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={home}"
        stack.enter_context(running(*start, *head, env=env))
        until(lambda: listens(port))
        node = stack.enter_context(
            running(
                *start,
                address := f"--address=127.0.0.1:{port}",
                env=env | {"PYTHONUNBUFFERED": "1"},
                stdout=subprocess.PIPE,
            )
        )
        assert any("Ray runtime started" in line for line in node.stdout)
        flags = [f"--{name}={value}" for name, value in options.items()]
        words = "epistore", "convert", "a.hdf5", "-o", "a.zarr", "--executor=ray", address, "--json", *flags
        driver = stack.enter_context(running(*words, env=env, **PIPES))
        until(
            lambda: (
                len(list(Path().glob(".a.zarr.partial/*/data/obs/*/*/*/*.draft"))) == 2
                or driver.poll() is not None
            )
        )
        assert driver.poll() is None, driver.communicate()
        kill_tree(node)
        out, err = driver.communicate(timeout=200)
    assert json.loads(out)["steps"] == 500, err
    epistore.convert("a.hdf5", "clean.zarr", **options)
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
