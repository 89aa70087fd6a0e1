"""Datasets over stores of video: the right frames, each decoded as seldom as it can be."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from torch.utils.data import DataLoader

import epistore
from epistore.batches import Mixture, Returns, Transitions, Windows
from epistore.datasets import ContextDataset, ContextSpec, GamepadDataset, ShuffleSampler, WindowDataset
from epistore.schemas.errors import EpistoreWarning, StoreError
from epistore.store.codecs.video.decoder import Decoder
from epistore.store.memory.frames import FrameCache
from tests.support.gamepads import random_controls, write_chunk
from tests.support.videos import numbered, numbers_in, write_video

EPISODES, STEPS = 6, 130
ROWS = EPISODES * STEPS


def convert(path, images):
    episodes = []
    terminated = np.arange(STEPS) == STEPS - 1
    for first in range(0, ROWS, STEPS):
        rows = np.arange(first, first + STEPS)
        state, frames = rows[:, None].astype(np.float32), np.stack([numbered(row, 64) for row in rows])
        steps = {"obs/state": state, "obs/top": frames, "action": state, "reward": state[:, 0]}
        episodes.append(steps | {"terminated": terminated})
    epistore.convert(episodes, path, images=images, workers=1)
    return path


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return convert(tmp_path_factory.mktemp("video") / "video.zarr", "video")


@pytest.fixture
def decoded(monkeypatch):
    """Counts the packets that are decoded, in forked workers too."""
    count, original = multiprocessing.Value("i", 0), Decoder._decoded

    def counting(self, packets):
        with count.get_lock():
            count.value += len(packets)
        return original(self, packets)

    monkeypatch.setattr(Decoder, "_decoded", counting)
    return count


def read_epoch(data, sampler, **options):
    """Checks that each window shows the frame of its own step, and the one before."""
    for batch in DataLoader(data, 16, sampler=sampler, **options):
        rows = batch["episode"] * STEPS + batch["step"]
        frames = batch["images"]["top"].numpy()
        assert numbers_in(frames[:, 1]) == rows.tolist()
        assert numbers_in(frames[:, 0]) == (rows - (batch["step"] > 0).long()).tolist()


def pictures(batch):
    for value in batch.values():
        if isinstance(value, dict):
            yield from pictures(value)
        elif np.shape(value)[-3:] == (64, 96, 3):
            yield numbers_in(value.reshape(-1, 64, 96, 3))


@pytest.mark.parametrize(
    "make",
    [
        Windows,
        lambda path: Returns(path, image_keys=["top"]),
        lambda path: Transitions(path, image_keys=["top"]),
        lambda path: Mixture({"a": Windows(path), "b": Windows(path)}),
    ],
)
def test_every_dataset_shows_the_frames_of_a_lossless_store(store, tmp_path, make):
    data, reference = make(store), make(convert(tmp_path / "lossless.zarr", "lossless"))
    indices = np.random.default_rng(0).integers(0, len(data), 20)
    expected = list(pictures(reference.batch(indices)))
    assert expected
    assert list(pictures(data.batch(indices))) == expected
    ShuffleSampler(data, block=8)
    for _ in range(2):  # into the cache, and out of it
        assert list(pictures(data.batch(indices))) == expected


@pytest.mark.parametrize("history_images", [True, False])
def test_contexts_show_the_frames_of_a_lossless_store(store, tmp_path, history_images):
    found, expected = (
        next(iter(ContextDataset(path, ContextSpec(3, 2), 40, seed=0, history_images=history_images)))
        for path in (store, convert(tmp_path / "lossless.zarr", "lossless"))
    )
    frames, lossless = found["obs", "top"].numpy(), expected["obs", "top"].numpy()
    assert frames.shape == lossless.shape
    assert numbers_in(frames.reshape(-1, 64, 96, 3)) == numbers_in(lossless.reshape(-1, 64, 96, 3))


@pytest.mark.parametrize(("interval", "words"), [("2", "packets as they are"), ("100", "H.264")])
def test_gamepad_items_show_the_frames_of_their_steps(stored, tmp_path, interval, words):
    for number in range(2):
        folder = write_chunk(tmp_path / "shard", "v", number, random_controls(20, number))
        frames = (numbered(1 + 20 * number + step, 64) for step in range(20))
        write_video(folder / "clip.mp4", frames, g=interval)
    store = stored("shard", images="video", resize="64x96")
    assert any(words in note for note in store.manifest.notes)
    data = GamepadDataset(store, num_frames=2, frame_spacing=3, ids=True, max_sequence_length=600)
    for batch in DataLoader(data, 5, sampler=ShuffleSampler(data, block=4)):
        numbers = 1 + 20 * batch["episode"] + batch["step"]
        frames = batch["images"].numpy()
        assert numbers_in(frames[:, 1]) == numbers.tolist()
        assert numbers_in(frames[:, 0]) == ((numbers - 3) * (batch["step"] >= 3)).tolist()


def test_a_batch_decodes_each_packet_once(store, decoded):
    rows = np.array([[9, 8], [9, 10], [2, 0]])
    frames = epistore.open(store).column("obs/top").take(rows)
    assert numbers_in(frames.reshape(-1, 64, 96, 3)) == rows.ravel().tolist()
    assert decoded.value == 6  # 0 to 2 and 8 to 10


def test_threads_read_one_column_at_once(store):
    column = epistore.open(store).column("obs/top")
    batches = np.random.default_rng(0).integers(0, ROWS, (16, 12))
    with ThreadPoolExecutor(4) as pool:
        assert list(map(numbers_in, pool.map(column.take, batches))) == batches.tolist()


@pytest.mark.parametrize("workers", [0, 2])
def test_a_block_shuffle_decodes_each_frame_about_once(store, decoded, workers):
    data = WindowDataset(store, ids=True)
    data.batch(range(32))  # so that workers inherit decoders in use
    decoded.value = 0
    sampler = ShuffleSampler(data, block=48, blocks=4)
    read_epoch(data, sampler, num_workers=workers, multiprocessing_context="fork" if workers else None)
    assert decoded.value < 1.4 * ROWS  # without the cache it is over twice the rows


def test_a_pickled_dataset_shares_the_cache(store, decoded):
    data = WindowDataset(store)
    ShuffleSampler(data, block=32)
    copy, expected = pickle.loads(pickle.dumps(data)), data.batch([5, 70])["images"]["top"]
    decoded.value = 0
    assert (copy.batch([5, 70])["images"]["top"] == expected).all()
    assert decoded.value == 0


def test_a_cache_that_is_too_small_warns_and_stays_right(store, monkeypatch):
    monkeypatch.setenv("EPISTORE_FRAME_CACHE_BYTES", "1e6")
    data = WindowDataset(store, ids=True)
    with pytest.warns(EpistoreWarning, match="Lower block or blocks"):
        sampler = ShuffleSampler(data, block=32)
    read_epoch(data, sampler)
    ShuffleSampler(data, block=32, blocks=1)


def test_a_frame_that_was_overwritten_after_it_was_found_is_not_given_out():
    cache, frame = FrameCache(1, (2, 2)), np.zeros((2, 2), np.uint8)
    cache.put(7, frame + 1)
    assert cache.find(np.array([7, 8])) == {7: 0}
    cache.put(8, frame + 2)
    assert not cache.copy(7, 0, frame)
    assert cache.copy(8, 0, frame)


def test_a_damaged_packet_is_an_error_and_spoils_no_other_frame(tmp_path):
    path = convert(tmp_path / "video.zarr", "video")
    with (path / "data/obs/top/blocks/0/c.0").open("r+b") as file:
        file.write(b"damage")
    column = epistore.open(path).column("obs/top")
    with pytest.raises(StoreError, match="damaged"):
        column.take(np.array([50, 1]))
    assert numbers_in(column.take(np.array([50, 4]))) == [50, 4]
