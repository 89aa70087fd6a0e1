"""What an AWS profile sets. The client is built and looked at, but makes no request."""

import os
from pathlib import Path

import pytest

import epistore
from epistore.store.remote import client

KEYS = "aws_access_key_id = dummy-id\naws_secret_access_key = dummy-secret\n"
OWN, OTHER = "http://127.0.0.1:1", "http://127.0.0.1:2"
PROFILE = f"region = eu-west-3\nendpoint_url = {OWN}\n{KEYS}"


@pytest.fixture
def configured(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    Path(".aws").mkdir()

    def build(text, file="config", **variables):
        Path(".aws", file).write_text(text)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return client._store("s3://bucket", object())

    return build


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (f"[default]\n{PROFILE}", {}),
        (f"[default]\n{PROFILE}", {"file": "credentials"}),
        (f"[default]\n{PROFILE}", {"AWS_SKIP_SIGNATURE": "false"}),
        (f"[default]\n{PROFILE}", {"file": "elsewhere", "AWS_CONFIG_FILE": ".aws/elsewhere"}),
        (f"[default]\nendpoint_url = {OTHER}\n[profile lab]\n{PROFILE}", {"AWS_PROFILE": "lab"}),
        (f"[default]\nregion = eu-west-3\nservices = x\n{KEYS}[services x]\ns3 =\n endpoint_url = {OWN}", {}),
    ],
)
def test_a_profile_gives_its_endpoint_region_and_credentials(configured, text, options):
    store = configured(text, **options)
    assert (store.config["endpoint"], store.config["region"]) == (OWN, "eu-west-3")
    assert store.credential_provider()["access_key_id"] == "dummy-id"


@pytest.mark.parametrize(
    "variables", [{"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}, {"AWS_SKIP_SIGNATURE": "true"}]
)
def test_the_endpoint_holds_without_the_profiles_credentials(configured, variables):
    store = configured(f"[default]\nendpoint_url = {OWN}\n", **variables)
    assert store.config["endpoint"] == OWN
    assert store.credential_provider is None


@pytest.mark.parametrize("name", ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_variables_come_before_the_profile(configured, name):
    store = configured(f"[default]\n{PROFILE}", AWS_REGION="us-west-1", **{name: OTHER})
    assert (store.config["endpoint"], store.config["region"]) == (OTHER, "us-west-1")


def test_an_unused_profile_does_not_move_a_public_bucket(configured):
    store = configured(f"[default]\nregion = eu-west-3\n{KEYS}", AWS_SKIP_SIGNATURE="true")
    assert "region" not in store.config


def test_a_profile_that_is_absent_or_has_no_credentials(configured):
    text = f"[default]\nendpoint_url = {OTHER}\n[profile lab]\n{PROFILE}"
    with pytest.raises(epistore.RemoteError, match="'default' has no credentials"):
        configured(text)
    with pytest.raises(epistore.RemoteError, match=r"\(lba\) could not be found"):
        configured(text, AWS_PROFILE="lba")
    assert configured(text, AWS_PROFILE="lab").config["endpoint"] == OWN
