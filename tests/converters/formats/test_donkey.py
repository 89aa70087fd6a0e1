"""Donkey Car tubs."""

import json
from pathlib import Path

import numpy as np

import epistore
from tests.support.frames import shade, tub_record, write_pictures, write_tub

CAMERA = "obs/cam/image_array"


def assert_has(store, lengths, indexes):
    rows = store.read(["action", CAMERA], 0, store.steps)
    assert store.episodes.lengths.tolist() == lengths
    assert store.fields["action"].columns == ("user/angle", "user/throttle")
    np.testing.assert_array_equal(rows["action"], [[index / 64, 0.5] for index in indexes])
    np.testing.assert_array_equal(rows[CAMERA], [shade(index) for index in indexes])


def test_deleted_records_and_sessions_end_episodes(stored):
    tub, _ = write_tub(Path("data/tub_1"), [12, 4], deleted=[3, 4])
    (tub / "images/3_cam.png").unlink()
    assert_has(stored("data"), [3, 7, 4], [0, 1, 2, *range(5, 16)])


def test_a_tub_of_record_files(stored):
    indexes = [*range(1, 6), *range(8, 13)]
    for index in indexes:
        record = tub_record(index) | {"pilot/angle": None}
        write_pictures(Path("tub"), [record["cam/image_array"]], index)
        Path(f"tub/record_{index}.json").write_text(json.dumps(record))
    Path("tub/meta.json").write_text(json.dumps({"inputs": [], "types": []}))
    Path("tub/exclude.json").write_text("[12]")
    assert_has(stored("tub"), [5, 4], indexes[:-1])


def test_a_missing_picture_and_a_cut_record_are_named_and_can_be_skipped(cli, stored):
    tub, _ = write_tub(Path("tub"), [5, 8])
    (tub / "images/2_cam.png").unlink()
    assert "2_cam.png" in cli("convert", tub, "-o", "a.zarr", status=1).err
    catalog = tub / "catalog_1.catalog"
    catalog.write_text(catalog.read_text()[:-20])
    assert "catalog_1.catalog" in cli("convert", tub, "-o", "a.zarr", status=1).err
    assert_has(stored(tub, skip_bad=True), [7], range(5, 12))


def test_a_catalog_that_is_cut_between_two_records(cli):
    tub, _ = write_tub(Path("tub"), [25])
    for number in (0, 2):
        catalog = tub / f"catalog_{number}.catalog"
        catalog.write_text("".join(catalog.read_text().splitlines(keepends=True)[:-2]))
    shown = " ".join(cli("convert", tub, "-o", "a.zarr", status=1).err.split())
    assert "catalog_0.catalog" in shown
    assert "from 8 to 9" in shown
    assert "lacks the last 2 records" in cli("convert", tub, "-o", "a.zarr", "--skip-bad").text
    assert_has(epistore.open("a.zarr"), [8, 13], [*range(8), *range(10, 23)])


def test_a_real_tub_keeps_its_jpegs(stored, shared):
    tub = shared / "frames/donkey-tub"
    store = stored(tub)
    assert store.episodes.lengths.tolist() == [1000]
    assert store.read_jpeg(CAMERA, 10, 11) == [(tub / "images/10_cam_image_array_.jpg").read_bytes()]
