"""A real S3 server and a real web server, on loopback."""

import http.server
import io
import json
import signal
import ssl
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

import boto3
import numpy as np
import pytest
import torch
import trustme
from torch.utils.data import DataLoader

import epistore
from epistore.datasets import WindowDataset
from epistore.jobs.convert import builder
from epistore.schemas.errors import RemoteError
from epistore.store.remote import batches, cache, lease, location
from epistore.store.remote.location import Remote
from tests.support.formats import WRITERS
from tests.support.recordings import assert_holds, random_episodes, tree_of, write_robomimic
from tests.support.services import s3_server


@pytest.fixture(scope="module")
def server():
    with s3_server() as variables:
        yield variables


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("EPISTORE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("EPISTORE_RETRIES", "3")


@pytest.fixture
def bucket(server, monkeypatch, tmp_path):
    for name, value in server.items():
        monkeypatch.setenv(name, value)
    write_robomimic("a.hdf5", random_episodes([90, 200, 130], camera=True))
    return Remote.of(f"s3://bucket/{tmp_path.name}")


def upload(folder, place):
    for name, data in {
        **tree_of(folder),
        **({"zarr.json": (folder / "zarr.json").read_bytes()} if (folder / "zarr.json").exists() else {}),
    }.items():
        (place / name).write_bytes(data)


def assert_same_batches(url, path, **options):
    ours, theirs = WindowDataset(url), WindowDataset(path)
    order = np.random.default_rng(0).permutation(len(ours))[:96].reshape(3, -1).tolist()
    for batch, indices in zip(DataLoader(ours, batch_sampler=order, **options), order, strict=True):
        torch.testing.assert_close(batch, theirs.batch(indices), rtol=0, atol=0)


@pytest.mark.parametrize("flags", [[], ["--compress", "--images", "jpeg"], ["--images", "video"]])
def test_a_store_in_a_bucket_is_the_local_one(cli, bucket, flags):
    url = str(bucket / "a.zarr")
    run = cli("convert", "a.hdf5", "-o", url, *flags)
    cli("convert", "a.hdf5", "-o", "a.zarr", *flags)
    objects = {name: (bucket / "a.zarr" / name).read_bytes() for name in (bucket / "a.zarr").listing()}
    local = tree_of(Path("a.zarr"))
    assert objects.keys() == {*local, "zarr.json"}
    assert all(
        objects[name] == data for name, data in local.items() if name.startswith(("data", "stats", "win"))
    )
    assert f"in {len(objects)} files" in run.out
    assert "dummy" not in f"{run}{objects}"
    assert_same_batches(url, "a.zarr", num_workers=2, timeout=60)  # forked, after this process made requests
    assert "is up to date" in cli("convert", "a.hdf5", "-o", url, *flags).out
    assert "refused on object storage" in cli("convert", "a.hdf5", "-o", url, "--overwrite", status=2).err


def test_the_commands_take_urls(cli, bucket, stored, tmp_path):
    Path("in").mkdir()
    episodes = WRITERS["lerobot"](tmp_path / "in")[1]
    WRITERS["maniskill"](tmp_path / "in")
    Path("in/trajectory.json").write_text('{"env_info": {"env_id": "Push"}}')
    Path("in/cut.hdf5").write_bytes(Path("a.hdf5").read_bytes()[:999])
    upload(Path("in"), bucket)
    cli("convert", bucket / "dataset", "-o", url := str(bucket / "a.zarr"))
    assert_holds(store := stored(url), episodes)
    assert store.origins[0].path == f"{bucket}/dataset"
    assert stored(f"{bucket}/traj*.h5").metadata["env_info"] == {"env_id": "Push"}
    assert f"{bucket}/cut.hdf5: " in cli("inspect", bucket / "cut.hdf5", status=1).err
    assert "no such object" in cli("inspect", bucket / "absent", status=2).err
    assert "holds a.zarr, cut.hdf5" in cli("convert", "a.hdf5", "-o", bucket, status=2).err
    cli("fit-norm", url, "--save", "mine")
    assert cli("inspect", url, "--json").json["stats"] == ["default", "mine"]
    cli("verify", url, "--against", bucket / "dataset")
    (bucket / "a.zarr/data/action/c.0.0").write_bytes(b"short")
    with pytest.raises(epistore.StoreError, match=r"c\.0\.0 has 5 bytes"):
        WindowDataset(url)[300]


def test_resuming_and_the_lease(cli, bucket, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.1)
    monkeypatch.setattr(lease, "SILENT_SECONDS", 3)
    words, original = ("convert", "a.hdf5", "-o", target := bucket / "a.zarr"), builder.run_task

    def run_task(plan, task):
        if task.names == ("action",):
            with pytest.raises(epistore.StoreError, match="another conversion"):
                epistore.convert("a.hdf5", str(target))
            raise KeyboardInterrupt
        return original(plan, task)

    with monkeypatch.context() as patch:
        patch.setattr(builder, "run_task", run_task)
        cli(*words, status=130)
    assert "with --resume" in cli("inspect", target, status=1).err
    (target / ".partial/lock").write_bytes(json.dumps({"host": "one that died", "pid": 1}).encode())
    assert cli(*words, "--resume", "--json").json["resumed_tasks"] == 3
    assert epistore.verify(str(target), "a.hdf5").ok
    assert not (target / ".partial").listing()


def test_the_journal_is_written_in_batches(cli, bucket, monkeypatch):
    monkeypatch.setattr("epistore.jobs.convert.plan._ATTRIBUTE_ROWS", 1)
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1000)
    write_robomimic("a.hdf5", random_episodes([2] * 30))
    words, original, ran = ("convert", "a.hdf5", "-o", bucket / "a.zarr", "--workers=1"), builder.run_task, []

    def run_task(plan, task):
        ran.append(task)
        if len(ran) == 21:
            raise KeyboardInterrupt
        return original(plan, task)

    monkeypatch.setattr(builder, "run_task", run_task)
    with mock.patch.object(location, "request", wraps=location.request) as spy:
        cli(*words, status=130)
        report = cli(*words, "--resume", "--json").json
    assert (report["resumed_tasks"], report["total_tasks"]) == (20, 34)
    assert [call.args[1] for call in spy.call_args_list if "/done/" in call.args[2]] == ["put", "get"]
    assert not (bucket / "a.zarr/.partial").listing()


