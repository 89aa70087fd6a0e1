"""`hf://` sources, against a hub on loopback."""

import multiprocessing
import pickle
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from huggingface_hub import constants

import epistore
from epistore.batches import Windows
from epistore.store.remote.hub import client
from tests.support import bags
from tests.support.formats import random_episodes
from tests.support.hub import Hub
from tests.support.robots import CAMERA, write_lerobot

URL = "hf://datasets/lab/push"
LENGTHS = [9, 12, 8, 10]


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """huggingface_hub reads its variables on import, so its constants are set too."""
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name, value in {"HF_ENDPOINT": server.url, "HF_HUB_CACHE": str(tmp_path / "hf")}.items():
            monkeypatch.setenv(name, value)
            monkeypatch.setattr(constants, name.replace("HF_ENDPOINT", "ENDPOINT"), value)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield server
        server.shutdown()


def lerobot(version="v2.1", video=False, lengths=LENGTHS):
    shutil.rmtree("set", ignore_errors=True)
    return write_lerobot(Path("set"), random_episodes(lengths), version, video)


def in_two_tables(root):
    """A v3 dataset with episodes 2 and 3 in a second table."""
    data, meta = root / "data/chunk-000", root / "meta/episodes/chunk-000/file-000.parquet"
    rows, file = pl.read_parquet((data / "file-000.parquet").read_bytes()), pl.col("episode_index") // 2
    for number in (0, 1):
        rows.filter(file == number).write_parquet(data / f"file-00{number}.parquet")
    pl.read_parquet(meta.read_bytes()).with_columns(file.alias("data/file_index")).write_parquet(meta)
    return root


def assert_same(store, reference):
    assert list(store.episodes.names) == list(reference.episodes.names)
    assert list(store.episodes.tasks) == list(reference.episodes.tasks)
    assert store.fields == reference.fields
    np.testing.assert_equal(*(own.read(list(own.fields), 0, own.steps) for own in (store, reference)))


def beside_meta(hub):
    return {file for file in hub.downloads if not file.startswith("meta/")}


def test_every_command_reads_a_dataset_and_downloads_it_once(cli, hub):
    commit = hub.push("lab/push", lerobot())
    report = cli("inspect", URL, "--json").json
    assert (report["path"], report["episodes"]) == (URL, 4)
    assert commit in cli("convert", URL, "-o", "a.zarr").text
    assert [(own.path, own.commit) for own in epistore.open("a.zarr").origins] == [(URL, commit)]
    cli("verify", "a.zarr", "--against", "set")
    cli("verify", "a.zarr", "--against", URL)
    cli("export", URL, "--to", "robomimic", "-o", "a.hdf5")
    assert cli("fit-norm", URL, "--json").json["fields"] == cli("fit-norm", "set", "--json").json["fields"]
    assert len(Windows(URL)) == len(Windows("set"))
    assert sorted(hub.downloads) == sorted(hub.commits[commit])


@pytest.mark.parametrize(
    ("options", "fetched"),
    [
        ({"episodes": "1,3"}, [1, 3]),
        ({"episodes": "episode_*2"}, [2]),
        ({"episodes": "2:", "exclude": "episode_000000,1,3"}, [0, 2, 3]),
    ],
)
def test_episodes_of_v2_download_only_their_files(hub, stored, options, fetched):
    hub.push("lab/push", lerobot(video=True))
    assert_same(stored(URL, **options), stored("set", **options))
    forms = ["data/chunk-000/episode_{:06}.parquet", f"videos/chunk-000/{CAMERA}/episode_{{:06}}.mp4"]
    assert beside_meta(hub) == {form.format(number) for form in forms for number in fetched}


def test_episodes_of_v3_download_the_files_that_they_share(hub, stored):
    hub.push("lab/push", in_two_tables(lerobot("v3.0", video=True)))
    store, reference = stored(URL, episodes="3"), stored("set", episodes="3")
    assert_same(store, reference)
    assert store.manifest.findings == reference.manifest.findings
    assert beside_meta(hub) == {"data/chunk-000/file-001.parquet", f"videos/{CAMERA}/chunk-000/file-000.mp4"}


