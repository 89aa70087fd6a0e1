import copy
import itertools
import json
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from epistore import DataError, UsageError
from epistore.datasets import (
    BudgetExhausted,
    ContextDataset,
    ContextSpec,
    LiveSource,
    StoreSource,
    TensorSource,
)
from tests.support.recordings import random_episodes

EXAMPLE = {"obs": np.arange(10.0, 15), "action": np.ones((5, 1)), "segment_id": np.array([0, 0, 0, 1, 1])}
SPEC = ContextSpec(2, 3)


@pytest.fixture(params=["store", "tensors", "live"])
def source_of(request, stored):
    opened = []

    def make(episodes, **options):
        if request.param == "live":
            opened.append(LiveSource(lambda: episodes, 1000, **options))
            opened[-1].wait(len(episodes))
            return opened[-1]
        return (
            StoreSource(stored(episodes), **options)
            if request.param == "store"
            else TensorSource(episodes, **options)
        )

    yield make
    for source in opened:
        source.close()


def by_anchor(source, spec, count=200, **options):
    batch = next(iter(ContextDataset(source, spec, count, seed=0, **options)))
    return {tuple(context["frame_ids"][spec.history_length - 1, 1:].tolist()): context for context in batch}


def shown(context):
    masks = ("".join(map(str, context[key].int().tolist())) for key in ("valid", "loss_mask"))
    return context["obs"].tolist(), *masks


def ids(batches):
    return [batch["frame_ids"].tolist() for batch in batches]


def test_the_table(source_of):
    source = source_of(
        [EXAMPLE | {"continuity_id": np.zeros(5, int)}, EXAMPLE | {"continuity_id": [0, 0, 1, 1, 1]}]
    )
    episode, segment = by_anchor(source, SPEC), by_anchor(source, ContextSpec(2, 3, "segment"))
    assert shown(episode[0, 0]) == ([0, 10, 11, 12], "0111", "0111")
    assert shown(episode[0, 2]) == ([11, 12, 13, 14], "1111", "0111")
    assert shown(episode[0, 4]) == ([13, 14, 0, 0], "1100", "0100")
    assert shown(segment[0, 2]) == ([11, 12, 0, 0], "1100", "0100")
    assert shown(segment[0, 3]) == ([0, 13, 14, 0], "0110", "0110")
    assert shown(episode[1, 2]) == ([0, 12, 13, 14], "0111", "0111")
    assert segment[0, 3]["segment_id"].tolist() == [-1, 1, 1, -1]
    assert segment[1, 3]["frame_ids"].tolist() == [[-1] * 3, [0, 1, 3], [0, 1, 4], [-1] * 3]

    def add(batch):
        batch["obs"] += 100
        batch["segment_id"] += 5
        return batch

    moved = by_anchor(source, SPEC, transform=add)[0, 4]
    assert (moved["obs"].tolist(), moved["segment_id"].tolist()) == ([113, 114, 0, 0], [6, 6, -1, -1])
    assert shown(by_anchor(source, SPEC)[0, 4]) == shown(episode[0, 4])  # the batch owned its memory


STEP = st.tuples(
    *(st.sampled_from(v) for v in ([1, 1, 1, 0], [0, 0, 1, -1], [0, 0, 1, -1], [1, 1, 0], [0, 1, 2]))
)


