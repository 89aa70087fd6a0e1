"""Episodes that lack a task, or spell it unlike the rest."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from epistore.jobs.inspect.checks.passes import Places
from epistore.schemas.episodes import Episodes
from epistore.schemas.findings import Finding

Words = tuple[str, ...]

_PLACEHOLDERS = {"", "none", "null", "nan", "n/a", "todo", "-", "?"}
# Signs and symbols count as words, and punctuation does not.
_WORD = re.compile(r"(?<!\w)[-+](?=\w)|\d+(?:[.,]\d+)*|[^\W\d_]+|[^\s\w.,;:!?'\"\u2019。-]")
_TWO_LETTER_WORDS = {"an", "as", "at", "by", "do", "go", "if", "in", "is", "it", "of", "on", "or", "to", "up"}
_RARER = 3  # times than the word that was meant
_LONG_WORD = 6  # letters, from which on few words are one letter apart
_LONGEST_WORD = 30
_LONGEST_TASK = 500  # characters


def odd_tasks(episodes: Episodes) -> list[Finding]:
    """The hints `missing_task` and `task_typo`."""
    counts = Counter(task for task in episodes.tasks if task and task.strip().lower() not in _PLACEHOLDERS)
    if not counts:
        return []
    is_task_usual = counts.total() >= len(episodes) / 2
    meant = _misspelt({task: count for task, count in counts.most_common() if len(task) <= _LONGEST_TASK})
    missing, typos = Places("missing_task", episodes, "hint"), Places("task_typo", episodes, "hint")
    for episode, task in enumerate(episodes.tasks):
        if task in meant:
            right = meant[task]
            typos.add(episode, f'has the task "{task}", which is nearly "{right}" ({counts[right]:,}).')
        elif task not in counts and is_task_usual:
            missing.add(episode, f"has no task, unlike {counts.total():,} of the {len(episodes):,}.")
    return missing.findings() + typos.findings()


def _misspelt(counts: Mapping[str, int]) -> dict[str, str]:
    """For each task that looks like a slip, the one that was meant. `counts` has the commonest first."""
    meant = {}
    by_letters: dict[Words, str] = {}
    by_words: dict[Words, str] = {}
    uses = Counter[str]()
    for task, count in counts.items():
        words = tuple(_WORD.findall(unicodedata.normalize("NFKC", task).casefold()))
        numbers = [word for word in words if word[0].isdigit()]
        first = by_letters.setdefault(("".join(words), *numbers), task)
        if first == task:
            by_words[words] = task
        else:  # it differs in case, spaces or punctuation alone
            meant[task] = first
        for word in words:
            uses[word] += count

    corrections = _corrections(uses)
    for words, task in by_words.items():
        for corrected in _corrected(words, corrections):
            if corrected in by_words:
                meant.setdefault(task, by_words[corrected])
    return meant


def _corrected(words: Words, corrections: Mapping[str, list[str]]) -> Iterator[Words]:
    """The task with one word mended, or with a doubled word said once."""
    for place, word in enumerate(words):
        before, after = words[:place], words[place + 1 :]
        for right in corrections.get(word, ()):
            yield (*before, right, *after)
        if word in ("the", "a", "to", "and") and after[:1] == (word,):
            yield (*before, *after)


def _corrections(uses: Counter[str]) -> dict[str, list[str]]:
    """For each word, the commoner ones that it may be a slip for.

    Words that are one slip apart become equal when each loses a letter at most, so not all pairs are tried.
    """
    by_remainder: dict[str, list[str]] = defaultdict(list)
    corrections = defaultdict(list)
    for word, count in uses.most_common():
        is_alphabetic = word.isalpha() and unicodedata.east_asian_width(word[0]) != "W"
        if not is_alphabetic or not 2 <= len(word) <= _LONGEST_WORD:
            continue
        remainders = dict.fromkeys([word, *_less_one_letter(word)])
        for right in dict.fromkeys(other for rest in remainders for other in by_remainder[rest]):
            if _is_slip(word, right, is_rare=count * _RARER <= uses[right]):
                corrections[word].append(right)
        for rest in remainders:
            by_remainder[rest].append(word)
    return corrections


def _less_one_letter(word: str) -> list[str]:
    return [word[:place] + word[place + 1 :] for place in range(len(word))]


def _is_slip(word: str, right: str, is_rare: bool) -> bool:
    """Short words that are one letter apart are often both meant, as `cup` and `cap`, unless one is rare."""
    shorter, longer = sorted((word, right), key=len)
    if len(shorter) == len(longer):
        places = [place for place in range(len(word)) if word[place] != right[place]]
        if len(places) > 1:
            first, last = places[0], places[-1]
            return last == first + 1 and (word[first], word[last]) == (right[last], right[first])
    elif longer == f"{shorter}s":
        return False
    if len(longer) == 2:
        return is_rare and right in _TWO_LETTER_WORDS and word not in _TWO_LETTER_WORDS
    return is_rare or len(longer) >= _LONG_WORD