def test_a_dropped_camera_is_not_downloaded(hub, stored):
    hub.push("lab/push", lerobot("v3.0", video=True))
    stored(URL, drop=CAMERA)
    assert beside_meta(hub) == {"data/chunk-000/file-000.parquet"}


def test_episodes_count_on_through_several_sources(hub, stored):
    hub.push("lab/push", lerobot())
    shutil.copytree("set", "first")
    assert stored(["first", URL], episodes="1,6").episodes.lengths.tolist() == [12, 8]


def test_a_wrong_episode_is_refused_before_any_data(cli, hub):
    hub.push("lab/push", lerobot())
    assert "0 to 3" in cli("inspect", URL, "--episodes", "4", status=2).err
    assert not beside_meta(hub)


def test_a_missing_table_is_named_by_its_url(cli, hub):
    (lerobot() / "data/chunk-000/episode_000001.parquet").unlink()
    hub.push("lab/push", Path("set"), "v2.1")
    cli("inspect", f"{URL}@v2.1", "--episodes", "2-3")
    error = cli("inspect", f"{URL}@v2.1", "--episodes", "1-3", status=1).err
    assert f"{URL}@v2.1: " in error
    assert error.rstrip().endswith("--skip-bad")
    assert cli("inspect", f"{URL}@v2.1", "--episodes", "1-3", "--skip-bad", "--json").json["episodes"] == 2


def test_the_commit_decides_whether_a_store_is_up_to_date(cli, hub):
    first = hub.push("lab/push", lerobot())
    for source, output in ((URL, "a.zarr"), (f"{URL}@{first}", "pinned.zarr")):
        cli("convert", source, "-o", output)
        assert "up to date" in cli("convert", source, "-o", output).text
    second = hub.push("lab/push", Path("set"))
    assert f"{first[:12]}, and is at {second[:12]}" in cli("convert", URL, "-o", "a.zarr", status=2).err
    assert "up to date" in cli("convert", f"{URL}@{first}", "-o", "pinned.zarr").text
    before = len(Windows(URL))
    hub.push("lab/push", lerobot(lengths=[*LENGTHS, 20]))
    assert len(Windows(URL)) > before


@pytest.mark.parametrize(("branch", "written"), [("refs/pr/3", "refs/pr/3"), ("a/b", "a%2Fb")])
def test_a_revision_and_a_path(hub, stored, branch, written):
    write_lerobot(Path("all/robots/one"), random_episodes(LENGTHS))
    Path("all/other.bin").write_text("unrelated")
    hub.push("lab/push", Path("all"), branch)
    assert_same(stored(f"{URL}@{written}/robots/one/", episodes="1"), stored("all/robots/one", episodes="1"))
    assert "other.bin" not in hub.downloads


def test_files_patterns_and_appending(cli, hub, stored):
    Path("logs").mkdir()
    for number in (1, 2):  # the cache keeps equal files as one
        np.savez(f"logs/day{number}.npz", obs=np.arange(5.0), action=np.arange(5.0))
    hub.push("lab/push", Path("logs"))
    assert len(stored(f"{URL}/day1.npz")) == 1
    assert_same(stored(f"{URL}/day*.npz"), stored("logs"))
    cli("convert", URL, "-o", "a.zarr")
    np.savez("logs/day3.npz", obs=np.arange(6.0), action=np.arange(6.0))
    commit = hub.push("lab/push", Path("logs"))
    cli("append", "a.zarr", URL)
    store = epistore.open("a.zarr")
    assert (store.episodes.lengths.tolist(), store.origins[-1].commit) == ([5, 5, 6], commit)


@pytest.mark.parametrize("path", ["", "/run", "/run/run.db3"])
def test_a_bag_is_read_through_the_links_of_the_cache(hub, stored, path):
    messages, episode = bags.arm_recording(10)
    Path("all").mkdir()
    bags.write_folder(Path("all/run"), messages)
    hub.push("lab/push", Path("all"))
    store = stored(URL + path)
    assert list(store.episodes.names) == ["run"]
    bags.assert_episodes(store, [episode])


