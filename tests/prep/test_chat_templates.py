"""Every chat template that trl ships, over multi-turn, reasoning and tool rows."""

import contextlib
import json
import re
from importlib.metadata import distribution

import pytest
from jinja2 import TemplateError

from epistore.prep.chat.processors import conversation_processor
from epistore.prep.chat.rendering.checks import UNMARKED
from epistore.prep.chat.rendering.cuts import REWRITES
from epistore.schemas.chat import TaskSpec, trained_tokens
from epistore.schemas.errors import DataError
from tests.support.chats import byte_tokenizer, said

TEMPLATES = {p.stem: p.read_text() for p in distribution("trl").files if p.match("chat_templates/*.jinja")}
SPECIAL = re.compile(r"<[^<>\s'\"]+>|\[/?[A-Z_]+\]")
CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "Where"}}}
TOOL = {"type": "function", "function": {"name": "weather", "description": "TOOL0", "parameters": CITY}}


def calling(*cities):
    calls = [{"type": "function", "function": {"name": "weather", "arguments": {"city": c}}} for c in cities]
    return {"role": "assistant", "content": "", "tool_calls": calls}


def talk(first="ANSWER1", second="ANSWER2"):
    return said("user: USER1", f"assistant: {first}", "user: USER2", f"assistant: {second}")


def with_tools(*cities):
    results = [{"role": "tool", "name": "weather", "content": f"RESULT{n}"} for n in range(len(cities))]
    return {"messages": [*talk()[:1], calling(*cities), *results, *talk()[1:]], "tools": [TOOL]}


def reasoned(key):
    messages = talk()
    messages[1][key], messages[3][key] = "THOUGHT1", "THOUGHT2"
    return {"messages": messages}


ROWS = {
    "turns": {"messages": talk()},
    "system": {"messages": said("system: SYSTEM0") + talk()},
    "inline reasoning": {"messages": talk(*(f"<think>\nTHOUGHT{n}\n</think>\n\nANSWER{n}" for n in (1, 2)))},
    "reasoning_content": reasoned("reasoning_content"),
    "thinking": reasoned("thinking"),
    "call": with_tools("CALL1"),
    "parallel calls": with_tools("CALL1", "CALL2"),
}
WARNINGS = {
    "SYSTEM": "the system prompt",
    "USER": "a user's message",
    "ANSWER": "an answer",
    "THOUGHT": "the reasoning",
    "CALL": "tool calls",
    "RESULT": "a tool's result",
    "TOOL": "tools",
}
WORD = re.compile(rf"({'|'.join(WARNINGS)})\d")


@pytest.fixture(scope="module")
def tokenizer():
    return byte_tokenizer(sorted({tag for source in TEMPLATES.values() for tag in SPECIAL.findall(source)}))


def text_and_mask(tokenizer, item):
    """The mask has an entry for each character."""
    ids = [token for message in item["message_log"] for token in message["token_ids"].tolist()]
    texts = [tokenizer.backend_tokenizer.decode([token], False) for token in ids]
    mask = trained_tokens(item["message_log"]).repeat([len(text) for text in texts])
    return ids, "".join(texts), mask


def rendered(tokenizer, row):
    """None if the template refuses, with the calls' arguments as objects and as JSON text."""
    as_text = json.loads(re.sub(r'{"city": "CALL\d"}', lambda found: json.dumps(found[0]), json.dumps(row)))
    for own in (row, as_text):
        with contextlib.suppress(TemplateError, TypeError):
            return tokenizer.apply_chat_template(own["messages"], tools=own.get("tools"), tokenize=False)
    return None


def test_trl_has_the_hard_templates():
    assert len(TEMPLATES) > 20
    assert {"gptoss", "glm4moe", "deepseekv3", "qwen3"} <= TEMPLATES.keys()


@pytest.mark.parametrize("name", {source: name for name, source in TEMPLATES.items()}.values())
def test_answers_and_their_ends_are_trained_or_a_warning_says_why_not(tokenizer, name):
    tokenizer.chat_template = TEMPLATES[name]
    for row in ROWS.values():
        check_row(tokenizer, row)


def check_row(tokenizer, row):
    if (whole := rendered(tokenizer, row)) is None:
        with pytest.raises(DataError, match="refuses the conversation"):
            conversation_processor(row, TaskSpec(), tokenizer, None, 0)
        return
    item = conversation_processor(row, TaskSpec(), tokenizer, None, 0)
    ids, text, mask = text_and_mask(tokenizer, item)
    expected = whole.rstrip("\n")
    if not expected.rstrip().endswith("<eos>"):
        expected += "<eos>"
    assert ids == tokenizer.encode(expected, add_special_tokens=False)

    notes = set(item.get("notes", ())) - {REWRITES}
    lost = {word[1] for word in WORD.finditer(str(row)) if word[0] not in text}
    warned = {word for word, what in WARNINGS.items() if any(f"not show {what}" in note for note in notes)}
    assert warned == lost
    assert not any("are not right" in note for note in notes)
    for word in WORD.finditer(text):
        is_own = word[1] in ("ANSWER", "CALL") or (word[1] == "THOUGHT" and UNMARKED not in notes)
        assert set(mask[word.start() : word.end()]) == {is_own}, word[0]
        if word[1] in ("ANSWER", "CALL"):
            end = SPECIAL.search(text, word.end())
            assert mask[end.start()], f"{end[0]} after {word[0]}"
