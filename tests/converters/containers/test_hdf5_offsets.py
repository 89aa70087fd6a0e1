"""The quick ways into an HDF5 file, each against plain h5py."""

import contextlib
import copy
import os
from pathlib import Path

import h5py
import numpy as np
import pytest

import epistore
from epistore.converters.containers.arrays import hdf5
from epistore.converters.containers.arrays.hdf5_extents import Extent
from epistore.converters.containers.values import to_json
from epistore.schemas.fields import NUMERIC_DTYPES

pytestmark = pytest.mark.filterwarnings("ignore::epistore.EpistoreWarning")  # the reports are looked at

FILES = {
    "default": {},
    "user block": {"userblock_size": 1024},
    "latest": {"libver": "latest"},
    "ordered": {"track_order": True},
}


def numbers(seed, shape=(9, 3)):
    return np.random.default_rng(seed).uniform(0, 100, shape)


def write_twelve_bits(group, name, values):
    """Integers in the upper bits of 16, which HDF5 shifts down as it reads."""
    kind = h5py.h5t.STD_U16LE.copy()
    kind.set_precision(12)
    kind.set_offset(4)
    h5py.h5d.create(group.id, name.encode(), kind, h5py.h5s.create_simple(values.shape))
    group[name][...] = values


def write_every_kind(file, home, seed):
    """An episode with an array for each way of storing one."""
    episode, values = file.create_group(home), numbers(seed)
    episode["actions"] = values
    obs = episode.create_group("obs")
    for dtype in sorted(NUMERIC_DTYPES):
        obs[dtype] = (values > 50 if dtype == "bool" else values).astype(dtype)
    obs["big_endian"], obs["big_integers"] = values.astype(">f4"), values.astype(">i8")
    obs.create_dataset("chunked", data=values + 1, chunks=(4, 2))
    obs.create_dataset("gzip", data=values + 2, compression="gzip", shuffle=True)
    obs.create_dataset("growing", data=values + 3, maxshape=(None, 3))
    obs.create_dataset("timed", data=values + 4, track_times=True, fillvalue=7)
    obs.create_dataset("annotated", data=values + 5).attrs["unit"] = "m"
    obs.create_dataset("unwritten", values.shape, "f8", fillvalue=7)
    obs.create_dataset("raw_file", data=values + 6, external=str(Path(f"raw{seed}.bin").absolute()))
    compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    compact.set_layout(h5py.h5d.COMPACT)
    obs.create_dataset("compact", data=values + 7, dcpl=compact)
    file[f"{home}/kind"] = np.dtype("f4")
    obs.create_dataset("named_type", data=values + 8, dtype=episode["kind"])
    write_twelve_bits(obs, "twelve_bits", values.astype("u2"))
    obs["hard"], obs["soft"] = obs["timed"], h5py.SoftLink(f"/{home}/obs/float32")
    with h5py.File(f"other{seed}.h5", "w") as other:
        other["group/inner"], other["array"] = values + 9, values + 10
    obs["linked_group"] = h5py.ExternalLink(f"other{seed}.h5", "group")
    obs["linked_array"] = h5py.ExternalLink(f"other{seed}.h5", "array")
    layout = h5py.VirtualLayout(values.shape, "f8")
    layout[:] = h5py.VirtualSource(f"other{seed}.h5", "array", values.shape)
    obs.create_virtual_dataset("virtual", layout)


def assert_equals_file(path, homes, fields, **options):
    epistore.convert(path, "out.zarr", **options)
    store = epistore.open("out.zarr")
    assert len(store.fields) == fields
    with h5py.File(path) as file:
        for name, field in store.fields.items():
            expected = np.concatenate([file[f"{home}/{field.source_name or name}"][()] for home in homes])
            found = store.read([name], 0, store.episodes.steps)[name]
            assert found.dtype.name == expected.dtype.name
            np.testing.assert_array_equal(found, expected, name)
    return store


@pytest.mark.parametrize("home", ["data/demo_", "rollouts/run_"])
@pytest.mark.parametrize("settings", FILES.values(), ids=FILES)
def test_every_kind_of_storage_gives_what_h5py_reads(settings, home):
    with h5py.File("a.hdf5", "w", **settings) as file:
        for seed in range(2):
            write_every_kind(file, f"{home}{seed}", seed)
    store = assert_equals_file("a.hdf5", [f"{home}0", f"{home}1"], 30, workers=1)
    assert [f.field for f in store.manifest.findings if f.kind == "absent_chunks"] == ["obs/unwritten"] * 2


def test_bytes_that_were_put_before_a_file_shift_nothing():
    with h5py.File("bare.hdf5", "w") as file:
        file["data/demo_0/actions"], file["data/demo_0/obs/state"] = numbers(0), numbers(1)
    Path("a.hdf5").write_bytes(bytes(512) + Path("bare.hdf5").read_bytes())
    assert_equals_file("a.hdf5", ["data/demo_0"], 2, workers=1)


