"""The first pass over a file's rows, which applies `--map` and finds what kind of rows they are."""

import contextlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from epistore.converters.formats.chat.batches import tasks_of
from epistore.converters.formats.chat.files import Numbered
from epistore.prep.chat.processors import auto_processor
from epistore.prep.chat.rows import Row, kind_of
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.source import Account, ScanContext
from epistore.schemas.wording import choices, listing

_KINDS = ("preference", "conversation", "prompt", "text")
_LOOKED_AT = 100  # prompts
_SETTINGS = ("tools", "functions", "stop_strings", "extra_env_info", "chat_template_kwargs")


class FirstPass:
    """Keeps a line number for each row, and nothing else that grows with the file."""

    def __init__(self, task: str | None, context: ScanContext) -> None:
        self._task, self._tasks, self._mapping = task, tasks_of(context), context.recipe.mapping
        self._lines = array("q")
        self._columns: set[str] = set()
        self._counts = defaultdict[str | None, Counter[str | None]](Counter)
        self._beside_prompts = defaultdict[str | None, set[str]](set)

    @property
    def count(self) -> int:
        return len(self._lines)

    def line(self, row: int) -> int | None:
        return self._lines[row] or None

    def passing(self, rows: Iterable[Numbered]) -> Iterator[Any]:
        """The rows, with their columns renamed."""
        for row, line in rows:
            self._lines.append(line)
            renamed = self._renamed(row) if self._mapping and isinstance(row, Mapping) else row
            with contextlib.suppress(DataError):  # it is raised again when the row is tokenized
                self._count(renamed)
            yield renamed

    def kinds(self) -> dict[str | None, str]:
        """One kind for each task, so that a row that has lost its answer is an error and not a prompt."""
        counts = self._counts.items()
        return {task: max(_KINDS, key=own.__getitem__) for task, own in counts if own.keys() - {None}}

    def report(self, file: str, account: Account) -> None:
        account.understood |= self._columns
        if (lacking := self._mapping.keys() - self._columns) and self._counts and not self.kinds():
            name = min(lacking)
            cause = f"--map '{name}={self._mapping[name]}' matches nothing in the source."
            raise UsageError(cause, choices(name, sorted(self._columns)), file=file)
        for task, kind in self.kinds().items():
            account.note(f"{file} is read by the processor '{kind}'{'' if task is None else f' for {task}'}.")
            if kind == "prompt" and (columns := sorted(self._beside_prompts[task])):
                account.warn(
                    "odd_rows",
                    f"The rows of {file} are read as prompts for RL, so no answer is trained on. If it is in "
                    f"{listing(columns)}, add --map COLUMN=completion, or for a pair --map "
                    "BETTER=chosen,WORSE=rejected. Otherwise add --processor prompt.",
                )

    def _renamed(self, row: Mapping[Any, Any]) -> dict[Any, Any]:
        """A column whose name is given to another is kept, as `original_NAME`."""
        self._columns.update(map(str, row))
        taken = {new.lower() for old, new in self._mapping.items() if row.get(old) is not None}
        return {
            self._mapping.get(key, f"original_{key}" if str(key).lower() in taken else key): value
            for key, value in row.items()
            if value is not None or key not in self._mapping
        }

    def _count(self, row: Any) -> None:
        spec, processor = self._tasks.choose(row, self._task)
        if processor is not auto_processor:
            return
        counts, kind = self._counts[spec.name], kind_of(row)
        counts[kind] += 1
        if kind == "prompt" and counts[kind] <= _LOOKED_AT:
            own = Row(row)
            own.prompt()
            self._beside_prompts[spec.name].update(
                str(key)
                for key, value in own.rest.items()
                if isinstance(value, str | list | dict) and key not in _SETTINGS
            )
