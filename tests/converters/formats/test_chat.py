import json
from pathlib import Path

import polars as pl
import pytest

import epistore
from epistore.datasets import ChatDataset, TaskDataset
from tests.support.chats import plain, said, write_rows

Q, A, B = "user: Q", "assistant: A", "assistant: B"
GPT = [{"from": "Human", "value": "Q"}, {"from": "GPT", "value": "A"}]
ROWS = {
    "openai": ({"messages": said(Q, A)}, [Q, A]),
    "parts": (
        {"messages": [{"role": "USER", "content": [{"type": "text", "text": t} for t in "QR"]}]},
        ["user: QR"],
    ),
    "sharegpt": ({"conversations": GPT, "system": "S"}, ["system: S", Q, A]),
    "alpaca": ({"instruction": "Q", "input": "R", "output": "A"}, ["user: Q\n\nR", A]),
    "history": ({"Instruction": "Q", "input": "", "output": "B", "history": [["Q", "A"]]}, [Q, A, Q, B]),
    "completion": ({"prompt": "Q", "completion": "A"}, [Q, A]),
    "listed completion": ({"prompt": said(Q), "completion": said(A)}, [Q, A]),
    "pair of texts": ({"prompt": "Q", "chosen": "A", "rejected": "B"}, [Q, A], [Q, B]),
    "pair of messages": (
        {"conversations": GPT[:1], "chosen": GPT[1], "rejected": said(B)[0]},
        [Q, A],
        [Q, B],
    ),
    "pair of lists": ({"chosen": said(Q, A), "rejected": said(Q, B)}, [Q, A], [Q, B]),
    "prompt twice": ({"prompt": "Q", "chosen": said(Q, A), "rejected": said(Q, B)}, [Q, A], [Q, B]),
    "prompt once": (
        {"prompt": said(Q, A, Q), "chosen": said(A), "rejected": said(B)},
        [Q, A, Q, A],
        [Q, A, Q, B],
    ),
    "transcripts": (
        {"chosen": "\n\nHuman: Q\n\nAssistant: A", "rejected": "Human: Q\n\nAssistant: B"},
        [Q, A],
        [Q, B],
    ),
    "cue": ({"prompt": "\n\nHuman: Q\n\nAssistant:", "chosen": "A", "rejected": "B"}, [Q, A], [Q, B]),
}


def text_of(log):
    return bytes(token for message in log for token in message["token_ids"]).decode()


def logs_of(item):
    return [value for key, value in item.items() if key.startswith("message_log")]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet"])
@pytest.mark.parametrize("name", ROWS)
def test_each_kind_of_row(stored, name, suffix):
    row, *expected = ROWS[name]
    rows = [row | {"id": number} for number in range(3)]
    {"jsonl": write_rows, "json": lambda path, rows: Path(path).write_text(json.dumps(rows, indent=1))}.get(
        suffix, lambda path, rows: pl.DataFrame(rows).write_parquet(path)
    )(f"rows.{suffix}", rows)
    data = ChatDataset(stored(f"rows.{suffix}", tokenizer="bytes"))
    assert [text_of(log) for log in logs_of(data[2])] == ["\x03\n".join(turns) + "\x03" for turns in expected]
    assert data.store.episode(-1).attributes == {"columns": {"id": 2}}


def test_an_rl_prompt_has_the_rest_for_its_environment(stored):
    rows = [{"problem": "Q", "answer": "42", "reward": 1, "stop_strings": "</s>"}]
    template = r"Solve {prompt} in \boxed{}."
    item = ChatDataset(stored(write_rows("a.jsonl", rows), tokenizer="bytes", prompt_template=template))[0]
    assert text_of(item["message_log"]) == "user: Solve Q in \\boxed{}.\x03\nassistant: "
    assert (item["extra_env_info"], item["stop_strings"]) == ({"answer": "42", "reward": 1}, ["</s>"])


