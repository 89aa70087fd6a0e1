"""`epistore run`: many datasets from one file."""

import contextlib
import re
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml

import epistore
from tests.support.recordings import random_episodes, write_robomimic

TWO = """
gamma = 0.5
workers = 1
output = "stores/{name}.zarr"

[datasets.a]
sources = ["in/a*.hdf5"]
edits = "edits.csv"
stats = [{for = "openpi", horizon = 4, output = "assets/{name}/"}, {for = "act", output = "a.pkl"}]

[datasets.b]
sources = "in/b.hdf5"
gamma = 0.9
"""


@pytest.fixture
def home():
    """The file's folder, which is not the working one and looks like a glob."""
    folder = Path("lab [1]")
    (folder / "in").mkdir(parents=True)
    for seed, name in enumerate("ab"):
        write_robomimic(folder / f"in/{name}.hdf5", random_episodes([20, 30], seed=seed))
    (folder / "edits.csv").write_text("episode,stop\n0,15\n")
    (folder / "all.toml").write_text(TWO)
    return folder


def outcomes(home):
    report = epistore.run(home / "all.toml")
    assert report.ok, [result.error for result in report.datasets]
    return [own.outcome for result in report.datasets for own in (result, *result.stats)]


def test_it_does_what_has_changed(cli, home, monkeypatch):
    assert outcomes(home) == ["built", "written", "written", "built"]
    stores = [epistore.open(home / f"stores/{name}.zarr") for name in "ab"]
    assert [(store.steps, store.manifest.recipe.gamma) for store in stores] == [(45, 0.5), (50, 0.9)]
    assert outcomes(home) == ["up_to_date"] * 4
    (home / "a.pkl").unlink()
    assert outcomes(home) == ["up_to_date", "up_to_date", "written", "up_to_date"]
    stats = home / "assets/a/norm_stats.json"
    stats.write_text("{}")
    assert outcomes(home) == ["up_to_date", "written", "up_to_date", "up_to_date"]
    (home / "all.toml").write_text(TWO.replace("horizon = 4", "horizon = 6"))
    assert outcomes(home) == ["up_to_date", "written", "up_to_date", "up_to_date"]
    write_robomimic(home / "in/a2.hdf5", random_episodes([18], seed=5))
    assert outcomes(home) == ["rebuilt", "written", "written", "up_to_date"]
    cli("fit-norm", home / "stores/a.zarr", "--for", "openpi", "--horizon", 6, "-o", "expected.json")
    assert stats.read_bytes() == Path("expected.json").read_bytes()

    shutil.copytree(home, "checkout", copy_function=shutil.copy)
    monkeypatch.setenv("EPISTORE_CACHE_DIR", "empty")
    assert outcomes(Path("checkout").absolute()) == ["up_to_date"] * 4


def test_it_goes_on_after_failures_and_reports_each(cli, home):
    episodes = random_episodes([20, 30])
    episodes[0]["action"][3] = np.nan
    write_robomimic(home / "in/nan.hdf5", episodes)
    (home / "in/\x1b[2J <&]]>.hdf5").write_bytes((home / "in/a.hdf5").read_bytes()[:999])
    (home / "all.toml").write_text("""
        output = "{name}.zarr"
        datasets."cut\\u0001<" = {sources = "in/*2J*"}
        datasets.nan = {sources = "in/nan.hdf5", stats = {output = "nan.json"}}
        datasets.merged = {sources = ["nan.zarr"]}
        datasets.split = {sources = "in/a.hdf5", stats = {output = "split.json", split = "absent"}}
        datasets.accepted = {sources = "in/nan.hdf5", ignore = ["non_finite"]}
    """)
    words = ("run", home / "all.toml", "--strict", "--workers", 1)
    run = cli(*words, "--json", "--junit", "out/junit.xml", status=1)
    results = run.json["datasets"]
    assert [own["outcome"] for own in results] == ["failed", "rejected", "failed", "built", "built"]
    assert [own["ok"] for own in results] == [False, False, False, False, True]
    assert "reads the store of 'nan'" in results[2]["error"]
    assert not list(home.glob("nan.*"))
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["5", "1", "3"]
    assert [case[0].tag for case in suite] == ["error", "failure", "error", "error", "system-out"]
    assert "\\x1b[2J <&]]>.hdf5" in suite[0][0].text
    table = cli(*words, status=1)
    assert "\x1b" not in table.out + table.err
    assert "accepted up to date 2 50 0" in table.text
    assert "4 of 5 datasets failed" in table.text


