"""What the name of a file says of the part that it holds."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from epistore.converters.assembly.keys.naming import usual_name
from epistore.converters.containers import compression
from epistore.schemas.errors import DataError

Tag = tuple[str, ...]  # the words that the parts of one recording have in common

_WORD = re.compile(r"(?:next|new)[_-]?(?:observations?|obs|states?)(?![a-z])|[^\W\d_]+|\d+", re.IGNORECASE)
_METADATA = re.compile(
    r"meta(data)?|info|config|cfg|settings|(hyper)?param(eter)?s|args|stat(istic)?s|summary|manifest|"
    r"schema|features|calibration|results?"
)
_TIMES = re.compile(r"times?|(time)?stamps?|ts|pts|timecodes?")
_FOLDER_OF_CAMERAS = re.compile(r"^((images?|imgs?|videos?|frames|cameras?|obs|observations?)/)+", re.I)
_SEPARATORS = "_-. /"


class Word(NamedTuple):
    """`text` is in lower case, and a number has no leading zeros."""

    text: str
    start: int
    end: int


def stem_and_suffix(path: Path) -> tuple[str, str]:
    """`a.PKL.gz` gives `a` and `.pkl`. A packed array with no suffix, as Dopamine saves it, is a `.npy`."""
    if path.suffix.lower() not in compression.SUFFIXES:
        return path.stem, path.suffix.lower()
    inner = Path(path.stem)
    if not inner.suffix[1:2].isalpha() and _is_array(path):
        return inner.name, ".npy"
    return inner.stem, inner.suffix.lower()


def _is_array(path: Path) -> bool:
    try:
        return compression.head(path, 6) == b"\x93NUMPY"
    except (DataError, OSError):
        return False


def words_of(label: str) -> list[Word]:
    return [Word(match[0].lower().lstrip("0") or "0", *match.span()) for match in _WORD.finditer(label)]


def role_word(label: str) -> Word | None:
    """The one word, such as `states`, that says what a part is."""
    found = [word for word in words_of(label) if len(word.text) > 2 and usual_name(word.text)]
    return found[0] if len(found) == 1 else None


def role_in(label: str) -> str | None:
    word = role_word(label)
    return usual_name(word.text) if word else None


def names_metadata(path: Path) -> bool:
    return any(_METADATA.fullmatch(word.text) for word in words_of(path.stem))


def names_times(label: str) -> bool:
    return any(_TIMES.fullmatch(word.text) for word in words_of(label))


def camera_in(label: str) -> str:
    """`videos/wrist` gives `wrist`."""
    return _FOLDER_OF_CAMERAS.sub("", label) or "image"


def numbers_in(label: str) -> Tag:
    return tuple(word.text for word in words_of(label) if word.text.isdigit())


def other_words(label: str) -> list[Word]:
    """The words but for that of the role."""
    role = role_word(label)
    return [word for word in words_of(label) if word != role]


def tag_of(label: str) -> Tag:
    """`states_expert` gives `expert`, and `episode_3_joints` gives `episode 3`."""
    texts = [word.text for word in other_words(label)]
    while numbers_in(label) and not role_word(label) and not texts[-1].isdigit():
        texts.pop()
    return tuple(texts)


def phrases(label: str) -> Iterator[list[Word]]:
    """Every run of words in a label that may be a tag, the longest first."""
    words = other_words(label)
    for length in range(len(words), 0, -1):
        for start in range(len(words) - length + 1):
            yield words[start : start + length]


def without(label: str, words: list[Word]) -> str:
    """What is left of a label once these words are gone, with the marks that set them off."""
    for word in reversed(words):
        before, after = label[: word.start], label[word.end :]
        if before and not before.endswith("/"):
            label = before.rstrip(_SEPARATORS) + after
        else:
            label = before + after.lstrip(_SEPARATORS)
    return label.strip(_SEPARATORS)
