import doctest
import json
import os
import pickle
import resource
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tensorstore
import zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import epistore
from tests.support.recordings import assert_holds, random_episodes


def assert_plain_zarr(store):
    """zarr-python and tensorstore open every array, and see each field as epistore does."""
    for path, node in zarr.open_group(store.path, mode="r").members(max_depth=None):
        if isinstance(node, zarr.Array):
            spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(store.path / path)}}
            np.testing.assert_array_equal(tensorstore.open(spec).result().read().result(), node[...])
    for name, encoding in store.manifest.encodings.items():
        if encoding in ("raw", "lz4"):
            found = zarr.open_array(store.path / "data" / name, mode="r")[...]
            np.testing.assert_array_equal(found, store.read(name)[name], strict=True)


@pytest.mark.parametrize("images", ["lossless", "raw", "jpeg"])
def test_other_zarr_readers(stored, monkeypatch, images):
    monkeypatch.setattr("epistore.store.arrays.spec.CHUNK_BYTES", 20_000)
    episodes = random_episodes([9, 20, 14], camera=True)
    for episode in episodes:
        episode["obs/depth"] = episode["obs/front"][..., 0].astype(np.uint16)
    store = stored(episodes, images=images, val_ratio=0.3)
    assert_plain_zarr(store)
    assert zarr.open_array(store.path / "meta/episode_ends", mode="r")[...].tolist() == [9, 29, 43]


def test_other_zarr_readers_on_real_files(shared, stored):
    for folder in ("franka-reaching", "bctraj-mask", "robosuite-lift-v14", "isaaclab-stack-mimic"):
        assert_plain_zarr(stored(shared / "robomimic" / folder))


def test_jpeg_and_text_can_be_read_as_the_docs_say(stored):
    store = stored([{"action": [0, 1], "note": ["first", "zwölf"]}])
    note = zarr.open_group(store.path, mode="r")["data/note"]
    block, offset, length = note["index"][1]
    assert note[f"blocks/{block}"][offset : offset + length].tobytes().decode() == "zwölf"


