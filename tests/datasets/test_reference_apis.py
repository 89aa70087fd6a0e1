"""The functions and methods that programs written for the five conventions call."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from accelerate.data_loader import IterableDatasetShard
from tensordict import TensorDict
from torch.utils.data import DataLoader

from epistore import UsageError
from epistore.datasets import (
    BudgetExhausted,
    ContextDataset,
    ContextSpec,
    GamepadTokenizer,
    TaskDataset,
    TensorSource,
    create_sample_indices,
    eval_collate_fn,
    rl_collate_fn,
    sample_sequence,
    sft_collate_fn,
)

SPEC = ContextSpec(2, 3)
EPISODES = [{"obs": np.arange(1000.0)[:, None], "action": np.zeros((1000, 1))}]
LOG = [{"role": "assistant", "token_ids": torch.tensor([1, 2])}]
ITEM = {"message_log": LOG, "length": 2, "loss_multiplier": 1.0}


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_windows_of_plain_arrays(kind):
    rows = create_sample_indices(kind([4, 4, 7]), 4, 1, 1)
    assert rows.tolist() == [[0, 3, 1, 4], [0, 4, 0, 4], [1, 4, 0, 3], [4, 7, 1, 4], [4, 7, 0, 3]]
    windows = [sample_sequence({"x": kind(range(7))}, 4, *row)["x"].tolist() for row in rows]
    assert windows == [[0, 0, 1, 2], [0, 1, 2, 3], [1, 2, 3, 3], [4, 4, 5, 6], [4, 5, 6, 6]]
    assert create_sample_indices([], 4).shape == (0, 4)


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_packing_and_unpacking(kind):
    tokenizer = GamepadTokenizer(num_buttons=2)
    packed = tokenizer.pack_actions(kind([[[1, 0]]]), kind([[[-1, 0.5]]]), kind([[[0, 1]]]))
    assert type(packed) is type(kind([0]))
    assert packed.tolist() == [[1, 0, 0, 0.75, 0.5, 1]]
    assert [part.tolist() for part in tokenizer.unpack_actions(packed)] == [[[-1, 0.5]], [[0, 1]], [[1, 0]]]
    assert tokenizer.check_batch_size({"images": np.zeros((3, 4, 4, 3))}) == (False, 1)
    assert tokenizer.check_batch_size({"images": torch.zeros(5, 3, 4, 4, 3)}) == (True, 5)


def test_sample_context_follows_the_generator_and_the_budget():
    source = TensorSource(EPISODES, budget=8)
    first, second = (source.sample_context(4, SPEC, torch.Generator().manual_seed(1)) for _ in range(2))
    assert first.batch_size == (4, 4)
    assert (first == second).all()
    assert torch.equal(first["obs"][:, 1, 0].long(), first["frame_ids"][:, 1, 2])
    with pytest.raises(BudgetExhausted):
        source.sample_context(1, SPEC)


class Engine:
    def sample_context(self, batch_size, spec, generator=None):
        shape = (batch_size, spec.window.length)
        valid = torch.tensor([True, True, True, False]).expand(shape)
        values = {"obs": torch.rand(shape, generator=generator), "task_index": valid.long() - 1}
        return TensorDict(values | {"valid": valid, "loss_mask": valid}, shape)


def test_contexts_from_any_object_with_sample_context():
    def shifted(batch):
        return batch.update({"obs": batch["obs"] + 100, "task_index": batch["task_index"] + 5})

    def drawn(rank):
        data = ContextDataset(Engine(), SPEC, transform=shifted, max_batches=2, seed=0, rank=rank)
        return ContextDataset.collate_fn(list(data))

    batch = drawn(0)
    assert batch["obs"].floor().tolist() == [[100, 100, 100, 0]] * 2
    assert batch["task_index"].tolist() == [[5, 5, 5, -1]] * 2
    assert torch.equal(batch["obs"], drawn(0)["obs"])
    assert not torch.equal(batch["obs"], drawn(1)["obs"])
    assert not torch.equal(*batch["obs"])


@pytest.mark.parametrize("split_batches", [False, True])
@pytest.mark.parametrize("rank", [0, 1])
def test_accelerates_shard_discards_no_draw(rank, split_batches):
    def data(**options):
        return ContextDataset(TensorSource(EPISODES, budget=8), SPEC, max_batches=8, seed=0, **options)

    shard = IterableDatasetShard(data(), 4, num_processes=2, process_index=rank, split_batches=split_batches)
    assert [own["obs"].tolist() for own in shard] == [own["obs"].tolist() for own in data(rank=rank)]


def test_encode_single():
    data = TaskDataset([], lambda text, add_special_tokens: {"input_ids": list(text.encode())})
    assert data.encode_single("ab") == ([97, 98], 2)
    assert data.encode_single(["a", "", "bc"]) == ([97, 98, 99], 3)


def test_collated_batches_move_to_a_device_also_from_a_worker():
    (padded,) = DataLoader([ITEM], collate_fn=lambda items: sft_collate_fn(items, 0), num_workers=1)
    assert padded["input_ids"].tolist() == [[1, 2]]
    assert {value.device.type for value in padded.to("meta").values()} == {"meta"}
    assert rl_collate_fn([ITEM]).to("meta")["length"].is_meta
    assert eval_collate_fn([ITEM]).to("meta")["message_log"] == [LOG]


@pytest.mark.parametrize("foreign", [object(), {"a": object()}, [[1], [1, 2]], 1.5])
@pytest.mark.parametrize(
    "call",
    [
        lambda x: create_sample_indices(x, 4),
        lambda x: sample_sequence(x, 4, 0, 4, 0, 4),
        lambda x: sample_sequence(np.zeros(4), 4, x, 4, 0, 4),
        lambda x: GamepadTokenizer().pack_actions(x, x, x),
        lambda x: GamepadTokenizer().unpack_actions(x),
        lambda x: GamepadTokenizer().check_batch_size(x),
        lambda x: GamepadTokenizer().encode(x),
        lambda x: TensorSource(EPISODES).sample_context(1, x),
        lambda x: TensorSource(EPISODES).sample_context(1, SPEC, x),
        lambda x: next(iter(ContextDataset(SimpleNamespace(sample_context=lambda *_, **__: x)))),
        lambda x: TaskDataset([], str).encode_single(x),
        lambda x: TaskDataset([], x).encode_single("a"),
        lambda x: rl_collate_fn(x),
        lambda x: rl_collate_fn([ITEM]).to(x),
    ],
)
def test_a_foreign_object_gets_our_error(call, foreign):
    with pytest.raises(UsageError):
        call(foreign)
