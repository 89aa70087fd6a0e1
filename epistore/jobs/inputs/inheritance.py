"""Merging, filtering or looking at a store must not change its returns, windows or observations unasked."""

from collections.abc import Sequence
from typing import Any

from epistore.jobs.inputs.discover import Input
from epistore.prep.observations import find_field, is_glob
from epistore.schemas.errors import StoreError
from epistore.schemas.manifest import Manifest
from epistore.schemas.recipe import INHERITED, Recipe
from epistore.store.manifest import raw_manifest, read_manifest


def inherited_options(inputs: Sequence[Input], recipe: Recipe) -> dict[str, Any]:
    """The settings on which the stores among `inputs` agree, but for observations that `recipe` drops."""
    manifests = _manifests(inputs, recipe.skip_bad)
    options = {}
    for name in INHERITED:
        values = {getattr(manifest.recipe, name) for manifest in manifests}
        if len(values) == 1:
            options[name] = values.pop()
    if keys := options.get("obs_keys"):
        if any(map(is_glob, keys)):  # it must not match more in another source than it did
            keys = manifests[0].obs_keys
        fields = {key: find_field(manifests[0].fields, key) for key in keys}
        options["obs_keys"] = [key for key, f in fields.items() if recipe.keeps(f.name, f.source_name)]
    return options


def _manifests(inputs: Sequence[Input], skip_bad: bool) -> list[Manifest]:
    manifests = []
    for entry in inputs:
        try:
            if raw_manifest(entry.path):
                manifests.append(read_manifest(entry.path))
        except StoreError:
            if not skip_bad:  # with it, the scan names the store as skipped
                raise
    return manifests
