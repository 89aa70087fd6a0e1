"""Scanning the inputs that are parts of one recording, which then stands in the place of its first part."""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from epistore.converters.assembly.timed.reporting import MEASURES
from epistore.converters.formats.parts.additions import with_additions
from epistore.converters.formats.parts.bundles import Bundle
from epistore.converters.formats.parts.joining import Joining, join_parts
from epistore.converters.formats.parts.timed.joining import join_by_time
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.discover import Input, fingerprint
from epistore.schemas.errors import DataError
from epistore.schemas.progress import Progress
from epistore.schemas.source import ScanContext, Source

Result = Source | DataError


def scan_with_bundles(
    inputs: Sequence[Input],
    scan_each: Callable[[Sequence[Input]], list[Result]],
    context: ScanContext,
    executor: Executor,
    progress: Progress,
) -> dict[Input, Result]:
    """The result for each input that is left, in their order. `scan_each` reads files by themselves."""
    bundles = list(dict.fromkeys(entry.bundle for entry in inputs if entry.bundle))
    to_join = [bundle for bundle in bundles if bundle.may_need_joining or bundle.has_cameras]
    joinings: list[Joining | None] = []
    if to_join:
        executor.expect(len(to_join) // 16)
        progress.start("Joining", len(to_join), "recordings")
        joinings = executor.map(_join, context, to_join, lambda *_: progress.advance(1))
    rest = [place for place, joining in enumerate(joinings) if not _is_aligned(joining)]
    if 0 < len(rest) < len(joinings):
        again = executor.map(_join_among_timed, context, [to_join[place] for place in rest], lambda *_: None)
        for place, joining in zip(rest, again, strict=True):
            joinings[place] = joining or joinings[place]
    joined = {file: joining for joining in joinings if joining for file in joining.files}

    alone = [entry for entry in inputs if entry.path not in joined]
    scanned = dict(zip(alone, scan_each([entry._replace(bundle=None) for entry in alone]), strict=True))
    results: dict[Input, Result] = {}
    placed = set()
    for entry in inputs:
        if entry in scanned:
            results[entry] = scanned[entry]
        elif (joining := joined[entry.path]).files[0] not in placed:
            placed.add(joining.files[0])
            results[entry] = joining.result
    return results | _with_additions(results, context)


def _join(context: ScanContext, bundle: Bundle) -> Joining | None:
    joining = join_by_time(context, bundle)
    if joining is None and bundle.may_need_joining:
        joining = join_parts(context, bundle)
    return _fingerprinted(joining)


def _join_among_timed(context: ScanContext, bundle: Bundle) -> Joining | None:
    return _fingerprinted(join_by_time(context, bundle, among_timed=True))


def _is_aligned(joining: Joining | None) -> bool:
    source = joining.result if joining else None
    return isinstance(source, Source) and MEASURES in source.origins[0].metadata


def _fingerprinted(joining: Joining | None) -> Joining | None:
    if joining and isinstance(source := joining.result, Source):
        size = sum(file.stat().st_size for file in joining.files)
        digest = fingerprint(Path(source.label))[2]
        source.origins = [msgspec.structs.replace(source.origins[0], size=size, fingerprint=digest)]
    return joining


def _with_additions(results: dict[Input, Result], context: ScanContext) -> dict[Input, Result]:
    """Metadata and cameras go to a recording only if its bundle has no other."""
    recordings: dict[Bundle, list[tuple[Input, Source]]] = {}
    for entry, result in results.items():
        if entry.bundle and isinstance(result, Source):
            recordings.setdefault(entry.bundle, []).append((entry, result))
    changed: dict[Input, Result] = {}
    for bundle, ((entry, source), *others) in recordings.items():
        if others:
            continue
        try:
            changed[entry] = with_additions(source, bundle, context)
        except DataError as error:
            changed[entry] = error.at(file=source.label)
    return changed
