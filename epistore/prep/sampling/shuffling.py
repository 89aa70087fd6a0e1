"""Shuffles that are computed for each position, and so need no memory."""

import math

import numpy as np

from epistore.schemas.fields import Array, Ints

_ROUNDS = 8


def _mixed(values: Array) -> Array:
    """SplitMix64's finalizer."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ (values >> np.uint64(31)))


def permuted(positions: Ints, size: int, key: list[int]) -> Ints:
    """Where a permutation of range(size) takes some positions.

    A Feistel network permutes the next even power of two, and is applied again to what lands outside.
    """
    half = np.uint64(max(2, ((size - 1).bit_length() + 1) // 2))
    keys = np.random.SeedSequence(key).generate_state(_ROUNDS, np.uint64)
    mask = (np.uint64(1) << half) - np.uint64(1)
    result, outside = positions.astype(np.uint64), np.arange(len(positions))
    while len(outside):
        left, right = result[outside] >> half, result[outside] & mask
        for own in keys:
            left, right = right, left ^ (_mixed(right + own) & mask)
        result[outside] = left << half | right
        outside = outside[result[outside] >= size]
    return result.astype(np.int64)


def permuted_in_laps(turns: Ints, size: int, key: list[int]) -> Ints:
    """Entries of an endless run of permutations of range(size), each of which is another.

    This Feistel network permutes the next square, so that little lands outside and needs it again.
    """
    side, high = np.uint64(max(4, math.isqrt(size - 1) + 1)), np.uint64(32)
    keys = np.random.SeedSequence(key).generate_state(_ROUNDS, np.uint64)
    laps, result = np.divmod(turns.astype(np.uint64), np.uint64(size))
    salts, outside = _mixed(laps), np.arange(len(turns))
    while len(outside):
        (left, right), salt = np.divmod(result[outside], side), salts[outside]
        for own in keys:
            moved = left + ((_mixed(right + (salt ^ own)) >> high) * side >> high)
            left, right = right, np.minimum(moved, moved - side)  # modulo `side`, as the difference wraps
        result[outside] = left * side + right
        outside = outside[result[outside] >= size]
    return result.astype(np.int64)


def locally_permuted(positions: Ints, size: int, key: list[int], block: int, blocks: int) -> Ints:
    """A permutation in which each stretch of `block * blocks` positions draws on that many blocks."""
    result, stretch, whole = positions.copy(), block * blocks, size // block
    for number in np.unique(positions // stretch).tolist():
        own, first = positions // stretch == number, number * stretch
        result[own] = first + permuted(positions[own] - first, min(stretch, size - first), [*key, number + 1])
    moved = result < whole * block  # a last block that is short stays where it is
    result[moved] = permuted(result[moved] // block, whole, key) * block + result[moved] % block
    return result


def drawn(positions: Ints, sizes: Ints, seed: int) -> Ints:
    """For each position, a number below its size that depends only on the position and the seed."""
    key = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    return (_mixed(positions.astype(np.uint64) + key) % sizes.astype(np.uint64)).astype(np.int64)
