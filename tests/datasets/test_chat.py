import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from epistore import DataError, UsageError
from epistore.datasets import (
    ChatDataset,
    LengthGroupedBatchSampler,
    TaskDataset,
    TaskSpec,
    dpo_collate_fn,
    eval_collate_fn,
    loss_mask,
    rl_collate_fn,
    sft_collate_fn,
)
from tests.support.chats import plain, write_rows


def log(*ids):
    return [
        {"role": ("user", "Assistant")[n % 2], "token_ids": torch.tensor(own)} for n, own in enumerate(ids)
    ]


def as_given(row, *_):
    return row


PAIR = {"message_log_chosen": log([1, 2], [3, 4, 5]), "message_log_rejected": log([1, 2], [6])}
TALK = {"message_log": log([1, 2], [3], [4], [5, 6])}


@pytest.fixture(params=["store", "access"])
def dataset(request, stored):
    def make(rows, **options):
        if request.param == "access":
            return TaskDataset(rows, None, processors=as_given, **options)
        return ChatDataset(stored(rows, tokenizer="bytes", processor=as_given), **options)

    return make


def test_loss_masks():
    assert loss_mask(TALK["message_log"]).tolist() == [0, 0, 1, 0, 1, 1]
    assert loss_mask(TALK["message_log"], only_final=True).tolist() == [0, 0, 0, 0, 1, 1]


def test_dpo_batches(dataset):
    collate = partial(dpo_collate_fn, tokenizer=99, make_sequence_length_divisible_by=4)
    (batch,) = DataLoader(dataset([PAIR | {"loss_multiplier": 0.5}]), collate_fn=collate, num_workers=1)
    assert plain(batch) == {
        "input_ids": [[1, 2, 3, 4, 5, 99, 99, 99], [1, 2, 6, 99, 99, 99, 99, 99]],
        "input_lengths": [5, 3],
        "token_mask": [[0, 0, 1, 1, 1, 0, 0, 0], [0, 0, 1, 0, 0, 0, 0, 0]],
        "sample_mask": [0.5, 0.5],
    }
    assert [tensor.dtype for tensor in batch.values()] == [
        torch.int64,
        torch.int32,
        torch.int64,
        torch.float32,
    ]


def test_the_other_collates(dataset):
    items = list(
        dataset([TALK, {"message_log": log([7]), "stop_strings": ["."], "extra_env_info": {"a": 1}}])
    )
    before = plain(items)
    assert sft_collate_fn(items, 0)["token_mask"].tolist() == [[0, 0, 1, 0, 1, 1], [0] * 6]
    lists = {
        "message_log": [item["message_log"] for item in before],
        "extra_env_info": [None, {"a": 1}],
        "idx": [0, 1],
    }
    assert plain(eval_collate_fn(items)) == lists
    assert plain(rl_collate_fn(items)) == lists | {
        **{"task_name": [None, None], "stop_strings": [None, ["."]]},
        **{"length": [6, 1], "loss_multiplier": [1, 1], "batch_max_length": [6, 6]},
    }
    assert plain(items) == before
    with pytest.raises(UsageError, match="no preference pair"):
        dpo_collate_fn(items, 0)


@pytest.mark.parametrize(("limit", "chosen", "rejected"), [(12, 12, 7), (11, 8, 5), (5, 4, 3), (1, 2, 2)])
def test_one_long_side_makes_both_stubs(dataset, limit, chosen, rejected):
    pair = {"message_log_chosen": log([1] * 6, [2] * 6), "message_log_rejected": log([1] * 6, [3])}
    item = dataset([pair], max_length=limit)[0]
    assert (item["length_chosen"], item["length_rejected"], item["loss_multiplier"]) == (
        chosen,
        rejected,
        limit == 12,
    )
    assert sum(len(message["token_ids"]) for message in item["message_log_chosen"]) == chosen


def test_a_table_of_tasks_inherits_from_the_default():
    def echo(row, spec, *_):
        return TALK | {"extra_env_info": spec}

    table = {"a": (TaskSpec(system_prompt="own"), echo), "b": echo}
    data = TaskDataset([{"task_name": name} for name in "abc"], None, TaskSpec("x", "{}?", "usual"), table)
    assert [data[n]["extra_env_info"] for n in (0, 1)] == [
        TaskSpec("a", "{}?", "own"),
        TaskSpec("b", "{}?", "usual"),
    ]
    with pytest.raises(DataError, match=r"row 2: there is no task named 'c'.\nKnown: a, b"):
        data[2]


def test_a_hugging_face_dataset_is_rows(smol):
    from datasets import Dataset

    item = TaskDataset(Dataset.from_dict({"prompt": ["Hi"], "answer": [7]}), smol)[0]
    assert item["message_log"][0]["content"].endswith("Hi<|im_end|>\n<|im_start|>assistant\n")
    assert item["extra_env_info"] == {"answer": 7}


def test_reading_loads_nothing_heavy(stored):
    path = stored([TALK], tokenizer="bytes", processor=as_given).path
    code = f"import sys, epistore.datasets as d; d.ChatDataset({str(path)!r})[0]; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"transformers", "h5py", "polars", "ray", "zarr", "epistore.jobs"} & set(loaded)


def test_grouping_by_length_cuts_padding_and_shares_out():
    lengths = np.random.default_rng(0).integers(1, 1000, 1003)
    samplers = [LengthGroupedBatchSampler(lengths, 8, rank=rank, world_size=2) for rank in (0, 1)]
    first, second = map(list, samplers)
    assert len(first) == len(second) == len(samplers[0])
    assert sorted(np.concatenate(first + second)) == list(range(1003))
    assert sum(lengths[batch].max() * len(batch) for batch in first + second) < 1.1 * lengths.sum()
    assert list(samplers[0]) != first
    samplers[0].set_epoch(0)
    assert list(samplers[0]) == first
    assert {len(batch) for batch in LengthGroupedBatchSampler(lengths, 8, drop_last=True)} == {8}


@pytest.mark.parametrize(
    ("row", "key", "size"),
    [
        ({"prompt": "Hi", "completion": "Ho"}, "input_ids", 3),
        ({"prompt": "Hi", "chosen": "Ho", "rejected": "No"}, "input_ids", 6),
        ({"prompt": "Hi"}, "batch_max_length", 3),
    ],
)
def test_the_lines_that_convert_prints_give_a_batch(cli, row, key, size):
    words = "convert", write_rows("a.jsonl", [row] * 3), "-o", "a.zarr", "--tokenizer", "bytes", "--json"
    exec(cli(*words).json["load"], names := {})
    assert len(next(iter(names["loader"]))[key]) == size


def test_pairs_and_conversations_in_one_store(cli):
    write_rows("a.jsonl", [{"prompt": "Hi", "completion": "Ho"}] * 3)
    write_rows("b.jsonl", [{"prompt": "Hi", "chosen": "Ho", "rejected": "No"}] * 2)
    report = cli("convert", "a.jsonl", "b.jsonl", "-o", "a.zarr", "--tokenizer", "bytes", "--json").json
    assert "pairs=False" in report["load"]
    assert "mixed with other rows" in " ".join(report["notes"])
    with pytest.raises(UsageError, match="pairs=True"):
        DataLoader(data := ChatDataset("a.zarr"), collate_fn=data.collate_fn)
    for pairs, rows in ((False, 3), (True, 4)):
        data = ChatDataset("a.zarr", pairs=pairs)
        (batch,) = DataLoader(data, 8, collate_fn=data.collate_fn, num_workers=1)
        assert len(batch["input_ids"]) == rows
