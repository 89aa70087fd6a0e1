import pytest


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("convert a.hdf5 --json", "--output"),
        ("convert a.hdf5 -o a.zarr --json --nonsense", "--nonsense"),
        ("inspect a.hdf5 --episode first --json", "--episode"),
        ("inspect --json", "PATH"),
        ("verify --json a.zarr --workers", "--workers"),
        ("convrt --json", "convrt"),
        ("--json inspect a.hdf5", "--json"),
    ],
)
def test_a_usage_error_is_a_document(cli, command, words):
    error = cli(*command.split(), status=2).json["error"]
    assert (error["type"], error["file"]) == ("UsageError", None)
    assert words in error["message"]


def test_without_the_flag_stdout_stays_empty(cli):
    assert not cli("convert", "--", "--json", status=2).out
