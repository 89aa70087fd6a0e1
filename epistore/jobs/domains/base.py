"""The questions that commands ask about a kind of data, with the answers for plain trajectories."""

from typing import Any

import numpy as np

from epistore.converters import registry
from epistore.jobs.domains.loading import loading_lines, longest_loaded
from epistore.schemas.fields import Ints
from epistore.schemas.findings import Finding
from epistore.schemas.recipe import Recipe
from epistore.schemas.reports import Nouns, Report
from epistore.schemas.source import Source


class Domain:
    """Episodes of observations and actions, each of which stands alone."""

    nouns = Nouns()
    has_windows = True
    judges_actions = True  # whether constant or idle actions are findings
    has_demos = True  # whether episodes are attempts at tasks, whose lengths and wordings can be compared
    identifying_fields: tuple[str, ...] = ()  # that make two episodes the same; by default all vectors
    advice_without_numbers = "For cameras, add --image-stats."

    def has(self, source: Source) -> bool:
        return True

    def groups(self, source: Source) -> Ints:
        """For each episode, its group. A group's episodes are neighbours, and stay or go together."""
        return np.arange(len(source.episodes))

    def check(self, source: Source) -> list[str]:
        """Refuses a source that its datasets could not read, and gives notes on one that they can."""
        return []

    def check_exportable(self, source: Source, to: str) -> None:
        """Refuses data that this format of `export` cannot hold."""

    def stored_recipe(self, source: Source, recipe: Recipe) -> Recipe:
        """The recipe that a store of this source keeps."""
        return recipe

    def findings(self, source: Source, recipe: Recipe) -> list[Finding]:
        """What is wrong, as far as the table of episodes tells."""
        return []

    def complete(self, report: Report, source: Source, recipe: Recipe, duplicates: int) -> None:
        """Fills in this domain's part of the report of `inspect`."""

    def messages(self, source: Source, episode: int) -> list[dict[str, Any]]:
        """What to show of an episode beside its curves."""
        return []

    def items(self, source: Source) -> dict[str, int]:
        """How many it has of each kind of item, if some items are several episodes."""
        return {}

    def load_example(self, source: Source, recipe: Recipe, store: str, has_returns: bool) -> str:
        """The Python that loads a store of this source."""
        if "action" not in source.fields:
            return f"import epistore\nstore = epistore.open({store!r})\nepisode = store.episode(0)"
        format = registry.formats().get(source.origins[0].format)
        name = format.dataset if format else "WindowDataset"
        if name == "ReturnDataset" and not has_returns:
            name = "WindowDataset"
        if name == "GamepadDataset":  # whose action is no longer a gamepad's, as after --select
            name = "WindowDataset"
        keywords = {}
        longest = longest_loaded(source)
        if name == "WindowDataset" and longest < recipe.window_spec.min_steps:
            keywords["pred_horizon"] = recipe.window_spec.length_for(longest)
        return loading_lines(name, source, store, keywords)
