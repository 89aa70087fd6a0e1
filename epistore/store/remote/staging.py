"""Building a store in object storage. It is written in place, and its manifest is the commit."""

import contextlib
import shutil
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import xxhash

from epistore.schemas.errors import StoreError, UsageError
from epistore.schemas.wording import listing
from epistore.store.arrays.chunks import Written
from epistore.store.paths import JOB, NODE, REMOTE_WORK, TOP_LEVEL
from epistore.store.remote.batches import BatchedLines
from epistore.store.remote.lease import leased
from epistore.store.remote.location import Remote
from epistore.store.writing.staging import Staging


def check_remote_target(target: Remote, overwrite: bool) -> None:
    if target.is_hub:
        remedy = "Write to a folder, and then run `hf upload OWNER/NAME FOLDER PATH --repo-type dataset`."
        raise UsageError("epistore does not write to the hub.", remedy, file=target)
    if target.is_web:
        raise UsageError(
            "a web server cannot be written to.", "Use s3://, gs:// or a folder.", file=str(target)
        )
    if overwrite:
        cause = "--overwrite is refused on object storage, where a store cannot be swapped in one step."
        raise UsageError(cause, "Write to a new prefix, and delete the old one yourself.", file=str(target))
    names = {name.partition("/")[0] for name in target.listing()} - {""}
    if NODE in names:
        raise UsageError("a store exists there already.", "Choose another prefix.", file=str(target))
    if (target / REMOTE_WORK / JOB).exists():  # an unfinished conversion wrote these
        names -= TOP_LEVEL
    if foreign := sorted(names - {REMOTE_WORK}):
        raise UsageError(f"the prefix holds {listing(foreign)}.", "Choose an empty one.", file=str(target))


class RemoteStaging(Staging):
    target: Remote
    root: Remote

    def __init__(self, target: Remote, folder: Path, check_lease: Callable[[], None]) -> None:
        self.target = self.root = target
        self.folder, self._notes, self._check_lease = folder, target / REMOTE_WORK, check_lease
        self.scratch = folder / f"{uuid.uuid4().hex}.scratch"
        self.done = BatchedLines(self._notes / "done", check_lease)

    def _use(self, store_id: str) -> None:
        self.store_id = store_id

    def record(self, entry: bytes) -> None:
        self._check_lease()
        self.done.add(entry)

    def records(self) -> list[bytes]:
        return self.done.written()

    def keep_only(self, names: Collection[str]) -> None:
        self._check_lease()
        if (self.target / NODE).exists():
            raise StoreError(
                "another conversion has just finished this store.", "Run again.", file=str(self.target)
            )
        self.target.delete(
            [n for n in self.target.listing() if n.partition("/")[0] in TOP_LEVEL and n not in names]
        )

    def intact(self, tasks: list[list[Written]], each: Callable[..., list[bool]]) -> list[bool]:
        """An object is there whole or not at all, so its size tells."""
        sizes = {name: size for name, (size, _) in self.target.listing().items()}
        return [
            all(sizes.get(name) == size for chunk in own for name, size, _ in chunk.files) for own in tasks
        ]

    def before_commit(self) -> None:
        self._check_lease()

    def publish(self) -> None:
        """The manifest has done it."""

    def forget(self) -> None:
        self.done.drop()
        if not (self.target / NODE).exists():
            self.keep_only(())
        self._notes.delete([name for name in self._notes.listing() if name != "lock"])


@contextlib.contextmanager
def remote_staging(target: Remote, scratch: Path | None) -> Iterator[Staging]:
    """Its local folder is named after the target, so that a resumed run finds its downloads."""
    digest = xxhash.xxh3_64_hexdigest(str(target).encode())
    folder = (scratch or Path(tempfile.gettempdir())) / f"epistore-{digest}"
    with leased(target / REMOTE_WORK / "lock", target) as check:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        stage = RemoteStaging(target, folder, check)
        try:
            with stage.working():
                yield stage
        finally:
            if stage.resumable:
                stage.done.flush()
            else:
                shutil.rmtree(folder, ignore_errors=True)
