"""Returns: to go, of whole episodes, and the episodes with the best."""

from collections.abc import Callable
from fractions import Fraction
from itertools import accumulate, pairwise

import numpy as np

from epistore.schemas.fields import Array, Ints

_BLOCK_ROWS = 1 << 20


def return_to_go(rewards: Array, ends: Ints, gamma: float, after: float = 0.0) -> Array:
    """R[t] = r[t] + gamma * R[t + 1] in float64, starting anew at each of `ends`.

    `rewards` may be a block cut from a longer run: `after` is then R of the row that follows the
    block, which counts unless an episode ends there.
    """
    result = rewards.astype(np.float64)
    if gamma == 0 or not len(result):
        return result
    with np.errstate(invalid="ignore", over="ignore"):
        if not len(ends) or ends[-1] != len(result):
            result[-1] += gamma * after
        for start, stop in pairwise([0, *ends.tolist(), len(result)]):
            if stop - start < 2:
                continue
            backwards = result[start:stop][::-1]
            if gamma == 1:
                backwards[:] = np.cumsum(backwards)
            else:
                backwards[:] = list(accumulate(backwards.tolist(), lambda later, r: r + gamma * later))
    return result


def episode_returns(rewards: Callable[[int, int], Array], ends: Ints) -> Array:
    """The undiscounted sum of each episode's rewards, which `rewards(start, stop)` reads."""
    totals, steps = np.zeros(len(ends)), int(ends[-1])
    for start in range(0, steps, _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, steps)
        owners = ends.searchsorted(np.arange(start, stop), "right")
        totals[owners[0] : owners[-1] + 1] += np.bincount(owners - owners[0], rewards(start, stop))
    return totals


def top_episodes(returns: Array, lengths: Ints, share: float) -> Ints:
    """The best episode, and the next best while they fit in a share of all steps. Of equals, the earlier."""
    order = np.argsort(-returns, kind="stable")
    order = order[lengths[order] > 0]
    room = int(Fraction(str(share)) * int(lengths.sum()))  # 0.29 * 100 is 28.99... in floats
    return np.sort(order[: max(1, int(lengths[order].cumsum().searchsorted(room, "right")))])