def test_the_flags_that_an_error_offers_are_lines_for_the_file(cli):
    np.savez("log.npz", joint_pos=np.ones((20, 3)), motor_cmd=np.ones((20, 2)), other=np.ones((20, 2)))
    table = '[datasets.log]\nsources = "log.npz"\noutput = "log.zarr"\n'
    Path("all.toml").write_text(table)
    lines = cli("run", "all.toml", status=1).err.split("Try adding to [datasets.log]:")[1]
    Path("all.toml").write_text(table + lines)
    cli("run", "all.toml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gamma = 0.5", "gama = 0.5", "Did you mean 'gamma'"),
        ("[datasets.b]", "[dataset.b]", "Did you mean 'datasets'"),
        ('sources = "in/b', 'source = "in/b', "in [datasets.b], there is no key named 'source'"),
        ("horizon", "horizn", "Did you mean 'horizon'"),
        ('"act"', '"acts"', "Did you mean 'act'"),
        ("gamma = 0.9", 'gamma = "high"', "--gamma cannot be 'high'"),
        ("gamma = 0.9", 'strict = "no"', "'strict' has the wrong type"),
        ("gamma = 0.9", 'ignore = "jumps"', "Did you mean 'jump'"),
        ("gamma = 0.9", 'output = "in/../stores/a.zarr/"', "have the same output"),
        ("gamma = 0.9", 'stats = {output = "a.pkl"}', "have the same output"),
        ('"a.pkl"', '"stores/b.zarr/a.pkl"', "one inside the other"),
        ('"a.pkl"', '"all.toml"', "would change a source"),
        ("in/a*.hdf5", "stores/b.zarr", "Move [datasets.b] above it"),
        ('output = "stores/{name}.zarr"', "", "there is no output"),
        ('sources = "in/b.hdf5"', "", "there are no sources"),
        ("[datasets.b]", "[datasets.a]", "not valid TOML"),
        ("gamma = 0.9", "gamma =\N{NO-BREAK SPACE}0.9", "gamma =\\xa00.9"),
    ],
)
def test_a_wrong_file_is_refused_before_any_work(cli, home, old, new, message):
    (home / "all.toml").write_text(TWO.replace(old, new))
    assert message in cli("run", home / "all.toml", status=2).err
    assert not (home / "stores").exists()


def test_the_workflow_of_the_docs(cli, demo):
    page = (Path(__file__).parents[3] / "docs/ci.md").read_text()
    blocks = dict(re.findall(r"^```(toml|yaml)\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    steps = yaml.safe_load(blocks["yaml"])["jobs"]["datasets"]["steps"]
    (command,) = [step["run"] for step in steps if step.get("run", "").startswith("epistore")]
    (cached,) = [step["with"]["path"] for step in steps if "cache/save" in step.get("uses", "")]
    for checkout, outcome in (("first", "built"), ("second", "up_to_date")):
        shutil.copytree(demo, f"{checkout}/data", copy_function=shutil.copy)
        Path(checkout, "datasets.toml").write_text(blocks["toml"])
        if checkout == "second":
            shutil.copytree(f"first/{cached}", f"second/{cached}", copy_function=shutil.copy)
        with contextlib.chdir(checkout):
            results = cli(*shlex.split(command)[1:], "--json", "--workers", 1).json["datasets"]
            assert {own["outcome"] for own in results} == {outcome}
            assert all(Path(path).exists() for path in steps[-1]["with"]["path"].split())


def test_a_dataset_that_was_not_checked_is_not_shown_as_clean(cli, home):
    assert cli("run", home / "all.toml").text.count("not checked") == 2
    assert "not checked" not in cli("run", home / "all.toml", "--fail-on", "non_finite").text
    assert [result.checked for result in epistore.run(home / "all.toml", strict=True).datasets] == [
        True,
        True,
    ]
