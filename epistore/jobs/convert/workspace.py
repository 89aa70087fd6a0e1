"""Where a conversion works, and what it says when it has to stop."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from epistore.schemas import interrupts
from epistore.schemas.errors import EpistoreError, StoreError, UsageError
from epistore.schemas.full_disk import lack_of_space
from epistore.store.manifest import raw_manifest
from epistore.store.paths import JOB, REMOTE_WORK, work_folder
from epistore.store.remote.location import Location
from epistore.store.remote.staging import check_remote_target, remote_staging
from epistore.store.staging import Staging, check_target, staging

_RESUME = "What is done is kept: run the same command with --resume to go on."


def check_output(
    target: Location, overwrite: bool, dry_run: bool, sources: Sequence[Location], changes: list[str]
) -> None:
    """`changes` tell why a store that is there is not up to date."""
    try:
        if isinstance(target, Path):
            check_target(target, overwrite or dry_run, [path for path in sources if isinstance(path, Path)])
        elif not dry_run:
            check_remote_target(target, overwrite)
    except UsageError as error:
        error.details += changes
        if error.flags == ["--overwrite"] and isinstance(target, Path):
            error.remedy += " To add new recordings and keep its splits, use `epistore append STORE SRC...`."
        raise


@contextlib.contextmanager
def workspace(target: Location, scratch: Path | None) -> Iterator[Staging]:
    stage = None
    opening = staging(target, scratch) if isinstance(target, Path) else remote_staging(target, scratch)
    try:
        with opening as stage, interrupts.watched():
            yield stage
    except Exception as error:
        resume = f" {_RESUME}" if stage and stage.resumable else ""
        if cause := lack_of_space(error):
            remedy = "Free some space, or store less with --drop, --images jpeg or --images video."
            if stage and (scratch or not isinstance(target, Path)):
                remedy += f" Temporary files go to {stage.folder.parent}, which --scratch changes."
        elif isinstance(error, OSError) and stage is None:
            cause, remedy = error.strerror, "Choose another output."
        else:
            if isinstance(error, EpistoreError) and not isinstance(error, UsageError):
                error.remedy += resume
            raise
        raise StoreError(f"the store cannot be written: {cause}.", remedy + resume, file=target) from error
    except KeyboardInterrupt as error:
        if stage and stage.resumable:
            error.add_note(_RESUME)
        raise


def clear_finished(target: Location) -> bool:
    """Removes what is left of a conversion that was killed after it published `target`, if anything is."""
    work = work_folder(target) if isinstance(target, Path) else target / REMOTE_WORK / JOB
    if not work.exists():
        return False
    with contextlib.suppress(StoreError), workspace(target, None) as stage:
        earlier = stage.earlier()
        published = raw_manifest(target) or {}
        if earlier is None or earlier[0] == published.get("store_id"):
            stage.discard()
            return earlier is not None
    return False
