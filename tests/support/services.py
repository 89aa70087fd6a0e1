"""Servers on loopback, which the tests start and stop themselves."""

import contextlib
import os
import socket
import subprocess
import sys
import time
import urllib.request

import psutil


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.005)
    return result


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def kill_tree(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [parent := psutil.Process(process.pid), *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextlib.contextmanager
def running(*words, env=None, **streams):
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | streams
    with subprocess.Popen(
        [sys.executable, "-m", *map(str, words)], env=os.environ | (env or {}), text=True, **streams
    ) as process:
        try:
            yield process
        finally:
            kill_tree(process)


@contextlib.contextmanager
def s3_server():
    """moto's, with the bucket `bucket`. Yields the variables that lead there and nowhere else."""
    with running("moto.server", "-H", "127.0.0.1", "-p", port := free_port()):
        until(lambda: listens(port))
        urllib.request.urlopen(
            urllib.request.Request(f"http://127.0.0.1:{port}/bucket", method="PUT")
        ).close()
        yield {
            **dict.fromkeys(("AWS_ENDPOINT", "AWS_ENDPOINT_URL"), f"http://127.0.0.1:{port}"),
            **{"AWS_ACCESS_KEY_ID": "dummy-key-id", "AWS_SECRET_ACCESS_KEY": "dummy-secret"},
            **{"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"},
        }
