"""`ChatDataset` for Hugging Face's models: labels, packing and overflow."""

import numpy as np
import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

import epistore
from epistore import EpistoreWarning, UsageError
from epistore.datasets import ChatDataset, loss_mask
from epistore.prep.chat.packing import best_fit
from tests.support.chats import plain, said

TALKS = [
    {"messages": said(*[f"user: {'q' * (n % 7 + 1)}", f"assistant: {'a' * (n + 1)}"] * (n % 2 + 1))}
    for n in range(12)
]


def given(*ids, **more):
    log = [{"role": ("user", "assistant")[n % 2], "token_ids": own} for n, own in enumerate(ids)]
    return {"message_log": log} | more


def pair(prompt, chosen, rejected):
    logs = (given(prompt, answer)["message_log"] for answer in (chosen, rejected))
    return dict(zip(("message_log_chosen", "message_log_rejected"), logs, strict=True))


@pytest.fixture
def dataset(stored):
    def make(*rows, **options):
        store = stored(list(rows), tokenizer="bytes", processor=lambda row, *_: row)
        return ChatDataset(store, **({"style": "hf"} | options))

    return make


@pytest.fixture(scope="module")
def talks(tmp_path_factory):
    epistore.convert(TALKS, path := tmp_path_factory.mktemp("talks") / "a.zarr", tokenizer="bytes", workers=1)
    return path


