"""How the outputs and sources of several datasets lie to each other."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path

from epistore.jobs.outputs import check_output
from epistore.jobs.run.datasets_file import Dataset
from epistore.schemas.errors import UsageError
from epistore.store.remote.location import resolved


def check_places(datasets: Sequence[Dataset], file: Path, junit: Path | None) -> None:
    """Refuses outputs that would overwrite each other, and a dataset that comes before one that it reads."""
    files = [(f"the statistics of '{own.name}'", export.output) for own in datasets for export in own.exports]
    if junit is not None:
        files.append(("the JUnit report", str(junit)))
    stores = [(f"the store of '{own.name}'", own.output) for own in datasets]
    outputs = [(what, path, _folder(path)) for what, path in (*stores, *files)]
    for (first, path, one), (second, _, other) in combinations(outputs, 2):
        if one.startswith(other) or other.startswith(one):
            how = "have the same output" if one == other else "lie one inside the other"
            raise UsageError(f"{first} and {second} {how}: {path}.", "Give each its own output.", file=file)
    inputs = [file, *(resolved(source) for own in datasets for source in own.sources)]
    for _, path in files:
        check_output(Path(path), inputs)
    for earlier, later in combinations(datasets, 2):
        if reads(earlier, later):
            cause = f"'{earlier.name}' reads the store of '{later.name}', which comes later."
            raise UsageError(cause, f"Move [datasets.{later.name}] above it.", file=file)


def reads(dataset: Dataset, other: Dataset) -> bool:
    """Whether the other's store is among a dataset's sources, by name or by a glob."""
    store = _folder(other.output)
    for source in map(_folder, dataset.sources):
        is_matched = fnmatchcase(store, source) and store.count("/") == source.count("/")
        if source == store or is_matched:
            return True
    return False


def _folder(path: str) -> str:
    """One spelling for each place, which begins that of every place inside it."""
    return f"{str(resolved(path)).rstrip('/')}/"
