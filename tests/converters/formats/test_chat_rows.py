"""The layouts of public chat datasets, and the files that they come in."""

import csv
import json
from pathlib import Path

import polars as pl
import pytest

from epistore.datasets import ChatDataset
from tests.support.chats import said, write_rows

Q, A, B = "user: Q", "assistant: A", "assistant: B"
KINDS = ("text", "reasoning", "tool_call")
PAIRS = {
    "stack exchange": {"question": "Q", "response_j": "A", "response_k": "B"},
    "arena": {"prompt": "Q", "response_a": "B", "response_b": "A", "winner": "model_b"},
    "safe rlhf": {"prompt": "Q", "response_0": "A", "response_1": "B", "better_response_id": 0},
    "helpsteer": {"context": said(Q), "response1": "B", "response2": "A", "overall_preference": 2},
    "openai": {"input": {"messages": said(Q)}, "preferred_output": said(A), "non_preferred_output": said(B)},
    "ranks": {
        "context": said(Q),
        "completions": [{"rank": 1, "completion": said(B)}, {"rank": 0, "completion": said(A)}],
    },
    "scores": {"prompt": "Q", "responses": ["C", "B", "A"], "scores": [2, 1, 3]},
}


def write_csv(path, rows, encoding="utf-8", **dialect):
    with Path(path).open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def turns(log):
    text = bytes(token for message in log for token in message["token_ids"]).decode()
    return text.removesuffix("\x03").split("\x03\n")


def sides(item):
    return turns(item["message_log_chosen"]), turns(item["message_log_rejected"])


def trained_text(data, index):
    batch = data.collate_fn([data[index]])
    return bytes(batch["input_ids"][batch["token_mask"] == 1].tolist()).decode()


@pytest.mark.parametrize("name", PAIRS)
def test_the_better_answer_is_chosen(stored, name):
    data = ChatDataset(stored(write_rows("a.jsonl", [PAIRS[name]]), tokenizer="bytes"))
    assert sides(data[0]) == ([Q, A], [Q, B])


@pytest.mark.parametrize("name", ["arena", "safe rlhf", "helpsteer", "ranks", "scores"])
def test_pairs_in_a_csv_file(stored, name):
    data = ChatDataset(stored(write_csv("a.csv", [PAIRS[name]]), tokenizer="bytes"))
    assert sides(data[0]) == ([Q, A], [Q, B])


@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-16")])
def test_csv_cells_are_kept_exactly(stored, delimiter, encoding):
    answers = ['  é, "b";\n\n\tc ', "007", "[1,2]", "NA", "x" * 200_000]
    rows = [{"prompt": "Q", "completion": answer} for answer in answers]
    data = ChatDataset(stored(write_csv("a.csv", rows, encoding, delimiter=delimiter), tokenizer="bytes"))
    assert [turns(item["message_log"]) for item in data] == [[Q, f"assistant: {text}"] for text in answers]


@pytest.mark.parametrize(
    ("row", "words"), [("Q,A, or B", "line 3: it has 3 cells"), ('Q,"A', "starts on line 3 is not CSV")]
)
def test_a_csv_row_that_lacks_quotes(cli, row, words):
    Path("a.csv").write_text(f"prompt,completion\nQ,A\n{row}\nQ,B\n")
    assert words in " ".join(cli("inspect", "a.csv", status=1).err.split())


def test_a_log_with_a_text_column_is_no_chat(cli):
    rows = [{"x": n / 2, "y": n / 3, "text": "go"} for n in range(9)]
    for path in (write_rows("a.jsonl", rows), write_csv("a.csv", rows)):
        assert cli("inspect", path, "--map", "x=action,y=obs", "--json").json["format"] != "chat"


def test_a_table_of_inputs_and_outputs_is_no_chat(cli):
    path = write_csv("a.csv", [{"input": n / 2, "output": n / 3} for n in range(9)])
    assert cli("inspect", path, "--map", "input=action,output=obs", "--json").json["format"] == "table"