def test_a_log_with_an_instruction_is_no_conversation(cli):
    write_rows("a.jsonl", [{"obs": [1, 2], "action": [0], "reward": 0, "instruction": "go"}] * 9)
    assert cli("inspect", "a.jsonl", "--json").json["format"] == "json"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"messages": [', "not valid JSON"),
        (json.dumps({"messages": said("wizard: Hi")}), "unknown role 'wizard'"),
        ('{"messages": []}', "is empty"),
        ('{"prompt": "Q"}', "has no completion"),
        ("[1]", "expected an object"),
        ('{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}', "not text"),
        ('{"messages": [{"role": "user", "content": "\\ud800"}]}', "surrogate"),
    ],
)
@pytest.mark.parametrize("place", [0, 2])
def test_a_bad_line_is_named_or_skipped(cli, line, words, place):
    lines = [json.dumps({"messages": said(Q, A)})] * 3
    lines.insert(place, line)
    Path("a.jsonl").write_bytes("\r\n\r\n".join(lines).encode("utf-8-sig"))
    command = "convert", "a.jsonl", "-o", "a.zarr", "--tokenizer", "bytes"
    error = cli(*command, status=1).err
    assert f"a.jsonl, line {2 * place + 1}" in error
    assert words in error
    report = cli(*command, "--skip-bad", "--json").json
    assert (report["episodes"], len(report["skipped"])) == (3, 1)
    assert report["skipped"][0]["reason"].startswith(f"line {2 * place + 1}")


def test_a_missing_side_in_a_json_list_has_its_line(cli):
    rows = [ROWS["pair of texts"][0], {"prompt": "Q", "chosen": "A", "rejected": None}]
    Path("a.json").write_text(json.dumps(rows, indent=1))
    assert "a.json, line 7: the pair has no rejected side" in cli("inspect", "a.json", status=1).err
    assert "Add --tokenizer" in cli("convert", "a.json", "-o", "a.zarr", status=2).err


def test_tasks_of_a_recipe(cli, tmp_path):
    (tmp_path / "mix").mkdir()
    write_rows(
        "mix/sums.jsonl", [{"problem": "1+1", "answer": 2}, {"messages": said(Q, A), "task_name": "talk"}]
    )
    write_rows("mix/talk.jsonl", [{"messages": said("system: Own", Q, A)}])
    Path("mix/recipe.toml").write_text(
        'tokenizer = "bytes"\nsystem-prompt = "S"\n[tasks.talk]\nfiles = "t*.jsonl"\n'
        '[tasks.math]\nfiles = ["sums.jsonl"]\nprocessor = "prompt"\nprompt-template = "Add {}"\n'
    )
    cli("convert", "--config", "mix/recipe.toml", "-o", "a.zarr")
    assert [(item["task_name"], text_of(item["message_log"])[:24]) for item in ChatDataset("a.zarr")] == [
        ("talk", "system: Own\x03\nuser: Q\x03\nas"),
        ("math", "system: S\x03\nuser: Add 1+1"),
        ("talk", "system: S\x03\nuser: Q\x03\nassi"),
    ]
    assert len(ChatDataset("a.zarr", tasks=["math"])) == 1
    write_rows("mix/talk.jsonl", [{"messages": said(Q), "task_name": "maths"}])
    error = cli("convert", "--config", "mix/recipe.toml", "-o", "b.zarr", status=1).err
    assert "talk.jsonl, line 1: there is no task named 'maths'" in error
    assert "Known: talk, math" in error


def test_a_users_processor(stored):
    def processor(row, spec, tokenizer, max_length, index):
        return {"message_log": [{"role": "Oracle", "token_ids": row["ids"]}], "extra_env_info": {"at": index}}

    rows = [{"ids": [5, 6]}, {"ids": [7]}]
    for source in (rows, write_rows("a.jsonl", rows)):
        data = ChatDataset(stored(source, tokenizer="bytes", processor=processor))
        assert plain(list(data)) == plain(list(TaskDataset(rows, None, processors=processor)))
        assert (data[1]["message_log"][0]["token_ids"].tolist(), data[1]["extra_env_info"]) == (
            [7],
            {"at": 1},
        )


