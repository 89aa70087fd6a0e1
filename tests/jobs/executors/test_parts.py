"""A part of a source reads as the source does, and its size does not depend on the other episodes."""

import contextlib
import gc
import itertools
import json
import pickle
import weakref
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest

from epistore.converters import registry
from epistore.extend import Account, Episodes, Field, Origin, Source
from epistore.jobs.executors import parts
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.opening import find_sources, open_sources
from epistore.jobs.transforms.base import Forwarding
from epistore.schemas.parts import part_of
from epistore.schemas.progress import Progress
from tests.support import edits
from tests.support.formats import OPTIONS, WRITERS
from tests.support.helpers import wait_for_helpers
from tests.support.recordings import random_episodes, tree_of, write_robomimic
from tests.support.rlds import write_rlds
from tests.support.robots import write_lerobot


@contextlib.contextmanager
def opened(paths, **options):
    with open_sources(find_sources(paths, None, options), 1, Progress()) as found:
        yield found.source


def contents(source, episode):
    """All that can be read of one episode."""
    table, place = source.episodes, np.array([episode])
    rows = int(table.starts[episode]), int(table.ends[episode])
    found = source.read(list(source.fields), *rows)
    for name, field in source.fields.items():
        if field.coding == "jpeg":
            found["jpeg", name] = source.read_jpeg(name, *rows)
        if field.coding == "packets":
            found["packets", name] = [len(frame.packets) for frame in source.read_packets(name, *rows)]
    for name, present in table.finals.items():
        if present[episode]:
            found["final", name] = source.read_final(name, place)
    for name in source.episode_fields:
        found["whole", name] = source.read_episode_field(name, place)
    file = source.origins[table.origins[episode]].path
    return found | {"about": (table.title(episode), table.tasks[episode], file, source.attributes(episode))}


def assert_parts_agree(source):
    count = len(source.episodes)
    expected = [contents(source, episode) for episode in range(count)]
    source.close()
    choices = {
        (0,),
        (count - 1,),
        tuple(range(1, count)),
        tuple(range(0, count, 2)),
        tuple(range(1, count, 3)),
    }
    for chosen in sorted(filter(None, choices)):
        with contextlib.closing(pickle.loads(pickle.dumps(part_of(source, np.array(chosen))))) as part:
            assert len(part.episodes) == len(chosen)
            for place, episode in enumerate(chosen):
                np.testing.assert_equal(contents(part, place), expected[episode])
            for name, values in part.read(list(part.fields), 0, part.episodes.steps).items():
                np.testing.assert_array_equal(values, np.concatenate([expected[e][name] for e in chosen]))


@pytest.mark.parametrize("format", list(registry.formats()))
def test_a_part_of_any_format_reads_as_the_whole_does(format, tmp_path):
    (tmp_path / "in").mkdir()
    path, _ = WRITERS[format](tmp_path / "in")
    with opened(path, **OPTIONS.get(format, {})) as source:
        assert_parts_agree(source)


def test_a_part_of_lerobot_finds_its_frames_in_the_video():
    with opened(write_lerobot(Path("in"), random_episodes(), video=True)) as source:
        assert source.fields["obs/top"].coding == "video"
        assert_parts_agree(source)


def halves(episode):
    middle = episode.steps // 2
    first = {name: rows[:middle] for name, rows in episode.items()}
    second = {name: rows[middle:] for name, rows in episode.items()}
    return [
        first | {"index": episode.index, "start": episode.start},
        second | {"reward": second["reward"] * 2},
    ]


EDITS = [
    {"episodes": "1,2,5-7"},
    {"trim_idle": True, "task": "Reach"},
    {"shift": "action=1", "exclude": "2", "val_ratio": 0.3},
    {"resample": 12, "sum_actions": "0", "resize": (2, 4), "select": "obs/state=1"},
    {"action_keys": "obs/state", "action_from_next": True},
    {"transform": halves, "trim_idle": True},
]