def test_only_plain_arrays_are_known_by_their_headers():
    with h5py.File("a.hdf5", "w") as file:
        write_every_kind(file, "demo", 0)
    with contextlib.closing(hdf5.LazyFile(Path("a.hdf5"))) as file:
        obs = file.root["demo/obs"]
        links = {name: obs.id.links.get_info(name.encode()) for name in obs}
        found = {name: file.headers.extent(link.u) for name, link in links.items() if not link.type}
        plain = {*NUMERIC_DTYPES, "timed", "hard"}
        expected = {name: Extent(obs[name].id.get_offset(), obs[name].dtype.name, (9, 3)) for name in plain}
        assert {name: extent for name, extent in found.items() if extent} == expected


def test_a_damaged_header_is_read_as_hdf5_reads_it_or_left_to_it():
    with h5py.File("a.hdf5", "w") as file:
        file["array"], file["spare"] = numbers(0), numbers(1)
        address = file.id.links.get_info(b"array").u
        sound = Extent(file["array"].id.get_offset(), "float64", (9, 3))
    original, changed = Path("a.hdf5").read_bytes(), 0
    for place in range(address, address + 160):
        for bit in (1, 8, 128):
            Path("a.hdf5").write_bytes(
                original[:place] + bytes([original[place] ^ bit]) + original[place + 1 :]
            )
            with contextlib.closing(hdf5.LazyFile(Path("a.hdf5"))) as file:
                extent = file.headers.extent(address)
                if extent not in (None, sound):
                    array, changed = file.root["array"], changed + 1
                    assert extent == Extent(array.id.get_offset(), array.dtype.name, array.shape)
    assert changed  # another offset is still a sound header


def scanned_array(values):
    with h5py.File("a.hdf5", "w") as file:
        file["array"] = values
    file = hdf5.LazyFile(Path("a.hdf5"))
    (node,) = file.walk()
    return file, Extent(node.offset, node.dtype, node.shape)


def test_offsets_are_not_used_in_a_file_that_was_written_again():
    file, extent = scanned_array(numbers(0))
    file.close()
    with h5py.File("a.hdf5", "w") as again:
        again["before"], again["array"] = numbers(1), numbers(2)
    for same in (file, copy.copy(file)):
        with contextlib.closing(same):
            np.testing.assert_array_equal(same.read_at("array", extent, (2, 5)), numbers(2)[2:5])


def test_a_file_that_is_cut_short_while_it_is_open_is_refused():
    file, extent = scanned_array(numbers(0))
    os.truncate("a.hdf5", extent.offset + 100)
    with contextlib.closing(file), pytest.raises(epistore.DataError, match="truncated"):
        file.read_at("array", extent, None)


def test_a_read_that_the_system_cuts_short_is_continued(monkeypatch):
    file, extent = scanned_array(numbers(0))
    preadv = os.preadv
    monkeypatch.setattr(os, "preadv", lambda fd, into, at: preadv(fd, [into[0].cast("B")[:13]], at))
    with contextlib.closing(file):
        np.testing.assert_array_equal(file.read_at("array", extent, (1, 8)), numbers(0)[1:8])


@pytest.mark.parametrize("settings", FILES.values(), ids=FILES)
def test_attributes_are_those_of_h5py_in_its_order(settings):
    values = {dtype: np.array(7).astype(dtype) for dtype in sorted(NUMERIC_DTYPES, reverse=True)}
    values |= {
        "text": "gr\u00fc\u00df",
        "none": "",
        "bytes": b"\xff",
        "fixed": np.bytes_("ab"),
        "nan": np.nan,
    }
    values |= {"texts": ["a", "b"], "one": [1.5], "big": np.array(2, ">i4"), "\u00e4": np.uint64(2**64 - 1)}
    with h5py.File("a.hdf5", "w", **settings) as file:
        group = file.create_group("group", track_order=settings.get("track_order"))
        for node in (file, group, file.create_dataset("array", data=[1])):
            node.attrs.update(values)
    with contextlib.closing(hdf5.LazyFile(Path("a.hdf5"))) as file:
        for path in ("/", "group", "array"):
            expected = [(key, to_json(value)) for key, value in file.root[path].attrs.items()]
            assert repr(list(file.attributes(path).items())) == repr(expected)


def write_many(bad=()):
    """Enough demos for several batches and a second process."""
    with h5py.File("a.hdf5", "w") as file:
        for number in range(600):
            file[f"data/demo_{number}/actions"] = numbers(number, (2 + number % 5, 2))
        for number in bad:
            file[f"data/demo_{number}/obs"] = h5py.ExternalLink(f"gone{number}.h5", "obs")


def test_workers_share_the_scan_and_keep_the_order_and_the_numbers():
    write_many(bad=(0, 64, 65, 599))
    kept = [number for number in range(1, 599) if number not in (64, 65)]
    homes = [f"data/demo_{number}" for number in kept]
    store = assert_equals_file("a.hdf5", homes, 1, workers=2, skip_bad=True)
    assert [entry.episode for entry in store.manifest.skipped] == ["demo_0", "demo_64", "demo_65", "demo_599"]
    assert epistore.inspect("a.hdf5", workers=1, skip_bad=True, episodes="66").steps == 3


def test_the_first_bad_demo_is_the_one_that_is_named():
    write_many(bad=(130, 500))
    with pytest.raises(epistore.DataError, match=r"demo_130.*gone130\.h5"):
        epistore.convert("a.hdf5", "out.zarr", workers=2)
