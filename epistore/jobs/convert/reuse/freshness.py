"""Whether the store at an output is what a conversion would make, and why not."""

from collections.abc import Sequence
from typing import NamedTuple

from epistore.jobs.convert.reuse.changes import changes, followed
from epistore.jobs.convert.reuse.identity import Conversion
from epistore.schemas.errors import StoreError
from epistore.schemas.wording import listing
from epistore.store import reader
from epistore.store.manifest import raw_manifest
from epistore.store.remote.location import Location

_FROM_PYTHON = "Episodes and functions from Python cannot be compared with earlier ones."


class Freshness(NamedTuple):
    """What is at an output.

    Attributes:
        store_id: The id of the store, or None if none is there.
        reasons: Why it has to be written. There are none for a store that is up to date.
        would_lose: What was appended to the store, and is not among the conversion's sources.
        saved_stats: The sets of statistics that `fit-norm --save` added to it.
    """

    store_id: str | None
    reasons: list[str]
    would_lose: str = ""
    saved_stats: Sequence[str] = ()

    @property
    def exists(self) -> bool:
        return self.store_id is not None

    @property
    def is_up_to_date(self) -> bool:
        return not self.reasons


def freshness(target: Location, job: Conversion | None) -> Freshness:
    """`job` is None for episodes or functions from Python."""
    manifest = raw_manifest(target)
    if manifest is None:
        return Freshness(None, ["There was no store."])
    own_id = str(manifest.get("store_id"))
    would_lose = "episodes whose sources are not known" if manifest.get("appends") else ""
    try:
        with reader.open(target) as store:
            saved_stats = [name for name in store.stats_names if name != "default"]
            earlier = Conversion.of_store(store)
            if earlier is None or job is None:
                return Freshness(own_id, [_FROM_PYTHON], would_lose, saved_stats)
            would_lose = _appended_only(followed(earlier, job, target), job)
            reasons = changes(earlier, job, target)
            if earlier.appended and (reasons or would_lose):
                reasons.insert(0, "The store has been appended to.")
            if not reasons:
                store.check_files()
            return Freshness(own_id, reasons, would_lose, saved_stats)
    except (StoreError, ValueError) as error:
        cause = error.cause if isinstance(error, StoreError) else error
        return Freshness(own_id, [f"The store cannot be read: {cause}"], would_lose)


def store_id(target: Location) -> str | None:
    manifest = raw_manifest(target)
    return None if manifest is None else str(manifest.get("store_id"))


def _appended_only(earlier: Conversion, job: Conversion) -> str:
    names = [name for stamps in earlier.appended for name in stamps if name not in job.inputs]
    if not all(earlier.appended):
        names.append("episodes from Python")
    return listing(dict.fromkeys(names), 3, empty="")