@pytest.fixture
def two_files():
    rng = np.random.default_rng(0)
    return [
        edits.write(Path(name), [edits.record(rng, f"demo_{n}", 9 + n, n % 3, n % 2 * 3) for n in range(4)])
        for name in ("a.hdf5", "b.hdf5")
    ]


@pytest.mark.parametrize("options", EDITS, ids=lambda options: "+".join(options))
def test_a_part_reads_as_the_whole_does_through_the_transforms(options, two_files):
    with opened(two_files, **options) as source:
        assert_parts_agree(source)


def test_small_tasks_and_workers_give_the_values_of_one_task(two_files, stored, monkeypatch, tmp_path):
    with h5py.File("b.hdf5", "r+") as file:
        file["data/demo_2/obs/state"][5, 1] = np.nan  # which also makes a next observation differ
    sources = [stored(two_files[0]).path, two_files[1]]
    options = {"shift": "action=1", "exclude": "1", "transform": halves, "skip_bad": True}
    plain = stored(sources, **options)
    monkeypatch.setattr("epistore.jobs.convert.builder._WORTH_A_HELPER", 1)
    monkeypatch.setattr("epistore.jobs.convert.plan._TASK_EPISODES", 3)
    monkeypatch.setattr(parts, "_SENT_WITH_TASK", 0)
    helped = wait_for_helpers(monkeypatch, tmp_path)
    alone, together = (stored(sources, workers=workers, **options) for workers in (1, 3))
    assert "epistore.jobs.convert.builder" in helped
    assert tree_of(alone.path) == tree_of(together.path)
    assert together.tree.describe("data/action")[0].chunks == 5
    for episode in range(len(plain)):
        np.testing.assert_equal(contents(together, episode), contents(plain, episode))
    assert [finding.kind for finding in plain.manifest.findings].count("non_finite") == 1
    assert together.manifest.findings == plain.manifest.findings


def test_a_function_sees_an_episode_at_its_place_among_all(two_files, stored):
    plain, cut = stored(two_files), stored(two_files, transform=halves)
    told = [cut.attributes(2 * episode.index) for episode in plain]
    assert [(own["index"], own["start"]) for own in told] == [(own.index, own.start) for own in plain]
    np.testing.assert_array_equal(
        cut.read("obs/camera")["obs/camera"], plain.read("obs/camera")["obs/camera"]
    )


def demos(count):
    return write_robomimic(f"{count}.hdf5", random_episodes([3] * count))


