"""The stages of `verify`. Each runs only if the one before it found nothing."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from epistore.converters.formats.iterable import is_frame
from epistore.jobs.append.replay import replayed
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.discover import PathArgument
from epistore.jobs.inputs.opening import Sources
from epistore.jobs.verify.invariants import broken_invariants
from epistore.jobs.verify.sources import Comparison
from epistore.schemas.errors import StoreError
from epistore.schemas.findings import Finding, capped
from epistore.schemas.progress import Progress
from epistore.schemas.reports import VerifyReport
from epistore.store import reader
from epistore.store.arrays.audit import damage
from epistore.store.arrays.tree import Tree
from epistore.store.remote.location import locate
from epistore.store.stats import stats_tree


def verify(
    store: PathArgument | reader.Store,
    against: Sources | None = None,
    *,
    workers: int | None = None,
    progress: Progress | None = None,
    transform: Callable[[Any], Any] | None = None,
) -> VerifyReport:
    """Reads every byte of a store, and checks its checksums, episodes, windows, returns and statistics.

    Example:
        >>> epistore.verify("reach.zarr", against="reach.hdf5").ok
        True

    Args:
        store: A store, or its path or URL.
        against: The sources that it was made from. They are read by its recipe, and every value is compared.
        workers: How many cores to use. The default is all.
        progress: An object that is told how far the work is.
        transform: The function that the store was made with, if any, which `against` needs.

    Returns:
        What was checked and found. Damage raises nothing: `ok` is then false.
    """
    progress = progress or Progress()
    with reader.open(store.path if isinstance(store, reader.Store) else store) as own:
        report = VerifyReport(
            path=str(own.path if isinstance(store, reader.Store) else locate(store)), checked=["checksums"]
        )
        report.findings = _damage(own, report, progress)
        if not report.findings:
            report.checked += ["episodes", "windows", "returns", "statistics"]
            report.findings = list(broken_invariants(own, Executor(workers).workers, progress))
        # A data frame has no truth value.
        if against is not None and (is_frame(against) or against) and not report.findings:
            report.checked.append("sources")
            with replayed(own, against, workers, progress, transform) as source:
                comparison = Comparison(own, source, progress)
                report.findings, report.image_errors = comparison.run(), comparison.image_errors
    report.ok = not report.findings
    return report


def _damage(store: reader.Store, report: VerifyReport, progress: Progress) -> list[Finding]:
    def on_read(size: int) -> None:
        report.files, report.bytes = report.files + 1, report.bytes + size
        progress.advance(size)

    errors, trees = [], list[Tree]([store.tree])
    for name in dict.fromkeys(["default", *store.stats_names]):
        try:
            trees.append(stats_tree(store.files, name)[0])
        except StoreError as error:
            errors.append((f"stats/{name}", error))
    try:
        progress.start("Checksums", int(store.tree.integrity[:, 0].sum()), "bytes")
    except StoreError:  # which `damage` reports
        progress.start("Checksums", 1, "bytes")
    errors += [entry for tree in trees for entry in damage(tree, on_read)]
    found = []
    for path, fault in errors:
        field = unquote(re.sub(r"^(data|final)/", "", path))
        message = fault.cause.removeprefix("the store is damaged: ")
        found.append(Finding("damaged", "error", message, field if field in store.fields else None))
    return capped(found, len(found))
