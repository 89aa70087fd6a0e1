"""The formats that epistore reads. A format's module is imported only when a path may be in it."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from epistore.schemas.errors import DataError, UnrelatedFile, unknown_name
from epistore.schemas.source import ScanContext, Source

ENTRY_POINT = "epistore.formats"
HDF5 = (".hdf5", ".h5", ".hdf")


@dataclass(frozen=True)
class Format:
    """`module` has `detect(path) -> bool` and `scan(path, context) -> Source`.

    Files are offered to it by their `suffixes`, and folders if they hold one of its `markers`.
    `dataset` is the class that the summary suggests, and `options` are those that only it reads.
    """

    name: str
    module: str
    suffixes: tuple[str, ...] = ()
    markers: tuple[str, ...] = ()
    dataset: str = "WindowDataset"
    options: tuple[str, ...] = ()

    def may_be(self, path: Path) -> bool:
        if path.is_dir():
            return any((path / marker).exists() for marker in self.markers)
        return path.name.lower().endswith(self.suffixes)

    def detect(self, path: Path) -> bool:
        return bool(import_module(self.module).detect(path))

    def scan(self, path: Path, context: ScanContext) -> Source:
        source: Source = import_module(self.module).scan(path, context)
        return source


def _packed(*suffixes: str) -> tuple[str, ...]:
    return tuple(suffix + outer for suffix in suffixes for outer in ("", ".gz", ".bz2", ".xz"))


def _built_in(name: str, module: str, suffixes: tuple[str, ...], **more: Any) -> Format:
    return Format(name, f"epistore.converters.formats.{module}", suffixes, **more)


_MINARI = ("data/metadata.json", "data/main_data.hdf5", "metadata.json", "main_data.hdf5")
_FLAT = {"dataset": "ReturnDataset", "options": ("split_on", "join_files")}
_LOGS = {"dataset": "ReturnDataset", "options": ("split_on", "join_files", "root", "items", "row_layout")}
_GAMEPAD = {
    "markers": (".",),  # any folder may hold chunks further down
    "dataset": "GamepadDataset",
    "options": (
        "gamepad_table",
        "columns",
        "buttons",
        "layout",
        "stick_range",
        "trigger_range",
        "game",
        "fps",
        "videos",
    ),
}
_CHAT = {
    "dataset": "ChatDataset",
    "options": (
        "tokenizer",
        "chat_template",
        "processor",
        "prompt_template",
        "system_prompt",
        "add_bos",
        "add_eos",
    ),
}
_BUILT_IN = (
    _built_in("lerobot", "lerobot", (), markers=("meta/info.json",)),
    _built_in(
        "diffusion-policy",
        "diffusion_policy",
        (".zip",),
        markers=("meta/episode_ends",),
        options=("float_images",),
    ),
    _built_in("minari", "minari", HDF5, markers=_MINARI, dataset="ReturnDataset"),
    _built_in("maniskill", "maniskill", HDF5),
    _built_in("aloha", "aloha", HDF5),
    _built_in("d4rl", "d4rl", HDF5, **_FLAT),
    _built_in("robomimic", "robomimic", HDF5),  # the last for HDF5, as it explains any other
    _built_in("pickle", "logs.pickle", _packed(".pkl", ".pickle", ".pt", ".pth", ".p"), **_LOGS),
    _built_in("npz", "logs.npz", _packed(".npz", ".npy"), **_LOGS),
    _built_in("chat", "chat", (".parquet", *_packed(".json", ".jsonl", ".ndjson")), **_CHAT),
    _built_in("gamepad", "gamepad", (".parquet", ".tgz", *_packed(".csv", ".tsv", ".tar")), **_GAMEPAD),
    _built_in("json", "logs.json", _packed(".json", ".jsonl", ".ndjson"), **_LOGS),
)


@cache
def formats() -> dict[str, Format]:
    """In the order of detection: those of other packages first, as they are the more specific."""
    from importlib.metadata import entry_points

    added = [entry.load() for entry in entry_points(group=ENTRY_POINT)]
    return {format.name: format for format in (*added, *_BUILT_IN)}


def named(name: str) -> Format:
    if name not in formats():
        raise unknown_name("format", name, list(formats()))
    return formats()[name]


def format_of(path: Path, name: str | None = None) -> Format:
    """The format called `name`, or else the one that `path` is in, whatever its suffix says."""
    if path.is_file():
        _check_has_content(path)
    if name is not None:
        return named(name)
    likely = [format for format in formats().values() if format.may_be(path)]
    others = [format for format in formats().values() if format.suffixes and format not in likely]
    for format in likely + (others if path.is_file() else []):
        if format.detect(path):
            return format
    with path.open("rb") as file:
        start = file.read(16)
    raise (DataError if likely and path.suffix.lower() != ".zip" else UnrelatedFile)(
        f"this is in no format that epistore reads: it starts with {start!r}.",
        f"Check that it is the right file, and whole. Known formats: {', '.join(formats())}.",
        file=path,
    )


def _check_has_content(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise DataError("the file is empty.", "Copy or record it again.", file=path)
    if start.removeprefix(b"\xef\xbb\xbf").startswith(b"version https://git-lfs"):
        raise DataError(
            "this is a Git LFS pointer, not the data.", "Fetch the real file with `git lfs pull`.", file=path
        )