KILLED = """
import os, signal, sys, time, epistore
from epistore.jobs.convert import builder
from epistore.store.remote import batches

original, ran, batches.BATCH_SECONDS = builder.run_task, [], 0.01

def run_task(plan, task):
    if len(ran) == 2:
        while len(batches.BatchedLines(plan.root / ".partial/done", None).written()) < 2:
            time.sleep(0.01)
        batches.BATCH_SECONDS = 1000
    if len(ran) == 4:
        os.kill(os.getpid(), signal.SIGKILL)
    ran.append(task)
    return original(plan, task)

builder.run_task = run_task
epistore.convert("a.hdf5", sys.argv[1], workers=1)
"""


def test_a_kill_loses_only_the_batch_that_was_not_written_yet(cli, bucket):
    url = str(bucket / "a.zarr")
    killed = subprocess.run([sys.executable, "-c", KILLED, url], check=False, timeout=200)
    assert killed.returncode == -signal.SIGKILL
    assert cli("convert", "a.hdf5", "-o", url, "--resume", "--json").json["resumed_tasks"] == 2
    assert epistore.verify(url, "a.hdf5", workers=1).ok


def test_a_batch_that_fails_goes_with_the_next(bucket):
    check = mock.Mock(side_effect=[RemoteError("the server is away."), None])
    lines = batches.BatchedLines(bucket, check)
    for line in (b"first", b"second"):
        lines.add(line)
        lines.flush()
    assert sorted(lines.written()) == [b"first", b"second"]
    assert len(bucket.listing()) == 1


