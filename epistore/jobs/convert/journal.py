"""What a conversion has done so far, kept beside it so that another can go on."""

import contextlib
import json
from collections.abc import Sequence
from itertools import compress

import msgspec
import xxhash

from epistore.jobs.convert.plan import Plan
from epistore.jobs.convert.reuse.changes import changes
from epistore.jobs.convert.reuse.identity import Conversion
from epistore.jobs.convert.write import Outcome
from epistore.jobs.executors.local import Executor
from epistore.schemas.errors import UsageError
from epistore.schemas.findings import Skipped
from epistore.schemas.progress import Progress
from epistore.store.writing.staging import Staging


class _Entry(msgspec.Struct, omit_defaults=True):
    """A task that is done, or the episodes that turned out unreadable."""

    plan: str = ""
    task: int = -1
    outcome: Outcome | None = None
    unreadable: dict[int, Skipped] = {}


def encode(value: object) -> bytes:
    """Through `json`, which takes the lone surrogates of odd file names."""
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


class Journal:
    def __init__(self, stage: Staging, job: Conversion | None, resume: bool, progress: Progress) -> None:
        """`job` is None for episodes from Python, which cannot be told from others."""
        self._stage, self._entries = stage, list[_Entry]()
        earlier = stage.earlier()
        if earlier is not None and resume:
            self._check(earlier[1], job)
            stage.resume(earlier[0])
            for data in stage.records():
                with contextlib.suppress(ValueError):  # cut off by the kill
                    self._entries.append(msgspec.convert(json.loads(data), _Entry, str_keys=True))
            return
        if earlier is not None:
            progress.warn(
                "An unfinished conversion to this store is discarded: --resume would have continued it."
            )
        stage.discard()

    def _check(self, recorded: bytes, job: Conversion | None) -> None:
        earlier = msgspec.convert(json.loads(recorded), Conversion | None)
        if earlier is None or job is None:
            reasons = ["Episodes and functions from Python cannot be compared with the earlier ones."]
        else:
            reasons = changes(earlier, job, self._stage.target)
            if earlier.version != job.version:
                reasons.append(f"epistore was {earlier.version}, and is {job.version}.")
        if reasons:
            remedy = "Undo that, or leave --resume out to start afresh."
            raise UsageError(
                "the unfinished conversion cannot be resumed.",
                remedy,
                file=str(self._stage.target),
                details=reasons,
            )

    @property
    def unreadable(self) -> dict[int, Skipped]:
        return {episode: why for entry in self._entries for episode, why in entry.unreadable.items()}

    def finished(self, plan: Plan, executor: Executor) -> dict[int, Outcome]:
        """The tasks whose files are still as they were written. All other files are removed."""
        layout = encode([plan.specs, plan.tasks]) + plan.source.episodes.ends.tobytes()
        self._plan = xxhash.xxh3_64_hexdigest(layout)
        entries = [entry for entry in self._entries if entry.plan == self._plan]
        done = {entry.task: entry.outcome for entry in entries if entry.outcome}
        if done:
            intact = self._stage.intact([outcome.chunks for outcome in done.values()], executor.map)
            done = dict(compress(done.items(), intact))
        self.keep_only(list(done.values()))
        return done

    def keep_only(self, outcomes: Sequence[Outcome]) -> None:
        chunks = [chunk for outcome in outcomes for chunk in outcome.chunks]
        self._stage.keep_only({file.name for chunk in chunks for file in chunk.files})

    def task_done(self, task: int, outcome: Outcome) -> None:
        self._stage.record(encode(_Entry(self._plan, task, outcome)))

    def found_unreadable(self, episodes: dict[int, Skipped]) -> None:
        self._stage.record(encode(_Entry(unreadable=episodes)))
