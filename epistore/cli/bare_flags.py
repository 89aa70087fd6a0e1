"""Flags whose value may be left out, such as `--bgr`. Typer has no such kind."""

import glob
import os

from epistore.schemas.options.base import flag


def with_values(words: list[str]) -> list[str]:
    """`words` with its default value attached to each such flag that has none.

    A source may follow the bare flag, so a word that names one is never taken for the value.
    """
    from epistore.schemas.recipe import OPTIONS

    bare = {flag(name): own.bare for name, own in OPTIONS.items() if own.bare is not None}
    result = list(words)
    for place, word in enumerate(words):
        if word == "--":
            break
        following = words[place + 1] if place + 1 < len(words) else "--"
        if word in bare and (following.startswith("-") or _is_source(following)):
            result[place] = f"{word}={bare[word]}"
    return result


def _is_source(word: str) -> bool:
    matches = glob.iglob(os.path.expanduser(word), recursive=True)  # noqa: PTH111, PTH207 (any text)
    return "://" in word or os.path.lexists(word) or any(matches)
