"""`convert --strict` fails where `inspect --strict` does, and then publishes nothing."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import epistore
from epistore.store.remote.location import Remote
from tests.support.formats import WRITERS
from tests.support.recordings import assert_holds, random_episodes, tree_of, write_robomimic
from tests.support.services import s3_server

CONVERT = ("convert", "a.hdf5", "-o", "a.zarr", "--workers", 1)


def write_faulty():
    """A duplicate, which only the checks of `inspect` find, and a NaN."""
    episodes = random_episodes([20, 30, 25])
    episodes[1]["action"][5, 0] = np.nan
    write_robomimic("a.hdf5", [*episodes, episodes[0]])


def test_findings_leave_nothing_behind_and_the_advice_works(cli):
    write_faulty()
    expected = cli("inspect", "a.hdf5", "--strict", "--json", status=1).json["findings"]
    assert {finding["kind"] for finding in expected} == {"non_finite", "duplicate"}
    cli(*CONVERT, "--strict", "--dry-run", status=1)
    run = cli(*CONVERT, "--strict", "--json", status=1)
    assert (run.json["outcome"], run.json["findings"], run.json["failures"]) == (
        "rejected",
        expected,
        expected,
    )
    assert "nothing was written" in run.json["error"]["message"]
    assert [path.name for path in Path().iterdir()] == ["a.hdf5"]
    advice = shlex.split(run.err.rpartition(" with ")[2].strip().rstrip("."))
    assert cli(*CONVERT, "--strict", *advice, "--json").json["ignored"] == {"non_finite": 1, "duplicate": 1}
    assert "is up to date, but has findings" in cli(*CONVERT, "--strict", "--if-changed", status=1).err
    cli(*CONVERT, "--strict", "--if-changed", "--drop-findings", "non_finite,duplicate")


def test_the_old_store_stays():
    write_robomimic("a.hdf5", random_episodes())
    epistore.convert("a.hdf5", "a.zarr", strict=True)
    before = tree_of(Path("a.zarr"))
    write_faulty()
    with pytest.raises(epistore.DataError, match="duplicate") as caught:
        epistore.convert("a.hdf5", "a.zarr", if_changed=True, fail_on="duplicate")
    assert [finding.kind for finding in caught.value.failures] == ["duplicate"]
    assert tree_of(Path("a.zarr")) == before
    assert sorted(path.name for path in Path().iterdir()) == ["a.hdf5", "a.zarr"]


def test_rules_name_fields_and_a_misspelt_one_is_refused(cli):
    write_faulty()
    assert "Did you mean 'duplicate'" in cli(*CONVERT, "--fail-on", "duplicat", status=2).err
    cli(*CONVERT, "--strict", "--ignore", "duplicate,non_finite:reward", status=1)
    cli(*CONVERT, "--strict", "--ignore", "duplicate,non_finite:action")


def test_a_skipped_file_counts(cli):
    write_robomimic("a.hdf5", random_episodes())
    Path("b.hdf5").write_bytes(Path("a.hdf5").read_bytes()[:999])
    assert "[skipped]" in cli(*CONVERT, "b.hdf5", "--skip-bad", "--strict", status=1).err
    cli(*CONVERT, "b.hdf5", "--skip-bad", "--strict", "--ignore", "skipped")


@pytest.mark.filterwarnings("ignore::epistore.EpistoreWarning")
@pytest.mark.parametrize("format", ["lerobot", "aloha", "chat", "gamepad"])
def test_the_source_and_its_store_are_judged_as_inspect_does(tmp_path, format):
    source = WRITERS[format](tmp_path)[0]
    options = {"tokenizer": "bytes"} if format == "chat" else {}
    expected = epistore.inspect(source, **options).findings
    for outcome in ("built", "up_to_date"):
        report = epistore.convert(source, "a.zarr", fail_on="disk", workers=1, **options)
        assert (report.outcome, report.findings) == (outcome, expected)


def test_in_object_storage(cli, monkeypatch):
    with s3_server() as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        url = "s3://bucket/strict/a.zarr"
        words = ("convert", "a.hdf5", "-o", url, "--workers", 1, "--if-changed", "--strict")
        write_faulty()
        cli(*words, status=1)
        assert not Remote.of(url).listing()
        write_robomimic("a.hdf5", episodes := random_episodes())
        assert [cli(*words, "--json").json["outcome"] for _ in range(2)] == ["built", "up_to_date"]
        write_faulty()
        assert "a.hdf5 has changed" in cli(*words, status=2).err
        assert_holds(epistore.open(url), episodes)


def test_a_store_as_the_source(cli):
    write_faulty()
    cli(*CONVERT)
    assert "[duplicate]" in cli("convert", "a.zarr", "-o", "b.zarr", "--strict", status=1).err


def test_a_hint_counts_only_if_it_is_named(cli):
    episodes = random_episodes([20, 22, 21, 23, 20, 22, 21, 23, 20, 22, 21, 200])
    write_robomimic("a.hdf5", episodes)
    assert "[slow_episode]" in cli(*CONVERT, "--fail-on", "slow_episode", status=1).err
    hints = cli(*CONVERT, "--strict", "--json").json["hints"]
    assert "slow_episode" in {hint["kind"] for hint in hints}
