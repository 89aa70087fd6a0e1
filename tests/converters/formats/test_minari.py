import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pytest

from tests.support.recordings import assert_holds


@pytest.mark.parametrize("kind", ["arrow", "parquet"])
def test_infos_get_their_recorded_shapes(kind, stored):
    poses, times = np.arange(60.0).reshape(10, 2, 3), np.arange(10.0)

    def struct_of(name, values):
        flat = pa.FixedSizeListArray.from_arrays(values.ravel(), values[0].size)
        field = pa.field(name, flat.type, metadata={"shape": ",".join(map(str, values.shape[1:]))})
        return pa.StructArray.from_arrays([flat], fields=[field])

    infos = pa.StructArray.from_arrays([struct_of("pose", poses), struct_of("time", times)], ["arm", "clock"])
    table = pa.table({"observations": times, "actions": times, "rewards": times, "infos": infos})
    pa.dataset.write_dataset(table, "set/data/0", format=kind)
    Path("set/data/metadata.json").write_text(json.dumps({"total_episodes": 1, "action_space": "{}"}))
    assert_holds(stored("set"), [{"infos/arm/pose": poses[:9], "infos/clock/time": times[:9]}])
