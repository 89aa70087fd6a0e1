"""Leaving out the episodes that `inspect` finds fault with."""

from dataclasses import dataclass

import numpy as np

from epistore.jobs.inspect.checks.ranges import read_ranges
from epistore.jobs.inspect.checks.run import run_checks
from epistore.jobs.inspect.outline import describe
from epistore.jobs.transforms.base import Renamed
from epistore.jobs.transforms.episodes.filters import leave_out
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.findings import EPISODE_KINDS, KINDS, Finding, listing_all
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.schemas.wording import listing

_IN_FRAMES = {"black_camera", "frozen_camera"}
_IN_THE_TABLE = {"too_short", "over_long", "stale"}


@dataclass(frozen=True)
class DropFindings:
    """`--drop-findings`. Unlike a report, it looks at every frame and lists every place.

    `kinds` are those to act on here, since an episode's length is judged only after its steps are edited.
    """

    kinds: tuple[str, ...]
    recipe: Recipe

    def __call__(self, source: Source) -> Source:
        kinds = self.kinds
        for kind in kinds:
            if kind not in KINDS:
                raise unknown_name("kind of finding", kind, EPISODE_KINDS)
            if kind not in EPISODE_KINDS:
                cause = f"--drop-findings has '{kind}', which is not about single episodes."
                raise UsageError(cause, f"Choose among {listing(EPISODE_KINDS, 20)}.")
        with listing_all():
            findings = self._findings(source)
        source.close()
        numbers = [found.episode for found in findings if found.kind in kinds and found.episode is not None]
        flag = f"--drop-findings {','.join(kinds)}"
        return leave_out(source, flag, np.isin(source.episodes.numbers, numbers))

    def _findings(self, source: Source) -> list[Finding]:
        """Runs only the passes that can find the kinds."""
        kinds = set(self.kinds)
        outline = describe(source, dict(source.fields), self.recipe)
        findings = [found for found in outline["findings"] if found.kind in _IN_THE_TABLE]
        if "non_finite" in kinds:
            findings += read_ranges(source, outline["fields"], Progress()).findings(source.episodes)
        if kinds - _IN_THE_TABLE - {"non_finite"}:
            if not kinds & {*_IN_FRAMES, "duplicate", "swapped_colours"}:
                source = Renamed(source, {n: f for n, f in source.fields.items() if f.kind != "image"})
            findings += run_checks(source, bool(kinds & _IN_FRAMES), 1, Progress()).findings
        return findings
