"""How long each episode is idle at either end, by the rule of the finding `idle_start`."""

from collections.abc import Sequence

from epistore.jobs.inspect.checks.extremes import Scale
from epistore.jobs.inspect.checks.motion import IdleStarts
from epistore.jobs.inspect.checks.passes import each_block
from epistore.jobs.inspect.checks.run import observed_vectors
from epistore.jobs.inspect.checks.yardstick import Yardstick, measure
from epistore.jobs.stats.fitting import fit_stats
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Ints
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source


def idle_ends(source: Source) -> tuple[Ints, Ints]:
    """For each episode, its idle steps at the start and at the end. One that is off scale has none."""
    fields = [source.fields["action"], *observed_vectors(source)]
    stats = fit_stats(source.read, [fields], source.episodes, None, 1, Progress())
    judged = [measure(source, field, stats[field.name]) for field in fields]
    scales = [Scale(usual, source.episodes) for usual in judged]
    for block in each_block(source, [field.name for field in fields], Progress()):
        for scale in scales:
            scale.see(block)
    heads, tails = _idle_starts(source, judged), _idle_starts(_Backwards(source), judged)[::-1]
    off_scale = [episode for scale in scales for episode in scale.odd_episodes()]
    heads[off_scale] = tails[off_scale] = 0
    return heads, tails


def _idle_starts(source: Source, judged: Sequence[Yardstick]) -> Ints:
    check = IdleStarts(judged[0], judged[1:], source.episodes)
    for block in each_block(source, [usual.field.name for usual in judged], Progress()):
        check.see(block)
    return check.idle


class _Backwards(Source):
    """All rows from the last to the first."""

    def __init__(self, inner: Source) -> None:
        self._inner, self.fields = inner, inner.fields
        self.episodes = Episodes.of(inner.episodes.lengths[::-1])

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        found = self._inner.read(names, self.episodes.steps - stop, self.episodes.steps - start)
        return {name: values[::-1] for name, values in found.items()}