def tiny_model(**options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    return LlamaForCausalLM(LlamaConfig(vocab_size=300, initializer_range=0.5, **sizes, **options))


def batch_of(data):
    return data.collate_fn([data[n] for n in range(len(data))])


def test_labels_cover_the_answers_of_items_that_have_weight(dataset):
    data = dataset(given([1, 2], [3], [4], [5, 6]), given([7], [8]), given([7], [9], loss_multiplier=0))
    assert plain(data[1]) == {"input_ids": [7, 8], "attention_mask": [1, 1], "labels": [-100, 8]}
    pads = [data.pad_token_id] * 4
    assert plain(batch_of(data)) == {
        "input_ids": [[1, 2, 3, 4, 5, 6], [7, 8, *pads], [7, 9, *pads]],
        "attention_mask": [[1] * 6, [1, 1, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0]],
        "labels": [[-100, -100, 3, -100, 5, 6], [-100, 8, *[-100] * 4], [-100] * 6],
    }
    with pytest.warns(EpistoreWarning, match="counts as 1: 1 item"):
        dataset(given([1], [2], loss_multiplier=0.5))


def test_pairs_have_each_key_twice_and_cannot_be_packed(dataset):
    batch = plain(batch_of(data := dataset(pair([1, 2], [3, 4], [5]))))
    assert (batch["chosen_labels"], batch["rejected_labels"]) == ([[-100, -100, 3, 4]], [[-100, -100, 5]])
    assert batch["rejected_input_ids"] == [[1, 2, 5]]
    with pytest.raises(UsageError, match="export --to hf"):
        data.collate_fn([{}])  # which is what Trainer leaves of a pair
    with pytest.raises(UsageError, match="cannot be packed"):
        ChatDataset(data.store, pack=8)


def test_a_bad_answer_has_a_mask_and_no_labels(dataset):
    batch = plain(batch_of(dataset(given([1], [2], label=True), given([1], [3], label=False))))
    assert batch["labels"] == [[-100, 2], [-100, -100]]
    assert (batch["label"], batch["completion_mask"]) == ([True, False], [[0, 1], [0, 1]])


@pytest.mark.parametrize("label", [True, False])
def test_a_label_judges_the_last_answer(stored, label):
    turns = said("user: A", "assistant: B", "user: C", "assistant: Dee", "user: E")
    (item,) = ChatDataset(stored([{"messages": turns, "kto_tag": label}], tokenizer="bytes"), style="hf")
    judged = bytes(item["input_ids"][item["completion_mask"] == 1].tolist())
    assert judged.removeprefix(b"assistant: ").rstrip(b"\n") == b"Dee\x03"
    assert item["label"] is label
    assert bool((item["labels"] != -100).any()) is label


def test_plain_text_is_trained_on_whole(stored):
    store = stored([{"text": "One."}, {"text": "Two!"}], tokenizer="bytes")
    batch = batch_of(ChatDataset(store, style="hf"))
    assert batch["labels"].tolist() == batch["input_ids"].tolist()
    (row,) = ChatDataset(store, pack=batch["labels"].numel())
    assert row["labels"].tolist() == [n for ids in batch["labels"].tolist() for n in [-100, *ids[1:]]]


def test_prompts_are_padded_for_generate(dataset):
    data = dataset(given([1, 2]), given([3]))
    expected = {"input_ids": [[1, 2], [data.pad_token_id, 3]], "attention_mask": [[1, 1], [0, 1]]}
    assert plain(batch_of(data)) == expected


def test_overflow(dataset):
    rows = given([1, 2], [3, 4, 5]), given([1], [2]), given([1, 2, 3, 4], [5])
    stubs, cut, fewer = (dataset(*rows, max_length=4, overflow=way) for way in ("stub", "truncate", "drop"))
    assert plain(stubs[0])["labels"] == [-100] * 4
    assert [plain(item)["labels"] for item in cut] == [[-100, -100, 3, 4], [-100, 2], [-100] * 4]
    assert [plain(item)["input_ids"] for item in fewer] == [[1, 2]]
    assert (stubs.counts.stubs, cut.counts.truncated, fewer.counts.dropped) == (2, 2, 2)
    for data in (stubs, cut, fewer):
        assert data.lengths.tolist() == [len(item["input_ids"]) for item in data]
    messages = ChatDataset(cut.store, max_length=4, overflow="truncate")
    assert [(item["length"], item["loss_multiplier"]) for item in messages] == [(4, 1), (2, 1), (4, 0)]
    assert loss_mask(messages[0]["message_log"]).tolist() == [0, 0, 1, 1]
    with pytest.warns(EpistoreWarning, match="2 conversations over pack=4 .* overflow='truncate'"):
        ChatDataset(cut.store, pack=4)
    assert ChatDataset(cut.store, pack=4, overflow="truncate").lengths.tolist() == [4, 4, 2]
    assert len(ChatDataset(cut.store, pack=1, overflow="drop")) == 0


@pytest.mark.parametrize(
    "options", [{"style": "trl"}, {"overflow": "cut"}, {"pack": 0}, {"pack": 8, "style": "nemo"}]
)
def test_bad_options_are_refused(talks, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        ChatDataset(talks, **options)


def test_no_label_crosses_a_boundary(dataset):
    answer = {"message_log": [{"role": "assistant", "token_ids": [4, 5]}]}
    (row,) = data = dataset(given([1], [2, 3]), answer, pack=7)
    assert plain(row) == {
        "input_ids": [1, 2, 3, 4, 5, *[data.pad_token_id] * 2],
        "position_ids": [0, 1, 2, 0, 1, 0, 1],
        "labels": [-100, 2, 3, -100, 5, -100, -100],
    }
    assert data.counts.waste == pytest.approx(2 / 7)
    assert data.collate_fn([row, row])["cu_seq_lens_q"].tolist() == [0, 3, 5, 7, 10, 12, 14]


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_packing_changes_neither_logits_nor_loss(talks, attention):
    model, alone = tiny_model(attn_implementation=attention), ChatDataset(talks, style="hf")
    packed = ChatDataset(talks, pack=3 * int(alone.lengths.max()))
    expected = {tuple(item["input_ids"].tolist()): model(item["input_ids"][None]).logits[0] for item in alone}
    found, edges = model(**(batch := batch_of(packed))), batch["cu_seq_lens_q"][1:-1].long()
    parts = (values.flatten(0, 1).tensor_split(edges) for values in (batch["input_ids"], found.logits))
    for ids, logits in zip(*parts, strict=True):
        if (ids != packed.pad_token_id).any():
            torch.testing.assert_close(logits, expected.pop(tuple(ids.tolist())), atol=1e-4, rtol=1e-4)
    assert not expected
    torch.testing.assert_close(found.loss, model(**batch_of(alone)).loss)


@pytest.mark.parametrize("pack", [None, 512])
def test_trainer_takes_the_dataset_as_it_is(talks, pack):
    data, alone = ChatDataset(talks, style="hf", pack=pack), ChatDataset(talks, style="hf")
    sizes = {"per_device_train_batch_size": 16, "per_device_eval_batch_size": 16}
    arguments = TrainingArguments("out", max_steps=1, use_cpu=True, save_strategy="no", **sizes)
    trainer = Trainer(tiny_model(), arguments, train_dataset=data, data_collator=data.collate_fn)
    expected = tiny_model()(**batch_of(alone)).loss.item()
    assert trainer.train().training_loss == pytest.approx(expected, rel=1e-5)
    assert trainer.evaluate(data)["eval_loss"] < expected


def test_best_fit_matches_a_slow_one():
    lengths, rooms = np.random.default_rng(0).integers(1, 51, 300), []
    for length in sorted(lengths, reverse=True):
        if not any(room >= length for room in rooms):
            rooms.append(50)
        rooms[rooms.index(min(room for room in rooms if room >= length))] -= length
    members, edges = best_fit(lengths, 50)
    assert sorted(members) == list(range(300))
    assert sorted(50 - np.add.reduceat(lengths[members], edges[:-1])) == sorted(rooms)


def test_real_conversations_waste_little(shared, stored, smol):
    store = stored(shared / "chat-rows/glaive_toolcall_en_demo.json", tokenizer=smol.name_or_path)
    data = ChatDataset(store, pack=2048, overflow="truncate")
    assert data.counts.waste < 0.02
    assert data.lengths.sum() == np.minimum(store.episodes.lengths, 2048).sum()
