"""The lines of Python that end a conversion's summary, and take its store to a batch."""

from collections.abc import Mapping

from epistore.schemas.source import Source

_TRAINING = "train"


def loading_lines(
    dataset: str, source: Source, store: str, keywords: Mapping[str, object], collates: bool = False
) -> str:
    """They make `data` and `loader`, over the training split if there is one.

    Args:
        dataset: The name of a class in `epistore.datasets`.
        source: What the store holds.
        store: Its path.
        keywords: What else the dataset needs to give items of this store.
        collates: Whether the dataset has a `collate_fn` of its own.
    """
    if _has_training_split(source):
        keywords = {"split": _TRAINING, **keywords}
    arguments = [repr(store), *(f"{name}={value!r}" for name, value in keywords.items())]
    collate = ", collate_fn=data.collate_fn" if collates else ""
    return (
        "from torch.utils.data import DataLoader\n"
        f"from epistore.datasets import {dataset}\n"
        f"data = {dataset}({', '.join(arguments)})\n"
        f"loader = DataLoader(data, batch_size=8, shuffle=True{collate})"
    )


def longest_loaded(source: Source) -> int:
    """The steps of the longest episode that those lines load."""
    lengths = source.episodes.lengths
    if _has_training_split(source):
        lengths = lengths[source.episodes.splits[_TRAINING]]
    return int(lengths.max())


def _has_training_split(source: Source) -> bool:
    return len(source.episodes.splits.get(_TRAINING, ())) > 0