@given(st.lists(st.lists(STEP, max_size=9), max_size=3), st.integers(1, 3), st.integers(1, 9), st.booleans())
def test_equals_growing_a_run_step_by_step(episodes, history, horizon, by_segment):
    episodes = [[(1, 0, 0, 1, 0)], *episodes]
    names = ("valid", "continuity_id", "segment_id", "segment_accepted", "generations")
    source = TensorSource(
        dict(zip(names, np.array(steps, int).reshape(-1, 5).T, strict=True))
        | {"obs": np.arange(len(steps)) + 1}
        for steps in episodes
    )

    def run_of(step):
        valid, continuity, segment, accepted, generation = step
        usable = (
            valid and generation != 2 and continuity >= 0 and (not by_segment or (accepted and segment >= 0))
        )
        return usable and (continuity, segment * by_segment)

    expected = {}
    for number, steps in enumerate(episodes):
        for anchor in (t for t, step in enumerate(steps) if run_of(step)):
            expected[number, anchor] = [
                t + 1
                if 0 <= t < len(steps)
                and len({*map(run_of, steps[min(t, anchor) : max(t, anchor) + 1])}) == 1
                else 0
                for t in range(anchor - history + 1, anchor + horizon)
            ]
    spec = ContextSpec(history, horizon, "segment" if by_segment else "episode", (0, 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("epistore.prep.sampling.contexts._BLOCK_ROWS", 4)
        assert {key: c["obs"].tolist() for key, c in by_anchor(source, spec, 400).items()} == expected


@pytest.mark.parametrize("budget", [None, 10_000])
@pytest.mark.parametrize(("uniform_over", "share"), [("episodes", 0.5), ("steps", 0.1)])
def test_what_a_draw_is_uniform_over(uniform_over, share, budget):
    source = TensorSource([{"obs": np.ones(n)} for n in (2, 18)], budget)
    batch = next(iter(ContextDataset(source, ContextSpec(1, 1, uniform_over=uniform_over), 4000, seed=0)))
    assert (batch["frame_ids"][:, 0, 1] == 0).float().mean() == pytest.approx(share, abs=0.03)


def test_stacked_tensors_keep_nesting_and_dtypes():
    obs = {"arm": {"q": torch.ones(3, 5, 2, dtype=torch.float16)}, "state": torch.ones(3, 5)}
    data = {"obs": obs, "actions": torch.ones(3, 5, 2), "generations": torch.arange(3, dtype=torch.uint8)}
    single = ContextDataset(data, ContextSpec(2, 9, generations=[2]))
    batch = next(iter(DataLoader(single, 4, collate_fn=ContextDataset.collate_fn)))
    assert (batch.batch_size, batch["obs", "arm", "q"].dtype) == ((4, 10), torch.float16)
    assert batch["generations"].unique().tolist() == [-1, 2]


def test_only_the_historys_frames_are_read(stored, monkeypatch):
    episodes = random_episodes(camera=True)
    store, counts = stored(episodes), []
    take = store.column("obs/front").take
    monkeypatch.setattr(
        store.column("obs/front"), "take", lambda rows: counts.append(rows.size) or take(rows)
    )
    found = by_anchor(
        store,
        SPEC,
        600,
        history_images=True,
        transform=lambda b: b.set("obs", b["obs"].apply(lambda v: v + 1)),
    )
    assert counts[0] <= 1200
    np.testing.assert_array_equal(found[1, 5]["obs", "front"], episodes[1]["obs/front"][4:6] + 1)
    assert not found[1, 0]["obs", "front"][0].any()
    np.testing.assert_array_equal(
        by_anchor(store, SPEC, 600)[1, 5]["obs", "front"], episodes[1]["obs/front"][4:8]
    )


def test_budgets_are_charged_on_delivery(source_of):
    source = source_of([EXAMPLE] * 3, budget=4)
    with pytest.raises(ZeroDivisionError):
        next(iter(ContextDataset(source, SPEC, 5, lambda _: 1 / 0)))
    data, seen = ContextDataset(source, SPEC, 5), Counter()
    before = data.state_dict()
    for batch in itertools.islice(data, 2):
        seen.update(batch["frame_ids"][:, 1, 1].tolist())
    data.load_state_dict(before)
    with pytest.raises(BudgetExhausted, match=r"needs 5 .* 2 left"):
        next(iter(data))
    seen.update(next(iter(ContextDataset(source, SPEC, 2)))["frame_ids"][:, 1, 1].tolist())
    assert seen == {0: 4, 1: 4, 2: 4}
    with pytest.raises(UsageError, match="cannot be copied"):
        copy.deepcopy(data)


def loader(data, workers, **options):
    return DataLoader(
        data, None, num_workers=workers, collate_fn=ContextDataset.passthrough_collate_fn, **options
    )


@pytest.mark.parametrize(
    ("budget", "options", "words"),
    [
        (9, {}, "budget"),
        (None, {"generator": torch.Generator()}, "seed="),
        (None, {"max_batches": 3}, "islice"),
    ],
)
def test_what_a_worker_refuses(budget, options, words):
    with pytest.raises(UsageError, match=words):
        next(iter(loader(ContextDataset(TensorSource([EXAMPLE], budget), SPEC, 2, **options), 1)))


def test_streams_are_reproducible_distinct_and_resumable(stored, monkeypatch):
    store = stored(random_episodes())

    def fresh(**options):
        return ContextDataset(store, SPEC, 8, **({"seed": 1} | options))

    expected, data = ids(itertools.islice(fresh(), 8)), fresh()
    assert ids(itertools.islice(loader(data, 2), 5)) == expected[:5]
    resumed = fresh(seed=None)
    resumed.load_state_dict(json.loads(json.dumps(data.state_dict(batches=5))))
    assert ids(itertools.islice(loader(resumed, 3), 3)) == expected[5:]
    others = ids(itertools.islice(loader(data, 2), 4)) + ids(fresh(rank=1, max_batches=4))
    monkeypatch.setenv("RANK", "2")
    others += ids(itertools.islice(loader(fresh(), 1, multiprocessing_context="spawn"), 2))
    assert len(set(map(str, expected + others))) == 18


@pytest.mark.parametrize(
    "random", [lambda n: {"seed": n}, lambda n: {"generator": torch.Generator().manual_seed(n)}]
)
def test_state_holds_the_stream_and_the_budgets(random):
    first, second = (
        ContextDataset(TensorSource([EXAMPLE] * 4, 4), SPEC, 4, max_batches=2, **random(n)) for n in (0, 1)
    )
    earlier = ids(first)
    second.load_state_dict(first.state_dict())
    assert ids(second) == ids(first) != earlier
    with pytest.raises(BudgetExhausted):
        ids(second)


def test_language_of_python_episodes(source_of):
    spoken = {"obs": EXAMPLE["obs"], "subtask": ["reach"] * 3 + ["lift"] * 2}
    source = source_of([spoken | {"task": "stack"}, spoken | {"task": "sort"}])
    context = by_anchor(source, ContextSpec(2, 3, "segment"))[1, 3]
    assert ContextDataset(source).resolve_language(context) == {
        "task": [None, "sort", "sort", None],
        "subtask": [None, "lift", "lift", None],
    }


def test_language_of_a_lerobot_folder(shared):
    root = shared / "lerobot/v20-gr00t-picknplace"
    with pytest.warns(UserWarning, match="no video"):
        data = ContextDataset(root, batch_size=64, seed=0, history_images=True)
    batch = next(iter(data))
    tasks = [json.loads(line)["tasks"][0] for line in (root / "meta/episodes.jsonl").read_text().splitlines()]
    expected = [[None if n < 0 else tasks[n] for n in row] for row in batch["frame_ids"][..., 1].tolist()]
    assert not batch["valid"].all()
    assert data.resolve_language(batch) == {"task": expected, "subtask": [[None] * 65] * 64}
    assert batch["obs", "ego_view"].shape == (64, 2, 256, 256, 3)
    data.source.close()
    assert "epistore-stores" in data.source.store.path.parts


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch_size": True}, "whole number"),
        ({"max_batches": 0}, "at least 1"),
        ({"spec": ContextSpec(sampling_mode="segment")}, "steering="),
        ({"spec": ContextSpec(generations=(1,))}, "needs a field generations"),
        ({"transform": lambda batch: batch[:1]}, r"batch shape \(65,\)"),
        ({"transform": lambda batch: None}, "Return the batch"),
        ({"steering": {"segment": "obs"}}, "segment_id"),
        ({"seed": 1, "generator": torch.Generator()}, "Pass one"),
        ({}, "no tables"),
    ],
)
def test_wrong_arguments(options, words):
    with pytest.raises(UsageError, match=words):  # noqa: PT012
        data = ContextDataset([{"obs": np.ones(4)}], **options)
        data.resolve_language(next(iter(data)))


