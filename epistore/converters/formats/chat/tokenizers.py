"""Loading a tokenizer, and telling it from any other."""

import contextlib
import json
import os
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import xxhash

from epistore.converters.containers import json_text
from epistore.prep.chat.rendering.words import remember_words
from epistore.schemas.chat import Message
from epistore.schemas.errors import UsageError, missing_extra

BYTES = "bytes"


class ByteTokenizer:
    """UTF-8 bytes under a plain template. It needs no download, for a first look at some data."""

    pad_token_id, bos_token_id, eos_token_id, eos_token = 0, None, 3, "\x03"
    chat_template = "{role}: {content}\x03\n"

    def apply_chat_template(
        self, messages: list[Message], add_generation_prompt: bool, **options: Any
    ) -> str:
        turns = [f"tools: {json.dumps(options['tools'])}\n"] if "tools" in options else []
        for message in messages:
            calls = json.dumps(message["tool_calls"]) if "tool_calls" in message else ""
            turns.append(self.chat_template.format(role=message["role"], content=message["content"] + calls))
        if add_generation_prompt:
            turns.append("assistant: ")
        return "".join(turns)

    def __call__(self, piece: str, **_: Any) -> dict[str, list[int]]:
        return {"input_ids": list(piece.encode())}

    def get_vocab(self) -> dict[str, int]:
        return {f"<0x{byte:02X}>": byte for byte in range(256)}


def read_template(path: str | None) -> str | None:
    """From a Jinja file, or from JSON such as `tokenizer_config.json`."""
    if path is None:
        return None
    try:
        content = json_text.decode(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise UsageError(
            f"--chat-template cannot be read: {error.strerror}.", "Name a Jinja file.", file=path
        ) from None
    if not content.lstrip().startswith(('{"', "{\n", "{\r")):
        return content
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(template := json.loads(content).get("chat_template"), str):
            return template
    cause = "--chat-template starts as JSON, but does not have one text under the key chat_template."
    raise UsageError(cause, "Save the Jinja template in a file by itself, and name that.", file=path)


def load(name: str, template: str | None, is_lent: bool) -> Any:
    """Kept between batches and files, for as long as a folder's files stay the same.

    One that `is_lent` to a user's processor may be changed there, so its words are not remembered.
    """
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return _load(name, template, is_lent, ())
    changed = tuple(path.stat().st_mtime_ns for path in folder.iterdir() if path.exists())
    return _load(str(folder.resolve()), template, is_lent, changed)


def load_plain(name: str) -> Any:
    """A tokenizer as it was saved, which need have no chat template."""
    if name == BYTES:
        return ByteTokenizer()
    if find_spec("transformers") is None:
        raise UsageError(missing_extra("transformers", "chat"))
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # rows are shared out over processes instead
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    from transformers import AutoTokenizer

    folder = Path(name).expanduser()
    try:
        return AutoTokenizer.from_pretrained(
            str(folder) if folder.is_dir() else name, trust_remote_code=False
        )
    except Exception as error:
        cause = f"the tokenizer '{name}' cannot be loaded: {str(error).partition(chr(10))[0][:300]}"
        raise UsageError(
            cause, "Name a model on the Hugging Face hub or a folder. Its own code is never run."
        ) from None


@lru_cache(2)
def _load(name: str, template: str | None, is_lent: bool, _: object) -> Any:
    if name == BYTES:
        if template is not None:
            raise UsageError("--chat-template needs a Hugging Face tokenizer.", "Name one with --tokenizer.")
        return ByteTokenizer()
    tokenizer = load_plain(name)
    if find_spec("jinja2") is None:
        raise UsageError(missing_extra("jinja2", "chat"))
    tokenizer.chat_template = template or tokenizer.chat_template
    if not tokenizer.chat_template:
        raise UsageError(
            f"the tokenizer '{name}' has no chat template.", "Give one with --chat-template FILE."
        )
    if not is_lent:
        remember_words(tokenizer)
    from jinja2 import TemplateSyntaxError

    try:
        tokenizer.apply_chat_template([{"role": "user", "content": "Hello"}], tokenize=False)
    except TemplateSyntaxError as error:
        raise UsageError(
            f"line {error.lineno} of the chat template is not valid: {error}", "Mend it."
        ) from None
    except Exception:  # it may want other turns, which the rows will show
        return tokenizer
    return tokenizer


def identity(name: str, tokenizer: Any) -> dict[str, Any]:
    """What a reader needs, and two digests. The pad id is the EOS's where there is none."""
    vocabulary, pad = tokenizer.get_vocab(), tokenizer.pad_token_id
    adds_bos = tokenizer("a")["input_ids"][:1] == [tokenizer.bos_token_id]
    return {
        "name": name,
        "vocab_size": len(vocabulary),
        "vocabulary": xxhash.xxh3_64_hexdigest(json.dumps(vocabulary, sort_keys=True).encode()),
        "template": xxhash.xxh3_64_hexdigest(json.dumps(tokenizer.chat_template, sort_keys=True).encode()),
        "pad_token_id": tokenizer.eos_token_id if pad is None else pad,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "added_bos": tokenizer.bos_token if adds_bos else "",  # to plain text, as trainers tokenize it
    }
