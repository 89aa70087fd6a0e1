"""The episode table under `meta/`, written and read."""

from collections.abc import Sequence

import numpy as np

from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array
from epistore.schemas.manifest import LabelNumbers, Manifest
from epistore.store.arrays.tree import Tree, TreeWriter
from epistore.store.paths import EPISODE_ENDS, label_path, split_path, under


def write_episodes(tree: TreeWriter, episodes: Episodes, labels: LabelNumbers) -> None:
    for name, numbers in labels.items():
        ids = [numbers.get(text or "", 0) for text in episodes.label(name)]
        tree.write(label_path(name), np.array(ids, np.int64))
    tree.write(EPISODE_ENDS, episodes.ends)
    tree.write("meta/name", _texts(episodes.names))
    tree.write("meta/source", episodes.origins.astype(np.int32))
    tree.write("meta/ending", episodes.endings)
    tasks = sorted({task for task in episodes.tasks if task is not None})
    numbers = {task: number for number, task in enumerate(tasks)}
    tree.write("meta/task", np.array([-1 if t is None else numbers[t] for t in episodes.tasks], np.int32))
    tree.write("meta/task_names", _texts(tasks))
    for name, members in episodes.splits.items():
        tree.write(split_path(name), members)
    for name, present in episodes.finals.items():
        if not present.all():
            tree.write(under("meta/has_final", name), present)


def read_episodes(tree: Tree, manifest: Manifest) -> Episodes:
    tasks = [*tree.load("meta/task_names"), None]
    labels = {}
    for name, numbers in manifest.label_numbers.items():
        texts = {number: text for text, number in numbers.items()}
        labels[name] = [texts.get(number) for number in read_label_ids(tree, manifest, name).tolist()]
    return Episodes(
        np.diff(tree.load(EPISODE_ENDS), prepend=0),
        tree.load("meta/name").tolist(),
        tree.load("meta/ending"),
        [tasks[number] for number in tree.load("meta/task").tolist()],
        tree.load("meta/source"),
        {name: tree.load(split_path(name)) for name in manifest.splits},
        {name: read_has_final(tree, manifest, name) for name in manifest.final_fields},
        labels,
        np.arange(manifest.episodes),
        manifest.episodes,
    )


def read_label_ids(tree: Tree, manifest: Manifest, name: str) -> Array:
    if name in manifest.label_numbers:
        return tree.load(label_path(name))
    return np.zeros(manifest.episodes, np.int64)


def read_has_final(tree: Tree, manifest: Manifest, name: str) -> Array:
    if manifest.final_fields.get(name) == "some":
        return tree.load(under("meta/has_final", name))
    return np.full(manifest.episodes, name in manifest.final_fields)


def _texts(texts: Sequence[str]) -> Array:
    return np.fromiter(texts, object, len(texts))