def test_pairs_stay_together_through_splits_filters_and_merges(stored, monkeypatch):
    monkeypatch.setattr("epistore.converters.formats.chat.source._WORTH_A_HELPER", 0)
    monkeypatch.setattr("epistore.converters.formats.chat.source._BATCH_ROWS", 1)
    rows = [{"prompt": "Q", "chosen": "A" * n, "rejected": "B" * 9} for n in range(1, 11)]
    store = stored(write_rows("a.jsonl", rows), tokenizer="bytes", val_ratio=0.2, max_length=30, workers=2)
    assert (store.split("valid").tolist(), store.windows) == ([0, 1, 14, 15], None)
    merged = ChatDataset(stored([store, "a.jsonl"], tokenizer="bytes", min_length=30))
    assert (len(merged), merged.over_long.tolist()) == (4, [1, 3])
    assert [episode.name for episode in stored(store, episodes="3")] == ["row_1_chosen", "row_1_rejected"]


def test_stores_of_two_tokenizers_do_not_merge(stored, smol):
    path = write_rows("a.jsonl", [ROWS["openai"][0]])
    with pytest.raises(epistore.DataError, match="different tokenizers"):
        stored([stored(path, tokenizer=name) for name in ("bytes", smol.name_or_path)])


def reference(rows):
    roles = {"human": "user", "gpt": "assistant"}
    for row in rows:
        prompt = row.get("messages") or row.get("conversations") or []
        sides = [row[key] for key in ("chosen", "rejected") if key in row] or [[]]
        for side in sides:
            turns = prompt + (side if isinstance(side, list) else [side])
            yield [
                m if "role" in m else said(f"{roles.get(m['from'], m['from'])}: {m['value']}")[0]
                for m in turns
            ]


def test_real_files_decode_to_the_templates_text(shared, stored, smol):
    paths = sorted((shared / "chat").rglob("*.json*"))
    assert len(paths) == 4
    for path in paths:
        text = path.read_text()
        rows = json.loads(text) if path.suffix == ".json" else list(map(json.loads, text.splitlines()))
        data = ChatDataset(stored(path, tokenizer=smol.name_or_path))
        for log, messages in zip(
            (log for item in data for log in logs_of(item)), reference(rows), strict=True
        ):
            texts = [
                smol.apply_chat_template(messages[: n + 1], tokenize=False) for n in range(len(messages))
            ]
            texts[-1] = texts[-1].rstrip("\n")
            pieces = [text[len(before) :] for before, text in zip(["", *texts], texts, strict=False)]
            assert [m["token_ids"].tolist() for m in log] == smol(pieces, add_special_tokens=False).input_ids
            assert smol.decode([token for m in log for token in m["token_ids"].tolist()]) == texts[-1]
        assert plain(list(TaskDataset(rows[:9], smol))) == plain(data.__getitems__(range(len(rows[:9]))))


def pieces_with(stored, smol, template, messages, **options):
    Path("template.jinja").write_text(template)
    rows = write_rows("a.jsonl", [{"messages": messages}])
    store = stored(rows, tokenizer=smol.name_or_path, chat_template="template.jinja", **options)
    return [smol.decode(m["token_ids"]) for m in ChatDataset(store)[0]["message_log"]], store


@pytest.mark.parametrize(
    "text", ['{"chat_template": [{"name": "default", "template": "x"}]}', '{"bos_token": "a"}', '{"chat_temp']
)
def test_json_without_one_template_is_refused(cli, text):
    Path("config.json").write_text(text)
    write_rows("a.jsonl", [{"messages": said(Q, A)}])
    assert "in a file by itself" in cli("inspect", "a.jsonl", "--chat-template", "config.json", status=2).err


def test_a_template_is_read_from_json(stored, smol):
    config = json.dumps({"chat_template": "{% for m in messages %}{{ m.content + '\n' }}{% endfor %}"})
    assert pieces_with(stored, smol, config, said(Q, A))[0] == ["<|im_start|>Q\n", "A<|im_end|>"]


