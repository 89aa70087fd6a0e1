"""Sorting what the user named into what is new and what the store has."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from epistore.jobs.append.ledger import Entry, Ledger, Match
from epistore.jobs.append.recipe import FOR_FIRST_SOURCES
from epistore.jobs.append.regrown import Taken, refusal
from epistore.jobs.inputs.discover import Input
from epistore.jobs.inputs.downloads import Download, metadata_beside
from epistore.jobs.inputs.opening import Found
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.findings import Finding
from epistore.schemas.recipe import flag
from epistore.schemas.source import Account
from epistore.schemas.wording import listing
from epistore.store.remote.location import Remote, resolved


@dataclass
class Sorted:
    """`new` is None if the store has everything."""

    new: Found | None
    already_there: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    taken: Taken = field(default_factory=dict)


def sort_out(found: Found, ledger: Ledger) -> Sorted:
    """A source that has changed counts as new, and `taken` has the episodes that it must still give."""
    if found.episodes is not None:
        return Sorted(found)
    inputs = [entry for entry in found.inputs if not _is_the_store(entry, ledger)]
    matches = match_inputs(inputs, ledger)
    known = {str(entry.path): match for entry, match in matches.items()}
    downloads = []
    for download in found.downloads:
        objects = ledger.match_objects(download)
        known |= {str(url): match for url, match in objects.items()}
        if len(objects) < len(download.objects):
            downloads.append(without_known(download, set(objects)))
    changed = {name: match.entry for name, match in known.items() if match.verdict == "changed"}
    _check_comparable(changed, ledger)
    known = {name: match for name, match in known.items() if name not in changed}
    fresh = [entry for entry in inputs if str(entry.path) not in known]
    _check_whole_recordings(fresh, [entry for entry in matches if str(entry.path) in known], ledger)
    new = narrowed(found, fresh, downloads) if fresh or downloads else None
    there = [name for name, match in known.items() if not ledger.was_skipped(match.entry)]
    taken = {name: ledger.episodes_from(entry) for name, entry in changed.items()}
    return Sorted(new, there, _doubts(known, ledger), taken)


def _check_comparable(changed: dict[str, Entry], ledger: Ledger) -> None:
    """A source that has changed is read again, and that must give the store's episodes as they are."""
    if parts := [name for name, entry in changed.items() if "://" in name or not ledger.versions(entry)]:
        raise refusal(parts, "a URL, a store or one part of a recording cannot be compared with its episodes")
    flags = [flag(name) for name in FOR_FIRST_SOURCES if name in ledger.store.manifest.recipe.changed()]
    first = [name for name, entry in changed.items() if ledger.versions(entry)[0].batch == 0]
    if flags and first:
        raise refusal(first, f"what {listing(flags)} did to it cannot be repeated")


def match_inputs(inputs: Sequence[Input], ledger: Ledger) -> dict[Input, Match]:
    """The inputs that the store knows.

    A copy does not count if its recording has new files too. One part of a new recording, such as its
    timestamps, may well equal that of an old one.
    """
    recordings: dict[object, list[Input]] = {}
    for entry in inputs:
        recordings.setdefault(entry.bundle or entry, []).append(entry)
    matches = {
        entry: match
        for entry in inputs
        if (match := ledger.match(entry, tuple(recordings[entry.bundle or entry])))
    }
    bundles = {entry.bundle for entry in inputs if entry not in matches}
    new_bundles = {bundle for bundle in bundles if bundle and bundle.may_need_joining}
    return {
        entry: match
        for entry, match in matches.items()
        if match.verdict in ("same", "changed") or entry.bundle not in new_bundles
    }


def narrowed(found: Found, inputs: Sequence[Input], downloads: Sequence[Download]) -> Found:
    """Only some of what was found."""
    paths = [*(entry.path for entry in inputs), *(download.url for download in downloads)]
    account = found.account if len(inputs) == len(found.inputs) else Account()
    return replace(found, paths=paths, inputs=inputs, downloads=downloads, account=account)


def _is_the_store(entry: Input, ledger: Ledger) -> bool:
    is_the_store: bool = resolved(entry.path) == ledger.root
    if is_the_store and entry.named:
        raise UsageError("a store cannot be appended to itself.", "Name the new recordings.", file=entry.path)
    return is_the_store


def without_known(download: Download, known: Collection[Remote]) -> Download:
    """Only the new objects, and the metadata beside them even if that is known."""
    fresh = [url for url in download.objects if url not in known]
    beside = {own for url in fresh for own in metadata_beside(url)}
    wanted = {url: entry for url, entry in download.objects.items() if url not in known or url in beside}
    return Download(download.url, wanted)


def _check_whole_recordings(fresh: Sequence[Input], known: Sequence[Input], ledger: Ledger) -> None:
    """A new file that would be joined to stored parts would bring their steps in again."""
    stored = {entry.bundle for entry in known if entry.bundle and entry.bundle.may_need_joining}
    for entry in fresh:
        if entry.bundle and entry.bundle in stored and ledger.has_joined(entry.bundle):
            raise DataError(
                "this is a new part of a stored recording, and stored episodes are never changed.",
                "Move it out, or convert all sources again with --overwrite.",
                file=entry.path,
            )


def _doubts(known: dict[str, Match], ledger: Ledger) -> list[Finding]:
    messages = []
    if alike := [name for name, match in known.items() if match.verdict == "alike"]:
        messages.append(
            f"{listing(alike, 3)} has new times, and is taken for the stored one by its name, "
            "its size and a sample of its bytes. `epistore verify --against` compares every value."
        )
    if skipped := [name for name, match in known.items() if ledger.was_skipped(match.entry)]:
        messages.append(
            f"{listing(skipped, 3)} is not in the store: it was skipped, and has not changed since."
        )
    if changed := ledger.changed_companions():
        messages.append(
            f"{listing(changed, 3)} has changed since it was read, "
            "and the stored episodes keep what it said then."
        )
    return [Finding("ambiguous", "warning", message) for message in messages]
