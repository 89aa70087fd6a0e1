"""Running the checks that read values."""

from collections.abc import Sequence
from typing import NamedTuple

from epistore.jobs.domains import domain_of
from epistore.jobs.inspect.checks.cameras import check_cameras
from epistore.jobs.inspect.checks.episodes import Duplicates, shared_by_splits, unfinished
from epistore.jobs.inspect.checks.extremes import Outliers, Scale
from epistore.jobs.inspect.checks.motion import IdleStarts, Jumps, frozen_states
from epistore.jobs.inspect.checks.order import Order
from epistore.jobs.inspect.checks.passes import Places, each_block
from epistore.jobs.inspect.checks.spread import Spread
from epistore.jobs.inspect.checks.yardstick import Yardstick, measure
from epistore.jobs.inspect.hints.lengths import odd_lengths
from epistore.jobs.inspect.hints.motion import judge_motion
from epistore.jobs.inspect.hints.tasks import odd_tasks
from epistore.jobs.stats.fitting import fit_stats, has_stats
from epistore.schemas.fields import Array, Field
from epistore.schemas.findings import Finding, by_kind, capped
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source
from epistore.schemas.stats import Stats


class Checked(NamedTuple):
    """What the checks found.

    `measures` has one float for each episode, and NaN where it does not apply:

    - `idle_share`: the share of its steps in which nothing moves.
    - `smoothness`: from 0 for a motion that turns back at every step, to 1 for one at a steady speed.
    - `lag`: the steps by which the state follows the action; 1 if an action shows in the next state.
    """

    findings: list[Finding]
    notes: list[str]
    spreads: list[Spread]
    duplicates: int
    measures: dict[str, Array]


def run_checks(source: Source, all_frames: bool, threads: int, progress: Progress) -> Checked:
    """Statistics come first, and each of two more passes needs what the one before it found."""
    episodes, domain = source.episodes, domain_of(source)
    vectors = [field for field in source.fields.values() if has_stats(field) and field.width]
    states = observed_vectors(source)
    fields = {f.name: f for f in states} | {f.name: f for f in vectors if f.role in ("action", "reward")}
    groups = [[fields[name] for name in names] for names in source.read_groups(list(fields))]
    stats = fit_stats(source.read, groups, episodes, None, threads, progress)
    spreads = {name: Spread(field, stats[name], len(episodes)) for name, field in fields.items()}
    observed = [measure(source, field, stats[field.name]) for field in states if episodes.steps]
    action = None
    if "action" in fields and domain.judges_actions and episodes.steps:
        action = measure(source, fields["action"], stats["action"])
    judged = [*observed, action] if action else observed

    order = Order(source)
    scales = [Scale(usual, episodes) for usual in judged]
    duplicates = Duplicates(source, list(domain.identifying_fields or spreads))
    checks: list[Spread | Order | Scale | Duplicates] = [*spreads.values(), order, *scales]
    if duplicates.names:
        checks.append(duplicates)
    for block in each_block(source, sorted({*spreads, *order.names, *duplicates.names}), progress):
        for check in checks:
            check.see(block)

    off_scale = sorted({episode for scale in scales for episode in scale.odd_episodes()})
    by_motion, outliers = _check_steps(source, observed, action, stats, off_scale, progress)
    findings = shared_by_splits(episodes)
    if duplicates.names:
        findings += duplicates.findings()
    by_camera, notes = check_cameras(source, observed, all_frames, progress)
    findings += by_camera + order.findings() + by_motion
    findings += frozen_states([spreads[field.name] for field in states], spreads.get("action"), episodes)
    by_scale = Places("scale", episodes)
    for scale in scales:
        scale.report(by_scale)
    findings += by_scale.findings() + capped(outliers, len(outliers))
    by_spread = by_kind(found for usual in judged for found in spreads[usual.field.name].findings(episodes))
    for kind in ("nearly_constant", "constant"):
        if kind in by_spread:
            findings += capped(by_spread[kind], len(by_spread[kind]))
    motion = judge_motion(source, judged, off_scale, findings, progress)
    findings += motion.findings
    if domain.has_demos:
        findings += odd_lengths(source) + odd_tasks(episodes)
    findings += unfinished(episodes)
    return Checked(findings, notes + motion.notes, list(spreads.values()), duplicates.count, motion.measures)


def observed_vectors(source: Source) -> list[Field]:
    """The vectors by which motion is judged: the observations, or else a simulator's states."""
    vectors = [field for field in source.fields.values() if has_stats(field) and field.width]
    return [f for f in vectors if f.role == "observation"] or [f for f in vectors if f.name == "states"]


def _check_steps(
    source: Source,
    observed: Sequence[Yardstick],
    action: Yardstick | None,
    stats: Stats,
    off_scale: Sequence[int],
    progress: Progress,
) -> tuple[list[Finding], list[Finding]]:
    """The findings on motion, and the outliers. No yardstick fits the episodes that are off scale."""
    episodes = source.episodes
    judged = [*observed, action] if action else observed
    jumps = Jumps(observed, episodes)
    motion: list[Jumps | IdleStarts] = [jumps] if jumps.names else []
    if action is not None and not action.is_constant.all():
        motion.append(IdleStarts(action, observed, episodes))
    outliers = [Outliers(usual, stats[usual.field.name], episodes) for usual in judged]
    checks: list[Jumps | IdleStarts | Outliers] = [*motion, *outliers]
    for whole in each_block(source, [usual.field.name for usual in judged], progress):
        block = whole.without(off_scale) if off_scale else whole
        if len(block.steps):
            for check in checks:
                check.see(block)
    by_motion = [finding for check in motion for finding in check.findings()]
    return by_motion, [finding for check in outliers for finding in check.findings()]
