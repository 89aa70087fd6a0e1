"""`convert --if-changed` builds, rebuilds or does nothing, and says why."""

import json
import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import epistore
from tests.support.recordings import assert_holds, random_episodes, tree_of, write_robomimic

CONVERT = ("convert", "in", "-o", "a.zarr", "--workers", 1)


def record(name, seed):
    episodes = random_episodes([20, 30], seed=seed)
    write_robomimic(f"in/{name}.hdf5", episodes)
    return episodes


@pytest.fixture(autouse=True)
def first():
    Path("in").mkdir()
    return record("a", 0)


@pytest.fixture
def update(cli):
    def run(*flags, words=CONVERT):
        report = cli(*words, "--if-changed", "--json", *flags).json
        assert report["up_to_date"] == (report["outcome"] == "up_to_date")
        return report["outcome"], *report["reasons"]

    return run


def check_out(folder, monkeypatch):
    """The working folder's content at another path, with new times."""
    copy = folder.mktemp("checkout")
    shutil.copytree(".", copy, copy_function=shutil.copy, dirs_exist_ok=True)
    shutil.rmtree("in")
    monkeypatch.chdir(copy)


def test_each_change_of_sources_and_flags(update, first):
    assert update() == ("built", "There was no store.")
    assert update() == ("up_to_date",)
    second = record("b", 1)
    assert update() == ("rebuilt", "in/b.hdf5 is new.")
    assert_holds(epistore.open("a.zarr"), first + second)
    changed = record("b", 2)
    assert update() == ("rebuilt", "in/b.hdf5 has changed.")
    Path("in/a.hdf5").unlink()
    assert update() == ("rebuilt", "in/a.hdf5 is no longer a source.")
    assert_holds(epistore.open("a.zarr"), changed)
    assert update("--gamma", 0.5) == ("rebuilt", "--gamma was 1.0, and is 0.5.")
    Path("recipe.toml").write_text("gamma = 0.5")
    assert update("--config", "recipe.toml", "--overwrite") == ("up_to_date",)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--drop", "reward,obs/grip"], "--drop was not set, and is reward,obs/grip."),
        (["--compress"], "--compress was off, and is on."),
        (["--split-on", "none"], "--split-on was both, and is none."),
        (["--stick-range", "0:255"], "--stick-range was -1.0:1.0, and is 0.0:255.0."),
        (["--edits", "edits.csv"], "--edits was not set, and is edits.csv with 1 row."),
    ],
)
def test_a_changed_flag_is_shown_as_it_is_typed(update, flags, reason):
    Path("edits.csv").write_text("episode,stop\n0,15\n")
    update()
    assert update(*flags)[:2] == ("rebuilt", reason)


def test_an_edits_file(update):
    Path("edits.csv").write_text("episode,stop\n0,15\n")
    update("--edits", "edits.csv")
    assert update("--edits", Path("edits.csv").absolute()) == ("up_to_date",)
    Path("edits.csv").write_text("episode,stop\n0,12\n")
    assert update("--edits", "edits.csv")[:2] == ("rebuilt", "The rows of --edits have changed.")
    assert epistore.open("a.zarr").steps == 42


def test_other_content_of_the_same_size_and_time(update):
    update()
    before = Path("in/a.hdf5").stat()
    record("a", 1)
    os.utime("in/a.hdf5", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Path("in/a.hdf5").stat().st_size == before.st_size
    assert update() == ("rebuilt", "in/a.hdf5 has changed.")


@pytest.mark.parametrize("store_moves", [True, False])
def test_a_fresh_checkout_of_large_sources(update, monkeypatch, tmp_path_factory, store_moves):
    monkeypatch.setattr("epistore.jobs.convert.reuse.identity._HASHED_BYTES", 0)
    Path("edits.csv").write_text("episode,stop\n0,15\n")
    store = "a.zarr" if store_moves else tmp_path_factory.mktemp("cache") / "a.zarr"
    words = ("convert", "in", "-o", store, "--workers", 1)
    update("--edits", Path("edits.csv").absolute(), words=words)
    check_out(tmp_path_factory, monkeypatch)
    assert update("--edits", Path("edits.csv").absolute(), words=words) == ("up_to_date",)
    record("a", 1)
    assert update("--edits", "edits.csv", words=words)[0] == "rebuilt"


def test_the_files_of_tasks_in_a_fresh_checkout(update, monkeypatch, tmp_path_factory):
    Path("rows.jsonl").write_text(json.dumps({"prompt": "Hi", "completion": "Hello"}))
    Path("recipe.toml").write_text('tokenizer = "bytes"\n[tasks.greet]\nfiles = "rows.jsonl"')
    words = ("convert", "--config", "recipe.toml", "-o", "a.zarr", "--workers", 1)
    update(words=words)
    check_out(tmp_path_factory, monkeypatch)
    assert update(words=words) == ("up_to_date",)


def test_the_error_for_a_stale_store_offers_it(cli):
    cli(*CONVERT)
    cli("fit-norm", "a.zarr", "--save", "mine")
    record("b", 1)
    before = tree_of(Path("a.zarr"))
    assert "Would rebuild in/b.hdf5 is new" in cli(*CONVERT, "--if-changed", "--dry-run").text
    offer = cli(*CONVERT, status=2).err.splitlines()[-1]
    assert tree_of(Path("a.zarr")) == before
    assert offer.endswith("--if-changed")
    summary = cli(*shlex.split(offer)[1:]).text
    assert "Rebuilt in/b.hdf5 is new." in summary
    assert "saved in the old store are gone: mine" in summary


def test_it_replaces_only_a_store_and_only_by_a_whole_one(cli, update, first):
    Path("a.zarr").mkdir()
    Path("a.zarr/notes.txt").write_text("mine")
    assert "not an epistore store" in cli(*CONVERT, "--if-changed", status=2).err
    Path("a.zarr/notes.txt").unlink()
    update()
    Path("in/b.hdf5").write_bytes(Path("in/a.hdf5").read_bytes()[:999])
    cli(*CONVERT, "--if-changed", status=1)
    assert_holds(epistore.open("a.zarr"), first)


def test_a_store_that_lacks_a_file_is_rebuilt(update):
    update()
    next(Path("a.zarr/data/action").glob("c.*")).unlink()
    outcome, reason = update()
    assert (outcome, "cannot be read" in reason, epistore.verify("a.zarr").ok) == ("rebuilt", True, True)


def test_appended_episodes_are_never_lost_unasked(cli, update):
    update()
    write_robomimic("later.hdf5", random_episodes([25], seed=1))
    assert cli("append", "a.zarr", "later.hdf5", "--json").json["outcome"] == "appended"
    refusal = cli(*CONVERT, "--if-changed", status=2).err
    assert "would lose what was appended to the store: later.hdf5" in refusal
    assert update("later.hdf5") == ("up_to_date",)
    assert update("later.hdf5", "--gamma", 0.5)[:2] == ("rebuilt", "The store has been appended to.")
    assert len(epistore.open("a.zarr")) == 3
    epistore.append("a.zarr", write_robomimic("last.hdf5", random_episodes([22], seed=2)))
    assert update("--overwrite")[0] == "rebuilt"
    assert len(epistore.open("a.zarr")) == 2


def test_episodes_from_python_are_always_written():
    for value, outcome in enumerate(["built", "rebuilt"]):
        episodes = [{"obs/x": np.ones((9, 1)), "action": np.full((9, 1), value)}]
        assert epistore.convert(episodes, "a.zarr", if_changed=True).outcome == outcome
    assert_holds(epistore.open("a.zarr"), episodes)
