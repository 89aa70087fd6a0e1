"""Running the checks that read values."""

from typing import NamedTuple

from epistore.jobs.domains import domain_of
from epistore.jobs.inspect.checks.cameras import check_cameras
from epistore.jobs.inspect.checks.episodes import Duplicates, shared_by_splits, unfinished
from epistore.jobs.inspect.checks.motion import check_motion, frozen_states
from epistore.jobs.inspect.checks.order import Order
from epistore.jobs.inspect.checks.passes import each_block
from epistore.jobs.inspect.checks.spread import Spread
from epistore.jobs.stats.fitting import fit_stats, has_stats
from epistore.schemas.findings import Finding, by_kind, capped
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source


class Checked(NamedTuple):
    findings: list[Finding]
    notes: list[str]
    spreads: list[Spread]
    duplicates: int


def run_checks(source: Source, all_frames: bool, threads: int, progress: Progress) -> Checked:
    """Statistics come first, and each of two more passes needs what the one before it found."""
    episodes, domain = source.episodes, domain_of(source)
    vectors = [field for field in source.fields.values() if has_stats(field) and field.width]
    states = [f for f in vectors if f.role == "observation"] or [f for f in vectors if f.name == "states"]
    fields = {f.name: f for f in states} | {f.name: f for f in vectors if f.role in ("action", "reward")}
    groups = [[fields[name] for name in names] for names in source.read_groups(list(fields))]
    stats = fit_stats(source.read, groups, episodes, None, threads, progress)
    spreads = {name: Spread(field, stats[name], len(episodes)) for name, field in fields.items()}
    observed = [spreads[field.name] for field in states]

    order = Order(source)
    duplicates = Duplicates(source, list(domain.identifying_fields or spreads))
    for block in each_block(source, sorted({*spreads, *order.names, *duplicates.names}), progress):
        for spread in spreads.values():
            spread.see(block)
        order.see(block)
        if duplicates.names:
            duplicates.see(block)

    action = spreads.get("action") if domain.judges_actions else None
    judged = [*observed, action] if action else observed
    by_motion = check_motion(source, observed, action, progress)
    findings = shared_by_splits(episodes)
    if duplicates.names:
        findings += duplicates.findings()
    by_camera, notes = check_cameras(source, observed, all_frames, progress)
    findings += by_camera + order.findings() + by_motion
    findings += frozen_states(observed, spreads.get("action"), episodes)
    by_spread = by_kind(finding for spread in judged for finding in spread.findings(episodes))
    for kind in ("scale", "outlier", "nearly_constant", "constant"):
        if kind in by_spread:
            findings += capped(by_spread[kind], len(by_spread[kind]))
    return Checked(findings + unfinished(episodes), notes, list(spreads.values()), duplicates.count)
