import pytest

from tests.support.gcs import gcs_server


@pytest.fixture
def gcs(monkeypatch, tmp_path):
    """An empty gs://bucket, an empty cache, and no retries."""
    monkeypatch.setenv("EPISTORE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("EPISTORE_RETRIES", "0")
    with gcs_server() as (bucket, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield bucket