def test_a_replaced_store_is_noticed(bucket, stored):
    upload(stored("a.hdf5").path, bucket)
    data = WindowDataset(str(bucket))
    (bucket / "zarr.json").write_bytes((stored("a.hdf5").path / "zarr.json").read_bytes())
    with pytest.raises(epistore.StoreError, match="replaced"):
        data[0]


def test_a_profile_and_googles_protocol(bucket, server, monkeypatch):
    Path("credentials").write_text("[mine]\naws_access_key_id = a\naws_secret_access_key = b\n")
    key = {"gcs_base_url": server["AWS_ENDPOINT"], "disable_oauth": True}
    key |= dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
    rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": "arn:aws:s3:::bucket/*"}
    boto3.client("s3").put_bucket_policy(Bucket="bucket", Policy=json.dumps({"Statement": [rule]}))
    monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT_KEY", json.dumps(key))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", "credentials")
    monkeypatch.setenv("AWS_PROFILE", "mine")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    epistore.convert("a.hdf5", str(bucket / "a.zarr"))
    assert (
        epistore.verify(f"gs://bucket/{bucket.key}/a.zarr", f"gs://bucket/{bucket.key}/a.zarr").checked[-1]
        == "sources"
    )


@pytest.fixture
def web(monkeypatch):
    """Serves the working folder over TLS, and fails the first request for each file."""
    asked, authority = [], trustme.CA()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            asked.append(self.path)
            if asked.count(self.path) == 1 or "broken" in self.path:
                return self.send_error(503)
            if "signature" in self.path and (self.command == "HEAD" or "a.hdf5?" not in self.path):
                return self.send_error(403)
            if "Range" not in self.headers:
                return super().send_head()
            data = Path(self.translate_path(self.path)).read_bytes()
            (start, last) = map(int, self.headers["Range"][6:].split("-"))
            self.send_response(206)
            self.send_header(
                "Last-Modified", self.date_time_string(Path(self.translate_path(self.path)).stat().st_mtime)
            )
            self.send_header("Content-Range", f"bytes {start}-{last}/{len(data)}")
            self.send_header("Content-Length", str(last + 1 - start))
            self.end_headers()
            return io.BytesIO(data[start : last + 1])

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(Path("ca.pem").resolve()))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.socket = context.wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever).start()
        yield f"https://127.0.0.1:{site.server_port}", asked
        site.shutdown()


def test_https_with_retries_a_bounded_cache_and_no_secret_shown(cli, web, monkeypatch):
    site, asked = web
    frames = np.random.default_rng(0).integers(0, 255, (300, 64, 64, 3), np.uint8)
    epistore.convert(write_robomimic("a.hdf5", [{"action": np.ones((300, 1)), "obs/x": frames}]), "a.zarr")
    for budget in (10**8, 10**6):
        monkeypatch.setenv("EPISTORE_CACHE_BYTES", str(budget))
        assert_same_batches(f"{site}/a.zarr", "a.zarr")
        assert (
            10**5 < sum(path.stat().st_size for path in Path("cache").rglob("*") if path.is_file()) <= budget
        )
        cache._cache.cache_clear()  # as in a new process
        asked.clear()
        assert_same_batches(f"{site}/a.zarr", "a.zarr")
        assert any(path.endswith("x/c.0.0.0.0") for path in asked) == (budget < frames.nbytes)
    run = cli("convert", f"{site}/a.hdf5?signature=hush", "-o", "b.zarr")
    failed = cli("inspect", f"{site}/broken?signature=hush".replace("//", "//me:hush@"), status=1)
    assert "503" in failed.err
    assert "hush" not in f"{run}{failed}{tree_of(Path('b.zarr'))}{Path('b.zarr/zarr.json').read_text()}"
