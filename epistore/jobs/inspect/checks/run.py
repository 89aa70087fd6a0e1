"""Running the checks that read values."""

from typing import Any, NamedTuple

from epistore.jobs.domains import domain_of
from epistore.jobs.inspect.checks.cameras import check_cameras
from epistore.jobs.inspect.checks.episodes import Duplicates, shared_by_splits, unfinished
from epistore.jobs.inspect.checks.motion import IdleStarts, Jumps, frozen_states
from epistore.jobs.inspect.checks.order import Order
from epistore.jobs.inspect.checks.passes import each_block
from epistore.jobs.inspect.checks.spread import Spread
from epistore.jobs.stats.fitting import fit_stats, has_stats
from epistore.schemas.findings import Finding, capped
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source


class Checked(NamedTuple):
    findings: list[Finding]
    notes: list[str]
    spreads: list[Spread]
    duplicates: int


def run_checks(source: Source, all_frames: bool, threads: int, progress: Progress) -> Checked:
    """Statistics come first, and each of two more passes needs what the one before it found."""
    episodes, vectors = source.episodes, [f for f in source.fields.values() if has_stats(f) and f.width]
    seen = [f for f in vectors if f.role == "observation"] or [f for f in vectors if f.name == "states"]
    fields = [*seen, *(field for field in vectors if field.role in ("action", "reward"))]
    groups = [
        [source.fields[name] for name in names] for names in source.read_groups([f.name for f in fields])
    ]
    stats = fit_stats(source.read, groups, episodes, None, threads, progress)
    spreads = {field.name: Spread(field, stats[field.name], len(episodes)) for field in fields}
    observed = [spreads[field.name] for field in seen]

    order = Order(source)
    twice = Duplicates(source, list(domain_of(source).identifying_fields or spreads))
    checks: list[Any] = [*spreads.values(), order, *[twice] * bool(twice.names)]
    for block in each_block(source, sorted({*spreads, *order.names, *twice.names}), progress, "Checking"):
        for check in checks:
            check.see(block)

    judged = [
        *observed,
        *([spreads["action"]] if "action" in spreads and domain_of(source).judges_actions else []),
    ]
    checks = [jumps] if (jumps := Jumps(observed, episodes)).names else []
    if len(judged) > len(observed) and not spreads["action"].is_constant.all():
        checks.append(IdleStarts(spreads["action"], observed, episodes))
    for block in each_block(source, [spread.field.name for spread in judged if checks], progress, "Checking"):
        for check in checks:
            check.see(block)

    findings = shared_by_splits(episodes) + (twice.findings() if twice.names else [])
    by_camera, notes = check_cameras(source, observed, all_frames, progress)
    findings += by_camera + order.findings() + [found for check in checks for found in check.findings()]
    findings += frozen_states(observed, spreads.get("action"), episodes)
    by_dimension = [found for spread in judged for found in spread.findings(episodes)]
    for kind in ("scale", "outlier", "nearly_constant", "constant"):
        findings += capped(own := [found for found in by_dimension if found.kind == kind], len(own))
    return Checked(findings + unfinished(episodes), notes, list(spreads.values()), twice.count)
