"""What a conversion tells of its progress."""

import numpy as np
import pytest

import epistore
from epistore.schemas.progress import Progress


class Recorded(Progress):
    def __init__(self):
        self.stages = {}

    def start(self, label, total, unit):
        self.stage = self.stages[label] = {"total": total, "unit": unit, "done": 0}

    def advance(self, amount):
        self.stage["done"] += amount


@pytest.mark.filterwarnings("ignore::epistore.EpistoreWarning")
def test_kept_jpegs_are_counted_as_frames(tmp_path):
    frames = np.zeros((9, 32, 32, 3), np.uint8)
    episode = {"obs/top": frames, "obs/wrist": frames, "action": np.ones((9, 2))}
    encoding, copying = Recorded(), Recorded()
    epistore.convert([episode], tmp_path / "a.zarr", images="jpeg", progress=encoding, workers=1)
    epistore.convert(tmp_path / "a.zarr", tmp_path / "b.zarr", progress=copying, workers=1)
    assert encoding.stages["Writing"]["unit"] == "bytes"
    assert copying.stages["Writing"] == {"total": 18, "unit": "frames", "done": 18}