def files(count):
    Path(str(count)).mkdir()
    for number in range(count // 4):
        write_robomimic(f"{count}/{number}.hdf5", random_episodes([3] * 4, number))
    return str(count)


def steps(count):
    values = np.random.default_rng(0).normal(size=(3 * count, 2))
    return {"observations": values, "actions": values, "terminals": np.arange(3 * count) % 3 == 2}


def d4rl(count):
    with h5py.File(f"{count}.hdf5", "w") as file:
        file.update(steps(count))
    return f"{count}.hdf5"


def npz(count):
    np.savez(f"{count}.npz", **steps(count))
    return f"{count}.npz"


def interleaved_table(count):
    values = np.random.default_rng(0).normal(size=3 * count)
    columns = {"episode": np.tile(np.arange(count), 3), "obs": values, "action": values}
    pl.DataFrame(columns).write_parquet(f"{count}.parquet")
    return f"{count}.parquet"


def lerobot(count):
    return write_lerobot(Path(str(count)), random_episodes([3] * count))


def rlds(count):
    return write_rlds(Path(str(count)), random_episodes([3] * count), per_shard=count)


def sent_bytes(source):
    """What a worker is sent for the episodes 2 to 5."""
    Path("sent").mkdir(exist_ok=True)
    packed = parts._Sender(source, Path("sent"), has_workers=True).pack(range(2, 6))
    return len(packed) + sum(file.stat().st_size for file in Path("sent").iterdir())


@pytest.mark.parametrize("write", [demos, files, d4rl, npz, interleaved_table, lerobot, rlds])
def test_a_task_is_sent_no_more_of_a_larger_dataset(write):
    sizes = []
    for count in (16, 160):
        with opened(write(count), shift="action=1", task="Reach", val_ratio=0.2, exclude="0") as source:
            sizes.append(sent_bytes(source))
    assert sizes[1] < sizes[0] + 144  # under a byte for each further episode


def test_a_task_is_sent_only_its_batches_of_conversations(monkeypatch):
    monkeypatch.setattr("epistore.converters.formats.chat.source._BATCH_ROWS", 4)
    sizes = []
    for count in (16, 160):
        rows = [{"prompt": f"Say {number}", "completion": "No" * (number % 3 + 1)} for number in range(count)]
        Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
        with opened("a.jsonl", tokenizer="bytes") as source:
            sizes.append(sent_bytes(source))
            if count == 16:
                assert_parts_agree(source)
    assert sizes[1] < sizes[0] + 144


def test_a_worker_reads_a_store_without_its_table_of_episodes(two_files, stored, monkeypatch):
    with opened([stored(two_files).path, two_files[0]]) as source:
        expected = contents(source, 3)
        packed = pickle.dumps(part_of(source, np.array([3])))
        monkeypatch.delattr("epistore.store.reader.read_episodes")
        np.testing.assert_equal(contents(pickle.loads(packed), 0), expected)


class Outside(Source):
    """As a package wrote it before there were parts. It cannot be pickled once it has read."""

    loads = itertools.count()

    def __init__(self):
        self.fields = {"action": Field.of("action", "int64", ())}
        self.episodes = Episodes.of([2] * 50)
        self.origins, self.account = [Origin("outside", "outside")], Account()

    def __setstate__(self, state):
        vars(self).update(state, load=next(self.loads))

    def read(self, names, start, stop):
        self.handle = lambda: None
        return {"action": np.arange(start, stop)}


def actions_and_load(_, part, item):
    return part.read(["action"], 0, part.episodes.steps)["action"].tolist(), part.inner.load


def test_a_source_that_knows_no_parts_is_loaded_once_by_each_worker(monkeypatch, tmp_path):
    tasks = [(range(first, first + 5), None) for first in range(0, 50, 5)]
    monkeypatch.setattr(Outside, "loads", itertools.count())
    wait_for_helpers(monkeypatch, tmp_path)
    with Executor(2) as executor:
        executor.expect(2)
        found = parts.map_parts(executor, actions_and_load, None, Outside(), tasks, tmp_path)
    assert [action for actions, _ in found for action in actions] == list(range(100))
    assert {load for _, load in found} == {0}


class Divisible(Source):
    """As the manual advises for a source of many episodes."""

    def __init__(self, actions):
        self.actions = actions
        self.fields = {"action": Field.of("action", "int64", ())}
        self.episodes = Episodes.of([1] * len(actions))
        self.origins, self.account = [Origin("outside", "outside")], Account()

    def read(self, names, start, stop):
        return {"action": self.actions[start:stop].copy()}

    def take_episodes(self, chosen):
        return Divisible(self.actions[chosen])


def test_a_source_of_another_package_can_make_its_own_parts(tmp_path):
    sender = parts._Sender(Divisible(np.arange(100_000)), tmp_path, has_workers=True)
    for first in range(20):
        part = pickle.loads(sender.pack(range(first, first + 2)))
        assert part.actions.tolist() == [first, first + 1]
    assert not list(tmp_path.glob("*.source"))


def test_a_part_is_freed_when_the_next_comes_without_waiting_for_the_collector(tmp_path):
    sender = parts._Sender(Outside(), tmp_path, has_workers=True)
    receiver = parts.Receiver(lambda _, part, item: weakref.ref(part), None)
    gc.disable()
    try:
        first, second = [receiver.run(parts._Order(own, None, sender)) for own in (range(5), range(5, 9))]
        assert first() is None
        assert len(second().episodes) == 4
    finally:
        gc.enable()


def test_a_subclass_does_not_inherit_a_way_to_be_cut_that_forgets_its_own_columns():
    class Numbered(Forwarding):
        def attributes(self, episode):
            return {"place": episode}

    assert part_of(Numbered(Outside()), np.array([7, 9])).attributes(1) == {"place": 9}
