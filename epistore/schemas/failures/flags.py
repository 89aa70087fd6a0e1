"""The flags that an error offers, as keywords for Python and as text for a shell."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence

_FLAG = re.compile(r"--[a-z0-9-]+")

Keywords = dict[str, str | bool]


def as_keywords(flags: Sequence[str]) -> Keywords:
    """A switch becomes True, and the values of a repeated flag are joined by commas."""
    keywords: Keywords = {}
    words = list(flags)
    while words:
        name = words.pop(0).removeprefix("--").replace("-", "_")
        if not words or _FLAG.fullmatch(words[0]):
            keywords[name] = True
        elif name in keywords:
            keywords[name] = f"{keywords[name]},{words.pop(0)}"
        else:
            keywords[name] = words.pop(0)
    return keywords


def as_call(keywords: Mapping[str, str | bool]) -> str:
    """`map='u=action', skip_bad=True`."""
    return ", ".join(f"{name}={value!r}" for name, value in keywords.items())


def shell_line(words: Sequence[str]) -> str:
    """One line that a shell splits into exactly these words, and that is safe to print."""
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    spelled = []
    for character in word:
        if character.isprintable() and character not in "'\\!":
            spelled.append(character)
        else:
            spelled += [f"\\{byte:03o}" for byte in _bytes(character)]
    return f"$'{''.join(spelled)}'"


def _bytes(character: str) -> bytes:
    try:
        return os.fsencode(character)
    except UnicodeEncodeError:  # half of a surrogate pair, which JSON can hold
        return character.encode(errors="surrogatepass")
