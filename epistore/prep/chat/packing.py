"""Sharing out whole sequences among rows of one size."""

from bisect import bisect_left, insort

import numpy as np

from epistore.schemas.fields import Ints


def best_fit(lengths: Ints, size: int) -> tuple[Ints, Ints]:
    """Puts each sequence, longest first, in the fullest row that has room for it. None may exceed `size`.

    Returns:
        `members` and `edges`: row r holds the sequences `members[edges[r] : edges[r + 1]]`, in their order.
    """
    longest_first = np.argsort(-lengths, kind="stable")
    rooms: list[int] = []  # the amounts of room that rows have left, each once and sorted
    rows_with: dict[int, list[int]] = {}
    chosen, count = [], 0
    for length in lengths[longest_first].tolist():
        place = bisect_left(rooms, length)
        if place == len(rooms):
            row, room, count = count, size, count + 1
        else:
            room = rooms[place]
            row = rows_with[room].pop()
            if not rows_with[room]:
                del rows_with[room], rooms[place]
        chosen.append(row)
        if (room := room - length) not in rows_with:
            rows_with[room] = []
            insort(rooms, room)
        rows_with[room].append(row)
    rows = np.empty(len(lengths), np.int64)
    rows[longest_first] = chosen
    return np.argsort(rows, kind="stable"), np.append(0, np.bincount(rows).cumsum())