def test_bos_and_eos_are_added_where_absent(stored, smol):
    template = "{% for m in messages %}{{ m.content + '\n' }}{% endfor %}"
    assert pieces_with(stored, smol, template, said(Q, A))[0] == ["<|im_start|>Q\n", "A<|im_end|>"]
    assert pieces_with(stored, smol, template, said(Q, A), add_bos=False, add_eos=False)[0] == ["Q\n", "A\n"]


def test_a_template_that_rewrites_earlier_turns(stored, smol):
    template = (
        "{% for m in messages %}<|im_start|>{{ m.content if loop.last else m.content.split('</think>')[-1] }}"
        "<|im_end|>{% endfor %}<|endoftext|>"
    )
    turns = said(Q, "assistant: <think>long</think>A", Q, "assistant: <think>hm</think>B")
    pieces, store = pieces_with(stored, smol, template, turns, add_eos=False)
    texts = ("Q", "A", "Q", "<think>hm</think>B")
    assert pieces == [f"<|im_start|>{t}<|im_end|>" + "<|endoftext|>" * (t[-1] == "B") for t in texts]
    assert any("rewrites earlier turns" in note for note in store.manifest.notes)


def test_tool_calls_are_rendered_or_warned_of(cli, stored, smol):
    call = {"type": "function", "function": {"name": "add_up", "arguments": '{"a": 1}'}}
    turns = [*said(Q), {"role": "assistant", "content": None, "tool_calls": [call]}]
    template = (
        "{% for m in messages %}{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}{% endfor %}"
    )
    assert '{"name": "add_up", "arguments": {"a": 1}}' in pieces_with(stored, smol, template, turns)[0][1]
    assert (
        "does not show tool calls"
        in cli("convert", "a.jsonl", "-o", "b.zarr", "--tokenizer", smol.name_or_path).text
    )


def test_inspect_counts_and_prints_text_as_text(cli):
    hostile = {"messages": said("user: \x1b[2J[bold]x", "assistant: " + "y" * 60)}
    write_rows("a.jsonl", [ROWS["openai"][0], hostile, ROWS["openai"][0] | {"task_name": "t"}])
    shown = cli("convert", "a.jsonl", "-o", "a.zarr", "--tokenizer", "bytes", "--max-length", 50).text
    assert "3 conversations, 135 tokens" in shown
    report = cli("inspect", "a.zarr", "--json").json
    assert report["chat"] | {"roles": report["chat"]["roles"]["user"]} == {
        **{"tokenizer": "bytes", "items": 3, "pairs": 0, "tasks": {"t": 1}, "trained_share": 26 / 135},
        **{"max_length": 50, "over_long": 1, "duplicates": 1, "roles": {"messages": 3, "tokens": 37}},
        "percentiles": {"p50": 22, "p90": 91, "p95": 91, "p99": 91, "p100": 91},
    }
    assert {(f["kind"], f["episode"]) for f in report["findings"]} == {("over_long", 1), ("duplicate", 2)}
    shown = cli("inspect", "a.zarr", "--episode", 1).out
    assert "\\x1b[2J[bold]x" in shown
    assert "assistant, 72 tokens, trained" in shown


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"prompt": "Q", "completion": "A", "label": False}, "label is false"),
        ({"messages": said(Q)}, "nothing is trained on"),
        ({"prompt": "Q", "chosen": "A", "rejected": "A"}, "are the same"),
        ({"chosen": said(Q, A), "rejected": said("user: R", A)}, "differ before"),
        ({"chosen": said(Q, A), "rejected": said(Q, Q)}, "does not end with the assistant"),
        ({"prompt": "Q"}, "{contxt} names no column"),
    ],
)
def test_odd_rows_are_warned_of(cli, row, words):
    template = "{prompt} {contxt}" if len(row) == 1 and "prompt" in row else r"{prompt} \boxed{answer}"
    report = cli("inspect", write_rows("a.jsonl", [row]), "--prompt-template", template, "--json").json
    (finding,) = report["findings"]
    assert words in finding["message"]
    assert finding["message"].endswith("from line 1.")
