"""The command as a process, and whom its server answers."""

import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from tests.support.recordings import random_episodes, write_robomimic
from tests.support.services import running, until
from tests.support.viewing import Client, viewing


@pytest.fixture(autouse=True)
def _demos(_own_folder):
    write_robomimic("demos.hdf5", random_episodes(camera=True))


def test_it_opens_a_browser_on_loopback_and_ends_with_the_command():
    Path("browser").write_text('#!/bin/sh\necho "$1" > opening && mv opening opened\n')
    Path("browser").chmod(0o755)
    words = ["epistore", "view", "demos.hdf5", "--edits", "my edits.csv", "--workers", 1]
    with running(
        *words, env={"BROWSER": "./browser"}, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as view:
        url = view.stdout.readline()
        until(Path("opened").exists)
        assert Path("opened").read_text() == url
        port = urlsplit(url.strip()).port
        assert [tuple(own.laddr) for own in psutil.Process(view.pid).net_connections()] == [
            ("127.0.0.1", port)
        ]
        Client(port).mark(1, drop=True)
        view.send_signal(signal.SIGINT)
        out, err = view.communicate(timeout=60)
    assert view.returncode == 0
    assert out == "epistore convert demos.hdf5 -o demos-reviewed.zarr --edits 'my edits.csv'\n"
    assert err.endswith("my edits.csv has marks for 1 episode. To apply them, run:\n")


def test_other_sites_can_neither_read_nor_write():
    with viewing("demos.hdf5") as page:
        strangers = [
            {"Host": f"example.test:{page.port}"},
            {"Host": "localhost.example.test"},
            {"Host": "example.test", "Origin": "http://example.test"},
            {"Origin": "http://example.test"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Sec_Fetch_Site": "cross-site"},
            {"Sec_Fetch_Site": "same-site"},
        ]
        for headers in strangers:
            assert page.get("/api/episodes/0/cameras/0/0", **headers).status == 403
            assert page.request("PUT", "/api/marks/0", '{"drop": true}', **headers).status == 403
        assert page.marks() == {}
        assert page.get("/", Sec_Fetch_Site="cross-site").status == 200

        tunnel = {
            "Host": "localhost:9000",
            "Origin": "http://localhost:9000",
            "Sec_Fetch_Site": "same-origin",
        }
        assert page.request("PUT", "/api/marks/0", '{"drop": true}', **tunnel).status == 200


def test_only_the_page_and_the_dataset_are_served():
    with viewing("demos.hdf5") as page:
        for path in (
            "/",
            "/api/summary",
            "/api/episodes/2",
            "/api/episodes/0/values/8",
            "/api/episodes/0/cameras/0/8",
        ):
            reply = page.get(path)
            assert reply.status == 200
            assert reply.headers["Content-Security-Policy"].startswith(
                "default-src 'none'; script-src 'sha256-"
            )
        past_the_end = ["3", "-1", "0/cameras/1/0", "0/cameras/0/9", "0/values/9", "9" * 5000]
        for path in ["/demos.hdf5", "/../demos.hdf5", *(f"/api/episodes/{rest}" for rest in past_the_end)]:
            assert page.get(path).status == 404
        assert page.request("POST", "/api/marks/0", "{}").status == 405
        assert page.request("PUT", "/api/marks/0", "{}" + " " * 70_000).status == 413


def test_a_port_that_is_taken(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} cannot be used" in cli("view", "demos.hdf5", "--port", port, status=2).err
    with viewing("demos.hdf5", "--port", port) as page:
        assert page.port == port


def test_without_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    assert "pip install aiohttp" in cli("view", "demos.hdf5", status=2).err
