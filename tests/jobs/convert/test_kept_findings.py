import h5py
import numpy as np
import pytest

from tests.support.recordings import random_episodes, write_robomimic


@pytest.fixture
def stray():
    """A recording whose only fault cannot be seen in its episodes."""
    with h5py.File(write_robomimic("a.hdf5", random_episodes([20, 30])), "a") as file:
        file["data/calibration"] = np.arange(3)


@pytest.mark.usefixtures("stray")
def test_a_source_and_every_store_made_from_it_have_the_same_findings(cli):
    expected = cli("inspect", "a.hdf5", "--strict", "--json", status=1).json["findings"]
    assert [finding["kind"] for finding in expected] == ["left_out"]
    cli("convert", "a.hdf5", "-o", "a.zarr")
    cli("convert", "a.zarr", "-o", "b.zarr")
    for words in (["a.zarr"], ["b.zarr"], ["a.zarr", "--episodes", "0-1"]):
        assert cli("inspect", *words, "--strict", "--json", status=1).json["findings"] == expected
        cli("inspect", *words, "--strict", "--ignore", "left_out")
    cli("verify", "b.zarr", "--against", "a.zarr")


def test_an_up_to_date_conversion_has_its_findings_and_inspect_has_each_once(cli):
    episodes = random_episodes([20, 30, 3])
    episodes[1]["action"][5, 0] = np.nan
    words = ("convert", write_robomimic("a.hdf5", episodes), "-o", "a.zarr", "--json")
    first = cli(*words).json
    again = cli(*words).json
    assert again["up_to_date"]
    assert again["findings"] == first["findings"]
    assert [finding["kind"] for finding in first["findings"]] == ["non_finite", "too_short"]
    assert cli("inspect", "a.zarr", "--json").json["findings"] == first["findings"]


def test_kept_findings_number_episodes_as_the_store_does(cli):
    episodes = random_episodes([20, 30])
    episodes[1]["action"][5, 0] = np.nan
    words = ("convert", write_robomimic("a.hdf5", episodes), "-o", "a.zarr", "--episodes", "1", "--json")
    assert [cli(*words).json["findings"][0]["episode"] for _ in range(2)] == [1, 0]
