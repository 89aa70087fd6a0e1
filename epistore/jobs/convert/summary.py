"""The report of a conversion: done, planned, or found done already."""

import time
import warnings
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from epistore.converters import registry
from epistore.jobs.convert.builder import Built
from epistore.jobs.convert.commit import stored_fields
from epistore.jobs.convert.estimate import disk_warning, estimate, store_sizes
from epistore.jobs.convert.plan import Plan
from epistore.jobs.describe import chat
from epistore.jobs.describe.outline import describe, describe_store
from epistore.jobs.transforms import pipeline
from epistore.schemas.chat import is_chat
from epistore.schemas.errors import EpistoreWarning
from epistore.schemas.findings import Finding
from epistore.schemas.reports import ConvertReport
from epistore.schemas.source import Source
from epistore.schemas.wording import byte_size, counted, printable
from epistore.store import reader
from epistore.store.remote.location import Location


def of_plan(
    plan: Plan, output: str, target: Location, started: float, built: Built | None = None
) -> ConvertReport:
    """Without `built`, a dry run's."""
    fields, recipe = stored_fields(plan), plan.recipe
    parts = describe(plan.source, fields, recipe)
    size, files, by_field = store_sizes(reader.open(target)) if built else estimate(plan)
    for name, field in parts["fields"].items():
        derived = "differences" if name in plan.nexts.values() else "raw"
        field.encoding = plan.data[name].encoding if name in plan.data else derived
        field.stored_bytes, field.final = by_field.get(name, 0), name in plan.finals
        if field.encoding == "jpeg":
            words = f" It takes {'about ' * (not built)}{byte_size(field.stored_bytes)}."
            parts["notes"] = [n + words * n.startswith(f"{name} is stored as JPEG") for n in parts["notes"]]
    if built:
        parts["findings"] = built.findings + parts["findings"]
    elif isinstance(target, Path) and (
        warning := disk_warning(plan, next(filter(Path.exists, target.parents)))
    ):
        parts["findings"].insert(0, Finding("disk", "warning", warning))
    return ConvertReport(
        **parts,
        path=output,
        format=", ".join(dict.fromkeys(origin.format for origin in plan.source.origins)),
        bytes=size,
        files=files,
        obs_keys=pipeline.obs_keys(plan.source, recipe),
        stats=["default"],
        dry_run=not built,
        seconds=time.perf_counter() - started,
        load=_load_line(plan.source, "rtg" in fields, output),
        total_tasks=len(plan.tasks),
        resumed_tasks=built.resumed_tasks if built else 0,
    )


def of_store(store: reader.Store, output: str, started: float) -> ConvertReport:
    formats = ", ".join(dict.fromkeys(origin.format for origin in store.origins))
    parts: dict[str, Any] = asdict(describe_store(store)) | {"path": output, "format": formats}
    load, seconds = _load_line(store, "rtg" in store.fields, output), time.perf_counter() - started
    return ConvertReport(**parts, dry_run=False, seconds=seconds, load=load, up_to_date=True)


def _load_line(source: Source, has_returns: bool, output: str) -> str:
    if "action" not in source.fields and not is_chat(source.fields):
        return f"import epistore\nstore = epistore.open({output!r})"
    split = ", split='train'" if len(source.episodes.splits.get("train", ())) else ""
    if is_chat(source.fields):
        return (
            "from torch.utils.data import DataLoader\nfrom epistore.datasets import ChatDataset\n"
            f"data = ChatDataset({output!r}{split}{', pairs=False' * chat.is_mixed(source)})\n"
            "loader = DataLoader(data, 8, shuffle=True, collate_fn=data.collate_fn)"
        )
    format = registry.formats().get(source.origins[0].format)
    name = format.dataset if format else "WindowDataset"
    if name == "ReturnDataset" and not has_returns:
        name = "WindowDataset"
    return f"from epistore.datasets import {name}\ndata = {name}({output!r}{split})"


def warned(report: ConvertReport) -> ConvertReport:
    kinds: dict[str, list[str]] = {}
    for finding in report.findings:
        kinds.setdefault(finding.kind, []).append(finding.message)
    for skipped in report.skipped:
        place = " ".join(filter(None, [skipped.file, skipped.episode]))
        kinds.setdefault("skipped", []).append(f"Skipped {place}: {skipped.reason}")
    for first, *rest in kinds.values():
        more = f" The report has {counted(len(rest), 'more place')}." if rest else ""
        warnings.warn(printable(first + more), EpistoreWarning, stacklevel=3)
    return report