def test_a_store_is_read_in_place_at_one_commit_also_after_a_fork(cli, hub, stored):
    actions = np.random.default_rng(0).random((60_000, 8), np.float32)
    local = stored([{"action": actions}])
    hub.push("lab/push", local.path.parent)
    url = f"{URL}/data.zarr"
    store = epistore.open(url)
    np.testing.assert_array_equal(store.read(["action"], 5, 9)["action"], actions[5:9])
    assert 0 < sum(size for file, size in hub.ranges if "data/action" in file) < actions.nbytes / 4
    assert not [file for file in hub.downloads if "data/action/c" in file]
    cli("verify", url)
    cli("inspect", url)
    assert "does not write" in cli("fit-norm", url, "--save", "mine", status=2).err

    other = stored([{"action": actions + 1}])
    hub.push("lab/push", other.path.parent, "next")
    store = epistore.open(f"{URL}@next/data.zarr")
    store.read(["action"], 0, 1)
    hub.push("lab/push", local.path.parent, "next")

    def read_the_end():
        np.testing.assert_array_equal(store.read(["action"], 59_000, 60_000)["action"], actions[59_000:] + 1)

    child = multiprocessing.get_context("fork").Process(target=read_the_end, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0
    middle = pickle.loads(pickle.dumps(store)).read(["action"], 30_000, 30_001)["action"]
    np.testing.assert_array_equal(middle, actions[30_000:30_001] + 1)


def test_a_gated_dataset_needs_the_token(cli, hub, monkeypatch):
    hub.push("lab/push", lerobot())
    hub.tokens["lab/push"] = "hf_madeup"
    assert "is gated" in cli("inspect", URL, status=1).err
    monkeypatch.setenv("HF_TOKEN", "hf_madeup")
    assert "hf_madeup" not in cli("convert", URL, "-o", "a.zarr").out + Path("a.zarr/zarr.json").read_text()


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("hf://datasets/lab/pull", "no such dataset, or it is private"),
        (f"{URL}@v9", "no branch, tag or commit 'v9'"),
        (f"{URL}/dta", "'data'"),
        ("hf://lab/push", f"Write it as {URL}."),
        ("hf://datasets/lab", "OWNER/NAME"),
    ],
)
def test_wrong_urls(cli, hub, url, words):
    hub.push("lab/push", lerobot())
    assert words in cli("inspect", url, status=2).err


def test_the_hub_is_no_output(cli, hub):
    hub.push("lab/push", lerobot())
    assert "hf upload" in cli("convert", "set", "-o", f"{URL}/a.zarr", status=2).err


def test_offline_the_cache_serves(cli, hub, monkeypatch):
    hub.push("lab/push", lerobot())
    cli("inspect", URL, "--episodes", "1")
    client._kept_tree.cache_clear()  # as in another process
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    before = hub.requests
    cli("convert", URL, "--episodes", "1", "-o", "a.zarr")
    assert "HF_HUB_OFFLINE" in cli("inspect", URL, status=1).err
    assert "HF_HUB_OFFLINE" in cli("inspect", "hf://datasets/lab/other", status=1).err
    assert hub.requests == before


def test_a_hub_that_is_down(cli, hub):
    hub.push("lab/push", lerobot())
    cli("inspect", URL)
    hub.shutdown()
    hub.server_close()
    cli("inspect", URL)
    assert "cannot be reached" in cli("inspect", "hf://datasets/lab/other", status=1).err


def test_without_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert '".[hub]"' in cli("inspect", URL, status=2).err


def test_a_bare_name_gets_its_url_as_advice_without_a_request(cli, hub):
    hub.push("lab/push", lerobot())
    advised = cli("inspect", "lab/push", status=2).err.split()[-1]
    with pytest.raises(epistore.StoreError, match=URL):
        Windows("lab/push")
    assert "hf://" not in cli("inspect", "lab/push.hdf5", status=2).err
    assert hub.requests == 0
    cli("inspect", advised)


def test_other_tests_cannot_reach_any_hub():
    assert constants.is_offline_mode()
    assert constants.ENDPOINT.startswith("http://127.0.0.1:")