def test_columns_named_by_map(cli):
    write_rows("a.jsonl", [{"question": "Q", "good": "A", "bad": "B"}])
    command = "convert", "a.jsonl", "-o", "a.zarr", "--tokenizer", "bytes", "--overwrite"
    assert "BETTER=chosen,WORSE=rejected" in str(cli(*command, "--json").json)
    cli(*command, "--map", "good=chosen,bad=rejected")
    assert sides(ChatDataset("a.zarr")[0]) == ([Q, A], [Q, B])


def test_a_file_with_no_known_column(stored):
    path = write_csv("a.csv", [{"q": "Q", "a": "A"}])
    data = ChatDataset(stored(path, tokenizer="bytes", format="chat", map="q=prompt,a=completion"))
    assert turns(data[0]["message_log"]) == [Q, A]


@pytest.mark.parametrize("write", [write_rows, write_csv])
@pytest.mark.parametrize("flags", [(), ("--tokenizer", "bytes")])
def test_text_under_unknown_names_gets_advice_for_conversations(cli, write, flags):
    name = "a.csv" if write is write_csv else "a.jsonl"
    write(name, [{"id": n, "frage": "Q", "antwort": "A"} for n in range(2)])
    advice = "--map frage=prompt,antwort=completion"
    assert advice in " ".join(cli("convert", name, "-o", "a.zarr", *flags, status=1).err.split())
    cli("convert", name, "-o", "a.zarr", "--tokenizer", "bytes", *advice.split())
    assert turns(ChatDataset("a.zarr")[0]["message_log"]) == [Q, A]


def test_numbers_under_unknown_names_get_advice_for_steps(cli):
    write_csv("a.csv", [{"input": n / 2, "output": n / 3, "note": "go"} for n in range(9)][1:])
    assert "conversations" not in cli("convert", "a.csv", "-o", "a.zarr", status=1).err


def test_a_tie_is_refused_or_skipped(cli):
    write_rows("a.jsonl", [PAIRS["arena"], PAIRS["arena"] | {"winner": "tie"}])
    assert "prefers neither side" in cli("inspect", "a.jsonl", status=1).err
    assert cli("inspect", "a.jsonl", "--skip-bad", "--json").json["episodes"] == 2


@pytest.mark.parametrize("train_on", [None, "assistant", "last", "all"])
@pytest.mark.parametrize("key", ["kto_tag", "label"])
def test_a_bad_answer_is_labelled_and_never_trained_on(stored, key, train_on):
    rows = [{"messages": said(Q, A), key: True}, {"messages": said(Q, B), key: False}]
    data = ChatDataset(stored(write_rows("a.jsonl", rows), tokenizer="bytes", train_on=train_on))
    assert [item["label"] for item in data] == [True, False]
    assert "A" in trained_text(data, 0)
    assert trained_text(data, 1) == ""


def test_plain_text_is_trained_on_whole(stored):
    data = ChatDataset(stored(write_rows("a.jsonl", [{"text": "Once.", "id": 1}]), tokenizer="bytes"))
    assert trained_text(data, 0) == "Once.\x03"


def test_sharegpt_turns_become_calls_and_results(stored):
    call = {"name": "look", "arguments": {"city": "x"}}
    spoken = [("human", "Q"), ("function_call", json.dumps(call)), ("observation", "R"), ("gpt", "A")]
    rows = [{"conversations": [{"from": who, "value": value} for who, value in spoken]}]
    log = ChatDataset(stored(write_rows("a.jsonl", rows), tokenizer="bytes"))[0]["message_log"]
    assert [message["role"] for message in log] == ["user", "assistant", "tool", "assistant"]
    assert log[1]["tool_calls"] == [{"type": "function", "function": call, "id": log[2]["tool_call_id"]}]