@given(
    values=hnp.arrays(
        st.sampled_from(["bool", "int8", "uint64", "float16", "float32", "float64"]),
        st.tuples(st.integers(1, 40), st.integers(1, 3), st.integers(1, 3)),
    ),
    chunk_bytes=st.sampled_from([1, 50, 1 << 20]),
    maps=st.sampled_from([1, 3, 1024]),
)
def test_round_trip_however_it_is_chunked(stored, values, chunk_bytes, maps):
    episodes = [{"action": np.zeros((len(part), 1)), "obs/x": part} for part in np.array_split(values, 2)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("epistore.store.arrays.spec.CHUNK_BYTES", chunk_bytes)
        patch.setattr("epistore.store.memory.mapping.MAX_MAPS", maps)
        store = stored(episodes, windows=False)
        assert_holds(pickle.loads(pickle.dumps(store)), episodes)
        rows = np.random.default_rng(0).integers(0, len(values), (5, 4))
        assert store.column("obs/x").take(rows).tobytes() == values[rows].tobytes()


@pytest.mark.parametrize("field", ["action", "obs/front"])
@pytest.mark.parametrize("damage", ["missing", "short"])
def test_a_damaged_chunk_is_named_and_never_zeros(stored, cli, field, damage):
    store = stored(random_episodes(camera=True))
    (chunk,) = (store.path / "data" / field).glob("c.*")
    chunk.unlink() if damage == "missing" else chunk.write_bytes(chunk.read_bytes()[:-8])
    for read in (lambda: store.episode(0)[field], lambda: store.column(field).take(np.array([0]))):
        with pytest.raises(epistore.StoreError, match=f"data/{field}/{chunk.name}"):
            read()
    assert chunk.name in cli("inspect", store.path, status=1).err


def test_a_replaced_store_is_noticed():
    epistore.convert(random_episodes(), "a.zarr")
    store = epistore.open("a.zarr")
    assert_holds(store, random_episodes())
    epistore.convert(random_episodes(seed=1), "a.zarr", overwrite=True)
    for reader in (store, pickle.loads(pickle.dumps(store))):
        with pytest.raises(epistore.StoreError, match="replaced"):
            reader.episode(0)["action"]


def test_a_newer_or_unfinished_store_is_refused(cli):
    epistore.convert(random_episodes(), "a.zarr")
    root = Path("a.zarr/zarr.json")
    document = json.loads(root.read_text())
    document["attributes"]["epistore"]["format_version"] = 3
    root.write_text(json.dumps(document))
    assert "format version 3" in cli("inspect", "a.zarr", status=1).err
    with pytest.raises(epistore.StoreError, match="format version 3"):
        epistore.convert(random_episodes(), "a.zarr", overwrite=True)
    root.unlink()
    assert "unfinished" in cli("inspect", "a.zarr", status=1).err


@pytest.mark.parametrize("maps", [0, 1024])
@pytest.mark.parametrize("side", [1, 20, 200, 400])
def test_frames_of_every_blosc_form_mapped_or_not(stored, monkeypatch, side, maps):
    monkeypatch.setattr("epistore.store.memory.mapping.MAX_MAPS", maps)
    monkeypatch.setattr("epistore.store.arrays.spec.CHUNK_BYTES", 11 * side * side * 3)
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 256, (30, side, side, 3), np.uint8)
    frames[::3, side // 2 :] = 0  # some compress, and the others are kept as they are
    store = stored([{"action": np.zeros(30), "obs/front": frames}])
    rows = np.minimum(rng.integers(0, 30, (20, 1)) + np.arange(3), 29)
    np.testing.assert_array_equal(store.column("obs/front").take(rows), frames[rows])
    assert_plain_zarr(store)


@pytest.mark.parametrize("noisy", [0, 0.5, 1])
@pytest.mark.parametrize("decoders", [1, 3])
def test_large_batches_of_small_frames_from_many_threads(stored, monkeypatch, noisy, decoders):
    monkeypatch.setattr("epistore.store.arrays.spec.CHUNK_BYTES", 100_000)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(get_num_threads=lambda: decoders))
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 256, (300, 20, 20, 3), np.uint8)
    frames[rng.random(300) >= noisy, 5:] = 0
    column = stored([{"action": np.zeros(300), "obs/front": frames}]).column("obs/front")
    batches = [rng.integers(0, 300, size) for size in (8, 1021, 4000) * 4]
    with ThreadPoolExecutor(4) as pool:
        for rows, found in zip(batches, pool.map(column.take, batches), strict=True):
            np.testing.assert_array_equal(found, frames[rows])


@pytest.mark.parametrize("side", [20, 250])
def test_frames_that_earlier_releases_kept_in_blosc_s_own_uncompressed_form(stored, monkeypatch, side):
    monkeypatch.setattr("epistore.store.codecs.lz4.SIZES", range(0))
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 256, (30, side, side, 3), np.uint8)
    frames[::3, side // 2 :] = 0
    column = stored([{"action": np.zeros(30), "obs/front": frames}]).column("obs/front")
    assert {len(data) - frames[0].nbytes for data in column.encoded(np.array([1, 2]))} == {16}
    for rows in (rng.integers(0, 30, 40), np.arange(1, 30, 3), np.array([1])):
        np.testing.assert_array_equal(column.take(rows), frames[rows])


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_large_frame_is_compressed_wherever_its_plain_third_lies(stored, dtype):
    frames = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (12, 300, 400, 3), dtype)
    for place, start in enumerate(range(0, 201, 25)):
        frames[place, start : start + 100] = 7
    frames[9, :, :133] = 7
    frames[10, :30] = 7  # too little to be worth it, and the last frame is all noise
    store = stored([{"action": np.zeros(12), "obs/front": frames}])
    sizes = np.array([len(data) for data in store.column("obs/front").encoded(np.arange(12))])
    assert (sizes < frames[0].nbytes).tolist() == [True] * 10 + [False] * 2
    np.testing.assert_array_equal(store.read("obs/front")["obs/front"], frames)


