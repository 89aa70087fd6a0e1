"""Formats that epistore knows of but does not read, told by their marks."""

import itertools
import re
from pathlib import Path
from typing import NamedTuple

from epistore.converters.containers.arrays.zarr_arrays import zipped_group
from epistore.schemas.errors import DataError, UnrelatedFile

_HEAD_BYTES = 1 << 16
_MOST_FILES = 500  # that are looked at in a folder

_FROM_PYTHON = "give epistore.convert() an iterable of {field: array} episodes"
_RECORD = "It holds no episodes. Name the recordings, or run the policy and save its steps."


class Unread(NamedTuple):
    """`start` is matched against a file's first bytes, and `name` against the end of its path."""

    what: str
    remedy: str
    start: bytes | None = None
    name: str | None = None
    verdict: str = "epistore does not read that format."

    def marks(self, path: Path, head: bytes) -> bool:
        if self.start is not None and re.match(self.start, head, re.DOTALL):
            return True
        return self.name is not None and re.search(f"({self.name})$", path.as_posix().lower()) is not None


def _load_with(library: str) -> str:
    return f"Load it with {library}, and {_FROM_PYTHON}."


_SAVE_AS_CSV = "Save the table of steps as CSV, and convert that."
_NOT_ALONE = "epistore does not read it by itself."
_UNPACK = "Unpack it, and convert the folder."
_RECORDINGS = (
    Unread(
        "the features.json of an RLDS dataset",
        "Name its folder.",
        rb'\s*\{.{,400}(tensorflow_datasets\.core\.features|"featuresDict")',
        verdict=_NOT_ALONE,
    ),
    Unread("an SQLite database", _SAVE_AS_CSV, rb"SQLite format 3\0(?!.*serialization_format)"),  # and no bag
    Unread("a DuckDB database", _SAVE_AS_CSV, rb".{8}DUCK"),
    Unread(
        "a MATLAB .mat file",
        "Load it with scipy.io.loadmat (or mat73, for version 7.3), and save its arrays with numpy.savez.",
        rb"MATLAB \d\.\d MAT-file",
        r"\.mat",
    ),
    Unread("an Excel workbook", _SAVE_AS_CSV, rb"PK\x03\x04.*xl/(workbook|worksheets)", r"\.xls[xmb]?"),
    Unread("an OpenDocument spreadsheet", _SAVE_AS_CSV, rb"PK\x03\x04.{,99}opendocument\.spreadsheet"),
    Unread("a Lance dataset", "Save its table as parquet, and convert that.", name=r"\.lance"),
    Unread("a Unity ML-Agents demonstration", _load_with("mlagents.trainers.demo_loader"), name=r"\.demo"),
    Unread("a Rerun recording", _load_with("rerun"), rb"RRF[0-9]"),
    Unread("a PX4 ULog flight log", "Turn it into CSV with ulog2csv, and convert that.", rb"ULog\x01\x12"),
    Unread("an Avro file", _SAVE_AS_CSV, rb"Obj\x01"),
    Unread("a NetCDF file", _load_with("xarray"), rb"CDF[\x01\x02\x05]"),
    Unread("an LMDB database", _load_with("lmdb"), rb".{16}\xde\xc0\xef\xbe"),
    Unread("an R data file", _SAVE_AS_CSV, name=r"\.(rds|rdata|rda)"),
    Unread("a MessagePack file", _load_with("msgpack"), name=r"\.msgpack"),
    Unread("a Stable Retro or BizHawk movie", "Play it back, and save its steps.", name=r"\.bk2"),
    Unread("a Slippi replay", _load_with("peppi-py"), name=r"\.slp"),
    Unread("a ZIP archive of recordings", _UNPACK, rb"PK\x03\x04.{26}[ -~]{1,200}\.npz"),
    Unread("a 7-Zip archive", _UNPACK, rb"7z\xbc\xaf\x27\x1c"),
    Unread("a RAR archive", _UNPACK, rb"Rar!\x1a\x07"),
)
_LAST_RESORTS = (
    Unread(
        "a TFRecord or array_record shard",
        "Name its folder, if that is an RLDS dataset with features.json and dataset_info.json. "
        f"If not, load it with TensorFlow, and {_FROM_PYTHON}.",
        name=r"\.(tfrecords?|array_record)(-\d+(-of-\d+)?)?(\.gz)?",
        verdict=_NOT_ALONE,
    ),
    Unread(
        "a safetensors file, which usually holds a model's weights",
        "If its tensors are steps, load them with safetensors and save them with numpy.savez.",
        rb'.{4}\0\0\0\0\{\s*"',
    ),
    Unread("a Stable-Baselines3 model", _RECORD, rb'PK\x03\x04.*"policy_class"'),
    Unread(
        "a Keras model", _RECORD, rb"(\x89HDF|PK).*(keras_version|model_weights)", r"\.keras|\.weights\.h5"
    ),
    Unread("a PyTorch model checkpoint", _RECORD, rb"(PK|\x80).*(state_dict|\.weight|torch\.nn\.modules)"),
    Unread("a model checkpoint", _RECORD, rb"GGUF", r"\.(onnx|tflite|ckpt)|/saved_model\.pb"),
    Unread("a TensorBoard log", _RECORD, name=r"\.tfevents\.[^/]*"),
    Unread("a ZIP archive of something other than one Zarr group", _UNPACK, name=r"\.zip"),
)


def unread_format(path: Path, *, has_no_steps: bool) -> DataError | None:
    """The error that names the format of a file, or of one in a folder, if it is such a format.

    A recording may have a model in it or beside it, and may be zipped. So those marks count only
    if no steps were found, which `has_no_steps` says.
    """
    if path.is_file() and zipped_group(path) is not None:
        return None
    files = [path] if path.is_file() else list(itertools.islice(path.rglob("*"), _MOST_FILES))
    heads = {file: _head(file) for file in sorted(files) if file.is_file()}
    for format in _RECORDINGS + _LAST_RESORTS if has_no_steps else _RECORDINGS:
        for file, head in heads.items():
            if format.marks(file, head):
                cause = f"this is {format.what}. {format.verdict}"
                return UnrelatedFile(cause, format.remedy, file=file)
    return None


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError:
        return b""
