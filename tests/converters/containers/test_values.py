"""No integer is rounded and no masked value shows, and NumPy's and Python's other arrays are read."""

import json
import pickle
from array import array
from pathlib import Path

import numpy as np
import pytest

import epistore

BIG = 2**53 + 1
STEPS = {"obs": [[0.5], [1.5], [2.5]], "action": [[1.0], [2.0], [3.0]]}
HIDDEN = np.ma.array([[1, 2], [3, -999], [5, 6]], mask=[[0, 0], [0, 1], [0, 0]])


@pytest.fixture(params=["python", 2, 5])
def given(request):
    """An episode as a source: itself, or a pickle of one protocol."""

    def source(episode):
        if request.param == "python":
            return iter([episode])
        Path("a.pkl").write_bytes(pickle.dumps([episode], request.param))
        return "a.pkl"

    return source


@pytest.mark.parametrize(
    "values",
    [
        [0.5, BIG, 1],
        [True, BIG, 0.5],
        [np.float32(0.5), np.int64(BIG), 1],
        [-1, 2**63 + 1, 1],
        [np.zeros(2), np.array([0, BIG]), np.zeros(2)],
        [[0.5], BIG, 1],
        [1, [0.5, BIG], 1],
    ],
)
def test_integers_are_never_rounded(stored, given, values):
    with pytest.raises(epistore.DataError, match="would be rounded") as caught:
        stored(given(STEPS | {"stamp": values}))
    assert (caught.value.field, caught.value.row) == ("stamp", 1)
    assert len(stored(given(STEPS | {"stamp": values}), drop="stamp")) == 1


def test_large_integers_in_json(cli, stored):
    for values in ([0.5, BIG, 1], [0.5, 2**70 + 1, 1], [[0.5, 1], [0.5, 2**70 + 1], [0.5, 1]]):
        Path("a.json").write_text(json.dumps(STEPS | {"stamp": values}))
        assert "row 1" in cli("inspect", "a.json", status=1).err
    Path("a.json").write_text(json.dumps(STEPS | {"stamp": [0, BIG, 1]}))
    assert [episode["stamp"].tolist() for episode in stored("a.json")] == [[0, BIG, 1]]


@pytest.mark.filterwarnings("ignore:.*converting a masked element")
@pytest.mark.parametrize(
    "values",
    [HIDDEN, HIDDEN.T.copy().T, list(HIDDEN), list(HIDDEN[:, 1]), [list(row) for row in HIDDEN * 1.0]],
)
def test_masked_values_are_refused(stored, given, values):
    with pytest.raises(epistore.DataError, match="masked") as caught:
        stored(given(STEPS | {"depth": values}))
    assert (caught.value.field, caught.value.row) == ("depth", 1)


def test_masked_arrays_that_hide_nothing(stored, given):
    filled = (HIDDEN * 1.0).filled(np.nan)
    (episode,) = stored(given(STEPS | {"depth": filled, "whole": np.ma.array([1, 2, 3])}))
    np.testing.assert_array_equal(episode["depth"], filled)
    assert episode["whole"].tolist() == [1, 2, 3]


def test_record_arrays_and_the_array_module(stored, given):
    records = np.rec.fromarrays([[1, 2, BIG], [0.5, 1.5, 2.5]], names="n,x")
    more = {"whole": records, "each": list(records), "longs": array("q", [1, 2, BIG])}
    (episode,) = stored(given(STEPS | more | {"action": [array("f", [n, 0.5]) for n in range(3)]}))
    assert [episode[name].tolist() for name in ("whole/n", "each/n", "longs")] == [[1, 2, BIG]] * 3
    np.testing.assert_array_equal(episode["action"], np.float32([[0, 0.5], [1, 0.5], [2, 0.5]]), strict=True)


def test_messages_show_arrays_as_numpy_does(cli):
    Path("a.pkl").write_bytes(pickle.dumps(np.arange(3.0), 2))
    assert "array([0., 1., 2.])" in " ".join(cli("inspect", "a.pkl", status=1).err.split())
