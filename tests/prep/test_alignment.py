"""The alignment against a reference that looks at every message for every row."""

from fractions import Fraction

import numpy as np
import pytest

from epistore.prep.alignment import SECOND, blend, pick, rate_of, resumptions, ticks

EPOCH = 1_700_000_000_123_456_789  # which no float holds


def slow_value(times, values, row, mode):
    before = [place for place, time in enumerate(times) if time <= row][-1]
    later = [time for time in times if time > row]
    if mode == "hold" or not later:
        return values[before]
    after = [place for place, time in enumerate(times) if time == later[0]][-1]
    age, wait = row - times[before], times[after] - row
    if mode == "nearest":
        return values[after if wait < age else before]
    return (values[before] * wait + values[after] * age) / (age + wait)


@pytest.mark.parametrize("mode", ["hold", "nearest", "linear"])
def test_picks_equal_the_slow_reference(mode):
    random = np.random.default_rng(0)
    for _ in range(200):
        times = EPOCH + np.sort(random.integers(0, 30, random.integers(1, 15)))
        rows = np.arange(times[0], EPOCH + 34)
        values = random.normal(size=len(times))
        picks = pick(times, rows, mode)
        found = values[picks.messages]
        if mode == "linear":
            found = blend(found, values[picks.following], picks.weights)
        expected = [slow_value(times.tolist(), values, row, mode) for row in rows.tolist()]
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("rate", [3, 10, 29.97, 30, 1000 / 7])
def test_ticks_do_not_drift_and_include_the_end(rate):
    exact = [EPOCH + round(tick * SECOND / Fraction(rate)) for tick in range(3000)]
    assert ticks(EPOCH, exact[-1], rate).tolist() == exact
    assert ticks(EPOCH, exact[-1] - 1, rate).tolist() == exact[:-1]


def test_quaternions_turn_evenly_and_the_short_way():
    def turn(angle):
        return [7, 0, 0, np.sin(angle / 2), np.cos(angle / 2)]

    flipped = np.array([turn(2.0)]) * [1, -1, -1, -1, -1]
    found = blend(np.array([turn(0.0)]), flipped, np.array([0.25]), [[1, 2, 3, 4]])
    np.testing.assert_allclose(found, [turn(0.5)], atol=1e-12)


def test_a_row_at_a_message_is_not_spoiled_by_the_next():
    assert blend(np.array([1.0]), np.array([np.nan]), np.array([0.0])).tolist() == [1.0]


def test_only_a_silence_of_all_streams_is_a_gap():
    streams = [np.array([0, 10, 20, 31]), np.array([5, 15, 33])]
    assert resumptions(streams, 5).tolist() == [31]


def test_a_pause_does_not_lower_the_rate():
    times = np.r_[0:50, 500:550] * SECOND // 10
    assert rate_of(times) == 10
