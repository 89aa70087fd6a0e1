"""Diffusion Policy's two functions for cutting windows out of arrays that a program holds itself."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from epistore.prep.sampling.windows import WindowIndex
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Ints
from epistore.schemas.windows import WindowSpec, whole_number


def create_sample_indices(
    episode_ends: ArrayLike, sequence_length: int, pad_before: int = 0, pad_after: int = 0
) -> Ints:
    """Lists the windows of episodes that lie end to end, by episode and then by start.

    Args:
        episode_ends: The exclusive end row of each episode.
        sequence_length: Slots in a window.
        pad_before: Slots that may lie before an episode. It is clamped to 0 ... `sequence_length` - 1.
        pad_after: Slots that may lie after an episode, likewise.

    Returns:
        int64 [windows, 4]: the first real row, one past the last, the first real slot, and one past the last.

    Example:
        >>> create_sample_indices([4], 4, 1, 1).tolist()
        [[0, 3, 1, 4], [0, 4, 0, 4], [1, 4, 0, 3]]
    """
    length = whole_number("sequence_length", sequence_length)
    before = whole_number("pad_before", pad_before, None)
    after = whole_number("pad_after", pad_after, None)
    index = WindowIndex(_checked_ends(episode_ends), WindowSpec.padded(length, before, after))
    return index.table(0, len(index))


def sample_sequence(
    data: Any,
    sequence_length: int,
    buffer_start_idx: int,
    buffer_end_idx: int,
    sample_start_idx: int,
    sample_end_idx: int,
) -> Any:
    """Cuts one window. Slots before and after its real rows repeat the first and the last of them.

    Args:
        data: An array or tensor with a row for each step, or a dict of them, which may be nested.
        sequence_length: Slots in a window.
        buffer_start_idx: The first real row. This and the next three are a row of `create_sample_indices`.
        buffer_end_idx: One past the last real row.
        sample_start_idx: The first real slot.
        sample_end_idx: One past the last real slot.

    Returns:
        The same structure as `data`, with new arrays of `sequence_length` rows.

    Example:
        >>> sample_sequence({"action": np.arange(4)}, 4, 0, 3, 1, 4)["action"].tolist()
        [0, 0, 1, 2]
    """
    length = whole_number("sequence_length", sequence_length)
    row = (buffer_start_idx, buffer_end_idx, sample_start_idx, sample_end_idx)
    start, stop, first_slot, end_slot = (whole_number("each part of an index row", part, 0) for part in row)
    if not (0 < stop - start == end_slot - first_slot and end_slot <= length):
        cause = f"{(start, stop, first_slot, end_slot)} is no window of {length} slots."
        raise UsageError(cause, "Pass a row of create_sample_indices for the same sequence_length.")
    offsets = np.clip(np.arange(length) - first_slot, 0, stop - start - 1)
    return _cut(data, "data", slice(start, stop), offsets)


def _cut(data: Any, name: str, rows: slice, offsets: Ints) -> Any:
    if isinstance(data, Mapping):
        return {key: _cut(own, f"{name}[{key!r}]", rows, offsets) for key, own in data.items()}
    if not getattr(data, "shape", ()):
        raise UsageError(f"{name} is a {type(data).__name__}.", "Pass arrays with a row for each step.")
    if data.shape[0] < rows.stop:
        cause = f"{name} has {data.shape[0]} rows, but the window ends at row {rows.stop}."
        raise UsageError(cause, "Pass the arrays that episode_ends describes.")
    return data[rows][offsets]


def _checked_ends(episode_ends: Any) -> Ints:
    remedy = "Pass the running total of the episodes' lengths, as whole numbers."
    try:
        ends = np.asarray(episode_ends)
    except (TypeError, ValueError) as error:
        raise UsageError(f"episode_ends is no array: {error}", remedy) from None
    if ends.ndim != 1 or (ends.size and ends.dtype.kind not in "iu"):
        raise UsageError(f"episode_ends is {ends.dtype} of shape {ends.shape}.", remedy)
    ends = ends.astype(np.int64)
    if (np.diff(ends, prepend=0) < 0).any():
        raise UsageError("episode_ends falls, or is negative.", remedy)
    return ends
