import numpy as np
import pytest

import peers
from tests.conftest import _own_folder, cli, shared, stored  # noqa: F401


@pytest.fixture
def peer():
    """Calls a function of a peer's script, and returns the arrays that it returned."""

    def call(name, *words):
        peers.run(name, *words)
        with np.load("found.npz") as found:
            return dict(found)

    return call