def test_batches_that_are_begun_together_finish_in_any_order(stored, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(get_num_threads=lambda: 3))
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 256, (40, 100, 100, 3), np.uint8)
    frames[::2, 30:] = 0
    column = stored([{"action": np.zeros(40), "obs/front": frames}]).column("obs/front")
    batches = rng.integers(0, 40, (6, 50, 2))
    begun = [column.begin_take(rows) for rows in batches]
    for place in (4, 0, 5, 2):  # the others are abandoned
        np.testing.assert_array_equal(begun[place](), frames[batches[place]])


def bytes_from_disk():
    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock * 512


@pytest.fixture
def on_disk():
    """The usual folder for temporary files may be in memory, and this one is not."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="the page cache cannot be emptied")
@pytest.mark.parametrize("images", ["raw", "lossless", "jpeg"])
def test_a_cold_batch_takes_little_more_from_the_disk_than_its_frames(on_disk, images):
    frames = np.random.default_rng(0).integers(0, 256, (600, 64, 64, 3), np.uint8)
    path = on_disk / "data.zarr"
    epistore.convert([{"action": np.ones(600), "obs/front": frames}], path, images=images, workers=1)
    expected = epistore.open(path).read("obs/front")["obs/front"]
    for file in filter(Path.is_file, path.rglob("*")):
        with file.open("rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    column, rows = epistore.open(path).column("obs/front"), np.arange(590, 0, -30)
    column.take(np.array([0]))  # reads the index
    before = bytes_from_disk()
    found = column.take(rows)
    taken = bytes_from_disk() - before
    np.testing.assert_array_equal(found, expected[rows])
    if not taken:
        pytest.skip("this file system is not on a disk")
    assert taken < 3 * found.nbytes  # unless frames are asked for ahead, each page fault reads far round it


def test_the_examples_in_docstrings_run():
    epistore.convert(random_episodes([40, 50, 60]), "reach.zarr", val_ratio=0.3)
    names = {"epistore": epistore, "np": np, "store": epistore.open("reach.zarr")}
    for module in (epistore.store.reader, epistore.store.episode):
        failed, attempted = doctest.testmod(module, extraglobs=names)
        assert attempted
        assert not failed


def test_only_jpeg_within_the_store_is_read_as_jpeg(stored):
    store = stored([e | {"note": ["a"] * 9} for e in random_episodes([9], camera=True)], images="jpeg")
    assert [frame[:2] for frame in store.read_jpeg("obs/front", 7, 9)] == [b"\xff\xd8"] * 2
    with pytest.raises(IndexError, match="rows 7:10 are out of range"):
        store.read_jpeg("obs/front", 7, 10)
    with pytest.raises(KeyError):
        store.read_jpeg("note", 0, 1)


@pytest.mark.parametrize("place", [5, 13, 21, -20, -12])
def test_a_damaged_frame_header_or_index_is_named(stored, place):
    store = stored([{"action": np.zeros(30), "obs/front": np.zeros((30, 20, 20, 3), np.uint8)}])
    (shard,) = (store.path / "data/obs/front").glob("c.*")
    data = bytearray(shard.read_bytes())
    data[place] ^= 0xFF
    shard.write_bytes(data)
    for read in (
        lambda: store.episode(0)["obs/front"],
        lambda: store.column("obs/front").take(np.arange(30)),
    ):
        with pytest.raises(epistore.StoreError, match="cannot be decoded at row"):
            read()


def test_a_batch_of_frames_that_shrink_do_not_or_are_damaged(stored):
    frames = np.random.default_rng(0).integers(0, 255, (20, 32, 32, 3), np.uint8)
    frames[::2] = np.arange(10)[:, None, None, None]
    store, rows = stored([{"action": np.ones((20, 1)), "obs/front": frames}]), np.arange(20)[::-1]
    np.testing.assert_array_equal(store.column("obs/front").take(rows), frames[::-1])
    with (store.path / "data/obs/front/c.0.0.0.0").open("r+b") as file:
        file.seek(24)
        file.write(b"\xff" * 8)
    with pytest.raises(epistore.StoreError, match="at row 0"):
        store.column("obs/front").take(rows)
