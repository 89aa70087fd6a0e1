"""How many planted faults of motion `inspect` finds, and how many untouched episodes get a hint on motion.

Real recordings have faults of their own, so the second share is an upper bound on false alarms.
"""

from collections import Counter

import numpy as np

from benchmarks.arms import demonstrations
from benchmarks.faults import Planter, Setup
from benchmarks.frames import REAL_DATA
from benchmarks.measure import NotMeasured, Result
from epistore.jobs.inputs.opening import find_sources, open_sources
from epistore.jobs.inspect.checks.run import observed_vectors, run_checks
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Field
from epistore.schemas.findings import listing_all
from epistore.schemas.progress import Progress
from epistore.schemas.source import Account, Origin, Source

KINDS = [
    "lag",
    "jitter",
    "spike",
    "field_jump",
    "stuck_joint",
    "unused_gripper",
    "late_start",
    "pause",
    "idle_end",
]
WARNINGS = {"spike": "outlier", "field_jump": "jump", "late_start": "idle_start"}  # these count as found
FAULTY_SHARE = 0.2
PLANTS = 10  # of each kind, in each dataset

XYZ, SIX = [0, 1, 2], [0, 1, 2, 3, 4, 5]
REAL = {
    "tuning": {
        "dp-zarr/pusht": Setup(10, "obs/state", [0, 1]),
        "robomimic/isaaclab-stack-mimic": Setup(
            20, "obs/eef_pos", XYZ, SIX, {"action": [6], "obs/gripper_pos": [0, 1]}
        ),
    },
    "held out": {
        "robomimic/bctraj-mask": Setup(20, "obs/eef_pos", XYZ, XYZ),
        "robomimic/franka-reaching": Setup(20, "obs/robot0_eef_pos", [0, 1], [0, 1]),
        "lerobot/v20-gr00t-picknplace": Setup(20, "obs/state", list(range(22, 29))),
    },
}
GENERATED = {  # episodes, rate and options
    "tuning": [(30, 30, {}), (20, 20, {"deltas": True}), (6, 10, {"noise": 0.002})],
    "held out": [
        (50, 50, {"delay": 0.1, "seed": 1}),
        (5, 30, {"seed": 2}),
        (12, 15, {"noise": 0.003, "seed": 3}),
        (40, 10, {"deltas": True, "seed": 4}),
        (8, 20, {"deltas": True, "noise": 0.002, "delay": 0.15, "seed": 5}),
    ],
}


class InMemory(Source):
    """Spares each trial the writing of a file."""

    def __init__(self, episodes, rate):
        self.rows = {name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]}
        self.fields = {n: Field.of(n, rows.dtype.name, rows.shape[1:]) for n, rows in self.rows.items()}
        self.episodes = Episodes.of([len(episode["action"]) for episode in episodes])
        self.origins, self.account = [Origin("memory", "memory", metadata={"fps": rate})], Account()

    def read(self, names, start, stop):
        return {name: self.rows[name][start:stop] for name in names}


def found_in(episodes, rate):
    """Each kind and episode that has a finding."""
    with listing_all():
        findings = run_checks(InMemory(episodes, rate), False, 1, Progress()).findings
    return {(finding.kind, finding.episode) for finding in findings}


def trial(episodes, setup):
    """Counts of faults planted and found, by kind, and of the untouched episodes that have a hint."""
    rng = np.random.default_rng(0)
    planter = Planter(episodes, setup, rng)
    kinds = [kind for kind in KINDS if setup.gripper or kind != "unused_gripper"]
    waiting, found = rng.permutation(kinds * PLANTS).tolist(), Counter()
    planted = Counter(waiting)
    while waiting:
        chosen = rng.permutation(len(episodes))[: max(1, int(FAULTY_SHARE * len(episodes)))].tolist()
        faults = {number: waiting.pop() for number in chosen[: len(waiting)]}
        spoiled = list(episodes)
        for number, kind in faults.items():
            spoiled[number] = {name: values.copy() for name, values in episodes[number].items()}
            getattr(planter, kind)(spoiled[number])
        places = found_in(spoiled, setup.rate)
        for number, kind in faults.items():
            found[kind] += (kind, number) in places or (WARNINGS.get(kind), number) in places
    flagged = {number for kind, number in found_in(episodes, setup.rate) if kind in KINDS}
    return planted, found, len(flagged)


def real_episodes(name):
    if not (REAL_DATA / name).exists():
        raise NotMeasured(f"set EPISTORE_REAL_DATA to a folder that holds {name}.")
    with open_sources(find_sources(REAL_DATA / name, None, {}), 1, Progress()) as opened:
        source = opened.source
        rows = source.read(
            [*(field.name for field in observed_vectors(source)), "action"], 0, source.episodes.steps
        )
    rows = {name: own.astype(np.float32).reshape(len(own), -1) for name, own in rows.items()}
    bounds = zip(source.episodes.starts, source.episodes.ends, strict=True)
    return [{name: own[start:stop] for name, own in rows.items()} for start, stop in bounds]


def datasets(group):
    for count, rate, options in GENERATED[group]:
        if options.get("deltas"):
            name, setup = "deltas", Setup(rate, "obs/pos", XYZ, SIX, {"action": [6], "obs/gripper": [0]})
        else:
            name, setup = "positions", Setup(rate, "obs/state", SIX, [], {"action": [6], "obs/state": [6]})
        yield f"generated {name} at {rate} Hz", demonstrations(count, rate, **options), setup
    for name, setup in REAL[group].items():
        yield name, real_episodes(name), setup


def run(folder):
    for group in REAL:
        planted, found, flagged, count = Counter(), Counter(), 0, 0
        for name, episodes, setup in datasets(group):
            own_planted, own_found, own_flagged = trial(episodes, setup)
            missed = ", ".join(f"{n} {kind}" for kind, n in (own_planted - own_found).items()) or "none"
            yield (
                f"{name}: found {own_found.total()} of {own_planted.total()} (missed {missed}); "
                f"flagged {own_flagged} of {len(episodes)} untouched"
            )
            planted, found = planted + own_planted, found + own_found
            flagged, count = flagged + own_flagged, count + len(episodes)
        figures = ", ".join(f"{kind} {found[kind]}/{planted[kind]}" for kind in KINDS)
        yield Result(f"Faults found, {group}", figures, found.total() / planted.total(), 0.9)
        yield Result(
            f"Untouched episodes flagged, {group}", f"{flagged} of {count}", flagged / count, 0.05, True
        )
