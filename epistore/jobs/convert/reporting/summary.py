"""The report of a conversion: done, planned, or found done already."""

import time
import warnings
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import asdict

from epistore.jobs.convert.builder import Built
from epistore.jobs.convert.commit import encodings, stored_fields
from epistore.jobs.convert.plan import Plan, plan_notes
from epistore.jobs.convert.reporting.cameras import loss_notes, other_size_notes
from epistore.jobs.convert.reporting.estimate import disk_warning, estimate, store_sizes
from epistore.jobs.domains import domain_of
from epistore.jobs.inspect.outline import describe, describe_store
from epistore.prep.observations import chosen_obs_keys
from epistore.schemas.errors import EpistoreWarning
from epistore.schemas.findings import Finding
from epistore.schemas.reports import ConvertReport
from epistore.schemas.wording import counted, printable
from epistore.store import reader
from epistore.store.remote.location import Location

_Report = TypeVar("_Report", bound=ConvertReport)


def of_plan(
    plan: Plan, output: str, target: Location, started: float, built: Built | None = None
) -> ConvertReport:
    """Without `built`, a dry run's."""
    fields, recipe = stored_fields(plan), plan.recipe
    parts = describe(plan.source, fields, recipe)
    store = reader.open(target) if built else None
    size, files, by_field = sizes = estimate(plan) if store is None else store_sizes(store)
    parts["notes"] = plan_notes(plan, by_field, estimated=not built)
    parts["notes"] += [*loss_notes(plan, store), *other_size_notes(plan, sizes)]
    encoded = encodings(plan)
    for name, field in parts["fields"].items():
        field.encoding = encoded.get(name, "differences")
        field.stored_bytes, field.final = by_field.get(name, 0), name in plan.finals
    if built:
        parts["findings"] = built.findings + parts["findings"]
    elif isinstance(target, Path):
        nearest_folder = next(filter(Path.exists, target.parents))
        if warning := disk_warning(plan, nearest_folder):
            parts["findings"].insert(0, Finding("disk", "warning", warning))
    numbers = plan.source.episodes.numbers
    if numbers[-1] >= len(numbers) and any(finding.episode is not None for finding in parts["findings"]):
        parts["notes"].append("Findings number episodes as --episodes does. The store counts its own from 0.")
    if plan.source.episodes.first_steps is not None and any(own.step for own in parts["findings"]):
        parts["notes"].append("Findings count the steps of the source, as they were before the edits.")
    return ConvertReport(
        **parts,
        path=output,
        format=", ".join(dict.fromkeys(origin.format for origin in plan.source.origins)),
        bytes=size,
        files=files,
        obs_keys=chosen_obs_keys(plan.source.fields, recipe.obs_keys),
        stats=["default"],
        dry_run=not built,
        seconds=time.perf_counter() - started,
        load=domain_of(plan.source).load_example(plan.source, recipe, output, "rtg" in fields),
        total_tasks=len(plan.tasks),
        resumed_tasks=built.resumed_tasks if built else 0,
    )


def of_store(store: reader.Store, output: str, started: float) -> ConvertReport:
    formats = ", ".join(dict.fromkeys(origin.format for origin in store.origins))
    parts: dict[str, Any] = asdict(describe_store(store)) | {"path": output, "format": formats}
    load = domain_of(store).load_example(store, store.manifest.recipe, output, "rtg" in store.fields)
    seconds = time.perf_counter() - started
    return ConvertReport(
        **parts, dry_run=False, seconds=seconds, load=load, up_to_date=True, outcome="up_to_date"
    )


def warned(report: _Report) -> _Report:
    kinds: dict[str, list[str]] = {}
    for finding in report.findings:
        kinds.setdefault(finding.kind, []).append(finding.message)
    for skipped in report.skipped:
        place = " ".join(filter(None, [skipped.file, skipped.episode]))
        kinds.setdefault("skipped", []).append(f"Skipped {place}: {skipped.reason}")
    for first, *rest in kinds.values():
        more = f" The report has {counted(len(rest), 'more place')}." if rest else ""
        warnings.warn(printable(first + more), EpistoreWarning, stacklevel=4)
    return report
