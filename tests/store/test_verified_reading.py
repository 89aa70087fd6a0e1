"""`verify=True` gives the values that were written, or an error that names the file."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import epistore
from epistore.datasets import (
    ChatDataset,
    ContextDataset,
    GamepadDataset,
    ReturnDataset,
    StoreSource,
    WindowDataset,
)
from tests.support.chats import said
from tests.support.gamepads import random_controls, write_chunk
from tests.support.recordings import random_episodes, write_robomimic

ENCODINGS = [{"images": "raw"}, {"images": "lossless", "compress": True}, {"images": "jpeg"}]


@pytest.fixture
def recording():
    return write_robomimic("a.hdf5", random_episodes([20, 30], camera=True))


def flip(path, place=0):
    data = bytearray(path.read_bytes())
    data[place] ^= 1
    path.write_bytes(data)


def rows_of(store):
    rows = np.arange(store.steps)[::-1]
    return {name: store.column(name).take(rows) for name in store.fields}, store.read(list(store.fields))


@pytest.mark.parametrize("options", ENCODINGS)
def test_a_flipped_bit_in_any_chunk_is_named(stored, recording, options):
    store = stored(recording, **options)
    np.testing.assert_equal(rows_of(epistore.open(store.path, verify=True)), rows_of(store))
    chunks = list(store.path.glob("data/**/c.*"))
    assert len(chunks) >= len(store.fields)
    for chunk in chunks:
        flip(chunk, -1)
        with pytest.raises(epistore.StoreError, match=f"{chunk.relative_to(store.path)} fails its checksum"):
            rows_of(epistore.open(store.path, verify=True))
        flip(chunk, -1)


def test_only_the_files_in_use_are_checked_and_an_error_stays(stored, recording):
    path = stored(recording).path
    flip(path / "data/action/c.0.0")
    store = pickle.loads(pickle.dumps(epistore.open(path, verify=True)))
    assert len(store.episode(0)["reward"]) == 20
    for _ in range(2):
        with pytest.raises(epistore.StoreError, match="fails its checksum"):
            store.episode(1)["action"]


@pytest.mark.parametrize(
    ("name", "written", "found"),
    [
        ("zarr.json", '"pred_horizon": 16', '"pred_horizon": 17'),
        ("data/action/zarr.json", '"float32"', '"int32"'),
        ("stats/default/zarr.json", '"count": 50', '"count": 51'),
    ],
)
def test_metadata_is_checked_too(stored, recording, name, written, found):
    path = stored(recording).path
    (path / name).write_text((path / name).read_text().replace(written, found))
    with pytest.raises(epistore.StoreError, match=f"damaged: {name} fails its checksum"):
        WindowDataset(path, verify=True)[0]


@pytest.mark.parametrize("options", ENCODINGS)
def test_a_chunk_that_is_cut_while_in_use_is_an_error(stored, recording, options):
    data = WindowDataset(stored(recording, **options), verify=True)
    data.batch(range(16))
    for chunk in data.store.path.glob("data/obs/front/**/c.*"):
        os.truncate(chunk, 0)
    with pytest.raises(epistore.StoreError, match="is cut short"):
        data.batch(range(16))


def test_workers_verify(stored, recording):
    path = stored(recording).path
    loader = DataLoader(WindowDataset(path, verify=True), batch_size=8, num_workers=1)
    torch.testing.assert_close(next(iter(loader)), WindowDataset(path).batch(range(8)), rtol=0, atol=0)
    flip(path / "data/action/c.0.0")
    with pytest.raises(epistore.StoreError, match="fails its checksum"):
        next(iter(loader))


def contexts_from_a_source(store, verify):
    return ContextDataset(StoreSource(store, verify=verify))


@pytest.mark.parametrize(
    "dataset",
    [
        WindowDataset.robomimic,
        ReturnDataset,
        ContextDataset,
        contexts_from_a_source,
        GamepadDataset,
        ChatDataset,
    ],
)
def test_every_dataset_verifies_a_path_and_an_open_store(stored, recording, dataset):
    if dataset is GamepadDataset:
        store = stored(write_chunk(Path("shard"), "v", 0, random_controls(40), game="a").parents[1])
    elif dataset is ChatDataset:
        store = stored([{"messages": said("user: Hi", "assistant: Hello")}], tokenizer="bytes")
    else:
        store = stored(recording)
    assert len(next(iter(dataset(store, verify=True))).keys()) > 1
    for chunk in store.path.glob("data/*/c.*"):
        flip(chunk)
    for given in (store, store.path):
        with pytest.raises(epistore.StoreError, match="fails its checksum"):
            next(iter(dataset(given, verify=True)))


def test_contexts_from_a_source_are_verified_by_that_source(stored, recording):
    with pytest.raises(epistore.UsageError, match="Pass it to StoreSource"):
        ContextDataset(StoreSource(stored(recording)), verify=True)
