import json
import pickle

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

import epistore
from epistore import EpistoreWarning, UsageError
from epistore.batches import Returns, Windows
from epistore.batches.keys import language
from tests.support.recordings import random_episodes, write_robomimic

STEP_TASKS = [["reach", "reach", "lift the cup"], ["", "", ""], ["lift the cup", "", "reach"]]
FLAT = [task for own in STEP_TASKS for task in own]


def everything(data):
    return data.batch(np.arange(len(data)))


def write_log(path, key="task"):
    rows = [
        {"episode": episode, "obs": [step / 2], "action": [step / 3], "reward": 1.0, key: task}
        for episode, own in enumerate(STEP_TASKS)
        for step, task in enumerate(own)
    ]
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.fixture
def spoken(stored, tmp_path):
    return stored(write_log(tmp_path / "log.jsonl"))


@pytest.fixture
def words():
    vocabulary = {word: n for n, word in enumerate(["?", "<pad>", "</s>", "reach", "lift", "the", "cup"])}
    inner = Tokenizer(models.WordLevel(vocabulary, "?"))
    inner.pre_tokenizer = pre_tokenizers.Whitespace()
    inner.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 2)])
    return PreTrainedTokenizerFast(tokenizer_object=inner, pad_token="<pad>")


@pytest.mark.parametrize("key", ["task", "Instruction", "natural_language_instruction"])
def test_each_step_has_its_own_text(stored, tmp_path, monkeypatch, key):
    monkeypatch.setattr(language, "_TEXT_ROWS", 4)
    store = stored(write_log(tmp_path / "log.jsonl", key))
    for data in (
        Windows.chunks(store, 4, history=2, task=True, ids=True),
        Windows(store, 3, 2, 2, task=True, ids=True),
        Windows.robomimic(store, 2, 3, task=True, ids=True),
        Returns(store, 2, task=True, ids=True),
        Returns(store, 4, style="paper", task=True, ids=True),
    ):
        batch = everything(pickle.loads(pickle.dumps(data)))
        assert (batch["task"], data.tasks) == (FLAT, ["reach", "lift the cup"])
        assert batch["task_index"].tolist() == [0, 0, 1, -1, -1, -1, 1, -1, 0]
        assert (batch["episode"].tolist(), batch["step"].tolist()) == (sorted([0, 1, 2] * 3), [0, 1, 2] * 3)
        assert {batch[key].dtype.name for key in ("task_index", "episode", "step")} == {"int64"}
        assert (data[2]["task"], data.batch([])["task"]) == ("lift the cup", [])


def test_episodes_tasks_have_the_same_numbers_in_every_split(stored, tmp_path):
    path = write_robomimic(
        tmp_path / "demos.hdf5", random_episodes([2, 2, 2]), {"train": [0], "valid": [1, 2]}
    )
    with h5py.File(path, "a") as file:
        file["data/demo_0"].attrs["lang"], file["data/demo_2"].attrs["lang"] = "push", "öffne"
    batch = everything(Windows.chunks(stored(path), 2, split="valid", task=True, ids=True))
    assert batch["task"] == ["", "", "öffne", "öffne"]
    assert (batch["task_index"].tolist(), batch["episode"].tolist()) == ([-1, -1, 1, 1], [1, 1, 2, 2])


def test_lerobot_numbers_are_kept(stored, tmp_path):

    episodes = [own | {"task": task} for own, task in zip(random_episodes([2, 2]), "ab", strict=True)]
    epistore.export(stored(episodes, fps=10).path, tmp_path / "robot", to="lerobot")
    (path,) = tmp_path.glob("robot/data/*/*.parquet")
    table = pq.read_table(path)
    place = table.column_names.index("task_index")
    pq.write_table(table.set_column(place, "task_index", pa.array([1, 0, 0, 1])), path)
    batch = everything(Windows.chunks(stored(tmp_path / "robot"), 2, task=True))
    assert (batch["task"], batch["task_index"].tolist()) == (list("baab"), [1, 0, 0, 1])
    others = [own | {"task": task} for own, task in zip(random_episodes([1, 1], 1), "ca", strict=True)]
    epistore.export(stored(others, fps=10).path, tmp_path / "second", to="lerobot")
    merged = stored([tmp_path / "robot", tmp_path / "second"])
    assert everything(Windows.chunks(merged, 2, task=True))["task"] == list("baabca")


def test_tokens_from_an_object_or_its_folder(spoken, words, tmp_path):
    words.save_pretrained(tmp_path / "words")
    for tokenizer in (words, tmp_path / "words", str(tmp_path / "words")):
        batch = Returns(spoken, tokenizer=tokenizer, max_task_tokens=4).batch([0, 2, 3])
        assert batch["task_tokens"].tolist() == [[3, 2, 1, 1], [4, 5, 6, 2], [2, 1, 1, 1]]
        assert batch["task_mask"].sum(1).tolist() == [2, 4, 1]
        assert (batch["task_tokens"].dtype, batch["task_mask"].dtype) == (np.int64, bool)


def test_a_long_task_is_cut_with_a_warning_and_keeps_its_end(spoken, words):
    with pytest.warns(EpistoreWarning, match="cuts 1 task short.*max_task_tokens=4"):
        data = Returns(spoken, tokenizer=words, max_task_tokens=3)
    assert data[2]["task_tokens"].tolist() == [4, 5, 2]


def test_each_text_is_tokenized_once(spoken):
    calls = []
    data = Returns(spoken, tokenizer=lambda text: calls.append(text) or {"input_ids": [7]})
    assert everything(pickle.loads(pickle.dumps(data)))["task_tokens"].shape == (9, 48)
    assert calls == ["reach", "lift the cup", ""]


@pytest.mark.parametrize(
    "options",
    [
        {"tokenizer": object()},
        {"tokenizer": str.split},
        {"tokenizer": "bytes", "max_task_tokens": 0},
        {"task": "lift"},
    ],
)
def test_foreign_arguments(spoken, options):
    with pytest.raises(UsageError, match=list(options)[-1]):
        Returns(spoken, **options)