def test_data_that_gives_nothing():
    with pytest.raises(DataError, match="no episode has a usable step"):
        next(iter(ContextDataset([EXAMPLE | {"valid": False}])))
    with pytest.raises(DataError, match=r"episode 1, field obs/state: it is float64 of shape \(2,\)"):
        TensorSource([EXAMPLE, EXAMPLE | {"obs": np.ones((5, 2))}])


def named_and_labelled(batch):
    batch.names = ["context", "slot"]
    batch["half"] = batch["actions"].bfloat16()
    batch["note"] = "a text"
    return batch


@pytest.mark.parametrize("transform", [None, named_and_labelled])
def test_large_batches_kept_from_workers_are_plain_tensordicts_of_the_same_values(transform):
    source = TensorSource(random_episodes(camera=True))

    def dataset():
        return ContextDataset(source, ContextSpec(2, 15), 256, transform, seed=3)

    found = list(itertools.islice(loader(dataset(), 2, multiprocessing_context="fork", prefetch_factor=1), 6))
    for batch, expected in zip(found, dataset(), strict=False):
        assert (type(batch), type(batch["obs"])) == (type(expected), type(expected["obs"]))
        assert (batch.batch_size, batch.names) == (expected.batch_size, expected.names)
        values, wanted = batch.to_dict(), expected.to_dict()
        assert values.pop("note", None) == wanted.pop("note", None)
        torch.testing.assert_close(values, wanted, rtol=0, atol=0)
