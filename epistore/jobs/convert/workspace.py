"""Where a conversion works, and what it says when it has to stop."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from epistore.jobs.convert.reuse.freshness import Freshness
from epistore.schemas.errors import EpistoreError, StoreError, UsageError
from epistore.schemas.failures import interrupts
from epistore.schemas.failures.full_disk import lack_of_space
from epistore.store.manifest import raw_manifest
from epistore.store.paths import JOB, REMOTE_WORK, work_folder
from epistore.store.remote.location import Location
from epistore.store.remote.staging import check_remote_target, remote_staging
from epistore.store.writing.staging import Staging, check_target, staging

_RESUME = "What is done is kept: run the same command with --resume to go on."


def check_output(
    target: Location, sources: Sequence[Location], state: Freshness, *, overwrite: bool, if_changed: bool
) -> None:
    """Refuses an output that may not be written. The error tells why a store there is not up to date."""
    if if_changed and state.would_lose and not overwrite:
        raise UsageError(
            f"a rebuild would lose what was appended to the store: {state.would_lose}.",
            "Name that among the sources too. Or else remove the store, or convert with --overwrite.",
            file=target,
            details=state.reasons,
        )
    try:
        if isinstance(target, Path):
            check_target(target, overwrite or if_changed, [own for own in sources if isinstance(own, Path)])
        else:
            check_remote_target(target, overwrite)
    except UsageError as error:
        if state.exists:
            error.details += state.reasons
        if state.exists and if_changed and not isinstance(target, Path):
            error.cause = (
                "the store is out of date, and one in object storage cannot be replaced in one step."
            )
            error.remedy = "Write to a new prefix, and delete the old one yourself."
        if error.flags == ["--overwrite"]:
            if not state.would_lose:
                error.remedy = (
                    "Add --if-changed to rebuild it when it is out of date, or --overwrite to do so always."
                )
                error.flags = ["--if-changed"]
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
