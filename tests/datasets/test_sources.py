"""Datasets over sources that are no store, which are converted into the cache."""

import gc
import json
import pickle
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import torch

import epistore
from epistore.batches import Returns, Windows
from epistore.datasets import ChatDataset, ContextDataset, ReturnDataset, StoreSource, WindowDataset


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EPISTORE_CACHE_DIR", str(tmp_path / "cache"))
    return lambda: sorted(tmp_path.glob("cache/epistore-stores/*-*"))


def write_log(name, first=0, steps=3, ends=True, action="act"):
    rows = [
        {"obs": [first + t, t * t], action: [t + 0.5], "rew": t + 1.0, "done": ends and t == steps - 1}
        for t in range(steps)
    ]
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(rows))
    return name


def observed(data):
    return data.batch(np.arange(len(data)))["observations"][:, 0, 0].tolist()


@pytest.mark.parametrize("source", ["logs", "logs/*.json", ["logs/a_2.json", Path("logs/a_10.json")]])
def test_a_folder_a_glob_or_a_list_is_converted_once(source, cache):
    write_log("logs/a_2.json", 10)
    write_log("logs/a_10.json", 20)
    first, again = ReturnDataset(source), Returns(source, verify=True)
    assert observed(first) == observed(again) == [10, 11, 12, 20, 21, 22]
    assert len(ContextDataset(source).source.store) == 2
    assert [entry / "data.zarr" for entry in cache()] == [first.store.path] == [again.store.path]


def test_a_changed_source_is_converted_again_and_readers_keep_the_old_store(cache):
    old = pickle.loads(pickle.dumps(Returns(write_log("logs/a.json", 10))))
    gc.collect()
    new = Returns(write_log("logs/a.json", 20))
    assert (observed(old), observed(new), len(cache())) == ([10, 11, 12], [20, 21, 22], 2)
    del old
    gc.collect()
    assert Returns("logs/a.json").store.path == new.store.path
    assert len(cache()) == 1


def test_a_new_file_and_a_damaged_store_are_noticed():
    write_log("logs/a.json")
    Returns("logs")
    write_log("logs/b.json", 5)
    path = Returns("logs").store.path
    max(file for file in path.glob("data/action/**/*") if file.is_file() and file.suffix != ".json").unlink()
    assert observed(Returns("logs")) == [0, 1, 2, 5, 6, 7]


def test_past_the_budget_only_stores_in_use_stay(cache, monkeypatch):
    monkeypatch.setenv("EPISTORE_CACHE_STORE_BYTES", "0")
    held = Returns(write_log("a.json"))
    Returns(write_log("b.json"))
    gc.collect()
    last = Returns(write_log("c.json"))
    assert set(cache()) == {held.store.path.parent, last.store.path.parent}


def test_processes_that_ask_at_once_share_one_conversion(cache):
    code = f"from epistore.batches import Returns; print(Returns({write_log('a.json')!r}).store.path)"
    ranks = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(3)]
    paths = {rank.communicate()[0].decode().strip() for rank in ranks}
    assert paths == {str(entry / "data.zarr") for entry in cache()}
    assert len(paths) == 1


def test_warnings_come_on_every_use():
    write_log("logs/a.json", ends=False)
    write_log("logs/b.json", 3)
    texts = []
    for _ in range(2):
        with pytest.warns(epistore.EpistoreWarning, match="--join-files") as caught:
            Returns("logs")
        texts.append([str(warning.message) for warning in caught])
    assert texts[0] == texts[1]


def test_a_source_that_needs_flags_gives_the_command(cli, cache):
    with pytest.raises(epistore.EpistoreError, match="give the dataset") as caught:
        Returns(write_log("my log.json", action="u"))
    assert not cache()
    cli(*shlex.split(str(caught.value).splitlines()[-1])[1:])
    assert Returns("data.zarr")[0]["target_actions"][:3, 0].tolist() == [0.5, 1.5, 2.5]
    assert "action" in StoreSource("my log.json", map="u=action", workers=1).fields


def test_episodes_from_python_are_never_taken_for_each_other(cache):
    for first in (0, 5):
        episode = {"obs": np.arange(first, first + 3.0), "action": np.arange(3.0), "reward": np.ones(3)}
        gc.collect()
        assert observed(Returns([episode])) == [first, first + 1, first + 2]
    assert len(cache()) == 1


def test_conversations_take_a_tokenizer():
    Path("chat.jsonl").write_text(json.dumps({"prompt": "2 + 2?", "completion": "4"}) + "\n")
    with pytest.raises(epistore.UsageError, match=r"--tokenizer(.|\n)*epistore convert chat.jsonl"):
        ChatDataset("chat.jsonl")
    data = ChatDataset("chat.jsonl", tokenizer="bytes")
    assert [message["role"] for message in data[0]["message_log"]] == ["user", "assistant"]
    with pytest.raises(epistore.UsageError, match="Leave tokenizer out"):
        ChatDataset(data.store, tokenizer="bytes")


@pytest.mark.parametrize("make", [Windows, ChatDataset, ContextDataset])
@pytest.mark.parametrize(
    "source", [None, 3, object(), b"a", [], [3], ["a", 3], {"a": 1}, np.zeros(3), np.zeros(()), "absent"]
)
def test_a_foreign_source_gets_our_error(make, source):
    with pytest.raises(epistore.EpistoreError):
        make(source)


@pytest.fixture
def demos():
    """Demo n has the values 10n ... 10n + 3."""
    with h5py.File("demos.hdf5", "w") as file:
        for n in range(4):
            values = 10.0 * n + np.arange(4)[:, None]
            file[f"data/demo_{n}/actions"] = file[f"data/demo_{n}/obs/x"] = values
        for mask, numbers in {"train": [0, 1], "valid": [2, 3], "some": [1, 2]}.items():
            file[f"mask/{mask}"] = [f"demo_{n}".encode() for n in numbers]
    return "demos.hdf5"


@pytest.mark.parametrize(
    ("mask", "low", "high"), [(None, 0, 33), ("train", 0, 13), ("valid", 20, 33), ("some", 10, 23)]
)
def test_from_hdf5_fits_on_the_mask(demos, mask, low, high):
    data = WindowDataset.from_hdf5(demos, obs_keys=["x"], filter_key=mask, pred_horizon=4, action_horizon=2)
    state = data.normalizer.state_dict()
    assert [state[key] for key in ("obs_min", "obs_max", "act_min", "act_max")] == [[low], [high]] * 2
    assert len(data) == 3 * (2 if mask else 4)


def test_another_projects_normalizer(demos):
    state = {"obs_min": torch.zeros(1), "obs_max": torch.tensor([40.0]), "eps": 1e-6}
    theirs = SimpleNamespace(state_dict=lambda: state | {"act_min": np.zeros(1), "act_max": [20]})
    data = WindowDataset.from_hdf5(demos, filter_key="valid", normalizer=theirs, pred_horizon=4)
    assert (data[0]["obs"][0].item(), data[0]["action"][0].item()) == (0, 1)
    for foreign in (object(), state, SimpleNamespace(state_dict=list), torch.nn.Linear(1, 1)):
        with pytest.raises(epistore.UsageError):
            Windows(demos, 4, normalizer=foreign)
        with pytest.raises(epistore.UsageError):
            data.normalizer = foreign
    with pytest.raises(epistore.UsageError, match="valid"):
        WindowDataset.from_hdf5(demos, filter_key="vaild")
