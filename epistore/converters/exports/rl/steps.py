"""A source as the formats of offline RL see it: observations, actions, rewards, two flags and the rest."""

from typing import Any

import numpy as np

from epistore.converters.assembly.ends.terminals import have_final, terminal_rows
from epistore.converters.containers.arrays.hdf5_writing import dtype_of, put_rows
from epistore.converters.exports import ExportContext, recorded_fields, safe_path
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Field, next_name
from epistore.schemas.source import Source
from epistore.schemas.wording import counted


class Steps:
    """What both writers ask of a source.

    Attributes:
        observed: The fields that become the observation.
        reward: The field, if there is one of one number a step.
        infos: By their path in the export, the fields that have no place of their own.
        terminals: The sorted rows of the steps that terminate.
        terminated: For each episode, whether its last step does.
        has_final: For each episode, whether the observation after its last step is known.
    """

    def __init__(self, source: Source, observed: list[Field], job: ExportContext) -> None:
        fields, episodes = source.fields, source.episodes
        if "action" not in fields:
            raise UsageError("it has no actions.", "Name them with --action-keys.", file=source.label)
        if not observed:
            raise UsageError("it has no observations.", "Name them with --obs-keys.", file=source.label)
        self._source, self._job = source, job
        self.observed, self.action, self.reward = observed, fields["action"], fields.get("reward")
        if self.reward is None:
            job.notes.append("The source has no rewards, so they are written as zeros.")
        elif self.reward.kind != "array" or self.reward.width != 1:
            cause = f"the format has one reward a step, but these have shape {self.reward.shape}."
            raise UsageError(cause, "Leave them out with --drop reward.", file=source.label)
        placed = {"action", "reward", "done", "truncated"}
        placed |= {name for field in observed for name in (field.name, next_name(field.name))}
        others = [field for field in recorded_fields(source) if field.name not in placed]
        self.infos = job.rename(others, _info_path)
        self.terminals = terminal_rows(source)
        self.terminated = np.isin(episodes.ends - 1, self.terminals) & (episodes.lengths > 0)
        self.has_final = have_final(source, observed)
        job.left_out += list(source.episode_fields)
        if episodes.splits:
            job.left_out.append("splits")

    def report_names(self, terminal: str, timeout: str) -> None:
        """Tells the format's names for the action, the reward and the flags."""
        names = {"action": "actions", "reward": "rewards", "done": terminal, "truncated": timeout}
        self._job.renamed |= {old: new for old, new in names.items() if old in self._source.fields}
        count = int((~self.terminated).sum())
        if count and "truncated" not in self._source.fields:
            self._job.notes.append(
                f"{timeout} marks the end of {counted(count, 'episode')} with no terminal."
            )

    def flags(self, start: int, stop: int) -> tuple[Array, Array]:
        """For the rows of one episode, which terminate and which time out. No step does both."""
        terminal, timeout = np.zeros((2, stop - start), bool)
        first, end = self.terminals.searchsorted([start, stop])
        terminal[self.terminals[first:end] - start] = True
        timeout[-1:] = ~terminal[-1:]
        return terminal, timeout

    def final(self, field: Field, episode: int) -> Array:
        """The row after an episode's last step, as [1, ...], or no rows if it is not known."""
        source, following = self._source, next_name(field.name)
        if following in source.fields:
            end = int(source.episodes.ends[episode])
            return source.read([following], end - 1, end)[following]
        if field.name in source.episodes.finals and source.episodes.finals[field.name][episode]:
            return source.read_final(field.name, np.array([episode]))
        return field.empty(0)

    def write_rewards(self, group: Any, start: int, stop: int) -> None:
        if self.reward is None:
            group["rewards"] = np.zeros(stop - start, np.float32)
        else:
            self.write(group, "rewards", self.reward.replace(shape=()), start, stop)

    def write(
        self, group: Any, path: str, field: Field, start: int, stop: int, tail: Array | None = None
    ) -> None:
        """Rows `start:stop` of a field, in the shape that `field` gives them, and then those of `tail`."""
        tail = field.empty(0) if tail is None else tail
        dataset = group.create_dataset(path, (stop - start + len(tail), *field.shape), dtype_of(field))
        for first, values in self._job.blocks(self._source, field, start, stop):
            put_rows(dataset, first, values.reshape(len(values), *field.shape))
        put_rows(dataset, stop - start, tail)


def _info_path(field: Field) -> str:
    return f"infos/{safe_path(field.name.removeprefix('infos/'))}"
