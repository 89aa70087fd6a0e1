"""Which tokens of a conversation are trained on."""

import pytest

from epistore.datasets import ChatDataset, TaskDataset, TaskSpec, loss_mask
from tests.support.chats import byte_tokenizer, said, write_rows

TURNS = said("user: Q", "assistant: A", "user: R", "assistant: B")
COMPLETED = {"prompt": TURNS[:3], "completion": TURNS[3:]}
EACH = "{% for m in messages %}<turn>{{ m.content }}<eos>{% endfor %}"


def trained_ids(item):
    ids = [token for message in item["message_log"] for token in message["token_ids"].tolist()]
    return [token for token, counts in zip(ids, loss_mask(item["message_log"]), strict=True) if counts]


def saved(template):
    tokenizer = byte_tokenizer(["<turn>"], template)
    tokenizer.save_pretrained("tokenizer")
    return tokenizer


@pytest.mark.parametrize(
    ("row", "train_on", "expected"),
    [
        (COMPLETED, None, "B"),
        (COMPLETED, "assistant", "AB"),
        ({"prompt": TURNS[:1], "completion": TURNS[1:]}, None, "AB"),
        ({"instruction": "R", "output": "B", "history": [["Q", "A"]]}, None, "AB"),
        ({"messages": TURNS}, None, "AB"),
        ({"messages": TURNS}, "last", "B"),
        ({"messages": TURNS}, "all", "QARB"),
        (COMPLETED | {"label": False}, "all", ""),
    ],
)
def test_train_on(stored, row, train_on, expected):
    store = stored(write_rows("a.jsonl", [row]), tokenizer="bytes", train_on=train_on)
    assert "".join(filter(str.isupper, bytes(trained_ids(ChatDataset(store)[0])).decode())) == expected


def test_generation_marks_leave_out_the_header(stored):
    tokenizer = saved(
        "{% for m in messages %}<turn>{% if m.role == 'user' %}{{ m.content }}{% else %}"
        "{% generation %}{{ m.content }}{% endgeneration %}{% endif %}<eos>{% endfor %}"
    )
    item = ChatDataset(stored(write_rows("a.jsonl", [{"messages": TURNS}]), tokenizer="tokenizer"))[0]
    assert tokenizer.decode(trained_ids(item)) == "A<eos>B<eos>"


def test_a_rows_variables_win_over_the_flags(cli):
    saved("{{ mood }} {{ tone }}" + EACH)
    write_rows("a.jsonl", [{"messages": TURNS}, {"messages": TURNS, "chat_template_kwargs": {"mood": "sad"}}])
    flags = "--tokenizer", "tokenizer", "--template-kwargs", '{"mood": "glad", "tone": "dry"}'
    cli("convert", "a.jsonl", "-o", "a.zarr", *flags)
    texts = [item["message_log"][0]["content"] for item in ChatDataset("a.zarr")]
    assert texts == ["glad dry<turn>Q<eos>", "sad dry<turn>Q<eos>"]


def test_a_warning_counts_the_rows_that_lose_something(cli):
    saved(EACH.replace("in messages", "in messages if m.role != 'system'"))
    rows = [{"messages": TURNS, "system": system} for system in (None, "Be brief", "Q", None)]
    shown = cli("convert", write_rows("a.jsonl", rows), "-o", "a.zarr", "--tokenizer", "tokenizer").text
    assert "does not show the system prompt" in shown
    assert "2 rows of a.jsonl, from line 2" in shown


@pytest.mark.parametrize(
    ("tokenize", "expected"),
    [(None, [["▁U", ":", "Q"], ["B", ":", "A"]]), ("pieces", [["▁U", ":", "Q"], ["▁", "B", ":", "A"]])],
)
def test_sentencepiece_has_the_tokens_of_the_whole_text(tokenize, expected):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in ("▁U", *"▁UB:QA")]))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    template = "{% for m in messages %}{{ 'U:' if m.role == 'user' else 'B:' }}{{ m.content }}{% endfor %}"
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=template)
    item = TaskDataset([{"messages": TURNS[:2]}], tokenizer, TaskSpec(tokenize=tokenize))[0]
    assert [tokenizer.convert_ids_to_tokens(m["token_ids"].tolist()) for m in item["message_log"]] == expected