def test_anthropic_blocks_become_calls_and_results(stored):
    use = {"type": "tool_use", "id": "t1", "name": "look", "input": {"city": "x"}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": [{"type": "text", "text": "R"}]}
    messages = [*said(Q), {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    rows = [{"messages": messages + said(A), "tools": [{"name": "look", "input_schema": {}}]}]
    log = ChatDataset(stored(write_rows("a.jsonl", rows), tokenizer="bytes"))[0]["message_log"]
    assert '{"type": "function", "function": {"name": "look", "parameters": {}}}' in log[0]["content"]
    function = {"name": "look", "arguments": {"city": "x"}}
    assert log[1]["tool_calls"] == [{"type": "function", "function": function, "id": "t1"}]
    assert (turns(log)[2:], log[2]["tool_call_id"]) == (["tool: R", A], "t1")


def test_a_turn_with_a_question_and_its_answer(stored):
    rows = [{"conversation": [{"input": "Q", "output": "A"}, {"input": "Q", "output": "B"}]}]
    log = ChatDataset(stored(write_rows("a.jsonl", rows), tokenizer="bytes"))[0]["message_log"]
    assert turns(log) == [Q, A, Q, B]


def test_single_messages_read_as_text_are_warned_of(cli):
    write_rows("a.jsonl", [{"role": "prompter", "text": "Q"}, {"role": "assistant", "text": "A"}])
    assert "every speaker is trained on" in str(cli("inspect", "a.jsonl", "--json").json)


def test_parquet_adds_no_null_arguments(stored):
    calls = [[{"function": {"name": "look", "arguments": {key: "x"}}}] for key in ("city", "date")]
    rows = [{"messages": [*said(Q), {"role": "assistant", "tool_calls": own}]} for own in calls]
    pl.read_ndjson(write_rows("a.jsonl", rows)).write_parquet("a.parquet")
    data = ChatDataset(stored("a.parquet", tokenizer="bytes"))
    assert [item["message_log"][1]["tool_calls"] for item in data] == calls


def test_real_calls_are_all_read(stored, shared):
    path = shared / "chat-rows/glaive_toolcall_en_demo.json"
    spoken = [turn for row in json.loads(path.read_text()) for turn in row["conversations"]]
    messages = [m for item in ChatDataset(stored(path, tokenizer="bytes")) for m in item["message_log"]]
    calls = [call["function"] for message in messages for call in message.get("tool_calls", ())]
    assert calls == [json.loads(turn["value"]) for turn in spoken if turn["from"] == "function_call"]


def test_real_typed_parts_are_all_read(stored, shared):
    path = shared / "chat-rows/reason_tool_use_demo_50.jsonl"
    rows = map(json.loads, path.read_text().splitlines())
    for row, item in zip(rows, ChatDataset(stored(path, tokenizer="bytes")), strict=True):
        for given, message in zip(row["messages"], item["message_log"], strict=True):
            parts = {kind: [p["value"] for p in given["content"] if p["type"] == kind] for kind in KINDS}
            assert "".join(parts["text"]) in message["content"]
            assert message.get("reasoning_content", "") == "".join(parts["reasoning"])
            assert len(message.get("tool_calls", ())) == len(parts["tool_call"])


def test_real_pairs(stored, shared):
    path = shared / "chat-rows/stack_exchange_paired_tiny.json"
    for row, item in zip(
        json.loads(path.read_text()), ChatDataset(stored(path, tokenizer="bytes")), strict=True
    ):
        question = f"user: {row['question']}"
        assert sides(item) == tuple([question, f"assistant: {row[f'response_{key}']}"] for key in "jk")


def test_a_comment_above_the_rows_is_named_or_skipped(cli):
    Path("a.jsonl").write_text("# exported\n" + json.dumps({"messages": said(Q, A)}))
    assert "a.jsonl, line 1" in cli("inspect", "a.jsonl", status=1).err
    assert cli("inspect", "a.jsonl", "--skip-bad", "--json").json["chat"]["items"] == 1
