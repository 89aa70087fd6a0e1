"""The formats that epistore reads. A format's module is imported only when a path may be in it."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from epistore.schemas.errors import DataError, EpistoreWarning, UnrelatedFile, unknown_name
from epistore.schemas.options.bags import BagOptions
from epistore.schemas.options.base import Option, Options, declared, option
from epistore.schemas.options.chat import ChatOptions
from epistore.schemas.options.diffusion_policy import ReplayBufferOptions
from epistore.schemas.options.gamepad import GamepadOptions
from epistore.schemas.options.logs import CuttingOptions, StepLogOptions
from epistore.schemas.options.tables import TableOptions
from epistore.schemas.recipe import OPTIONS, Recipe

if TYPE_CHECKING:  # they load NumPy, and --help loads this module
    from epistore.schemas.source import ScanContext, Source

ENTRY_POINT = "epistore.formats"
HDF5 = (".hdf5", ".h5", ".hdf")
JSON = (".json", ".jsonl", ".ndjson")
NUMPY = (".npz", ".npy")
PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".p")


@dataclass(frozen=True)
class Format:
    """A kind of file or folder that epistore reads.

    Another package adds one by naming it under the entry point group `epistore.formats`.

    Args:
        name: What `--format` and the manifest call it.
        module: The module that has `detect(path) -> bool` and `scan(path, context) -> Source`.
        suffixes: Files with these endings, in lower case, are offered to `detect` first.
        markers: A folder is offered to `detect` if it holds one of these relative paths.
        dataset: The dataset class that the summary of a conversion suggests.
        options: The `Options` class of the format. Bare names stand for options that take any value.
        implied_by: Options that, when given, mean that every file is in this format.
        by_rows_with: An option that, when given, makes each row slow to read. Workers then share a file's
            rows, and the items of an iterable go to the module's `scan_items(items, context) -> Source`.
        second_look: Whether a file in which another format finds no steps goes to the module's
            `scan_refused(path, context, error) -> Source`, which reads it or raises an error.
        cameras_beside: Whether the pictures that a file names, and the numbered pictures and videos
            beside it, are its cameras.
    """

    name: str
    module: str
    suffixes: tuple[str, ...] = ()
    markers: tuple[str, ...] = ()
    dataset: str = "WindowDataset"
    options: type[Options] | tuple[str, ...] = ()
    implied_by: tuple[str, ...] = ()
    by_rows_with: str | None = None
    cameras_beside: bool = False
    second_look: bool = False

    @cached_property
    def group(self) -> type[Options]:
        """`options` as a class."""
        if isinstance(self.options, type):
            return self.options
        fields = {name: option(None, f"An option of the format {self.name}.") for name in self.options}
        return type("Options", (Options,), fields | {"__annotations__": dict.fromkeys(fields, Any)})

    def may_be(self, path: Path) -> bool:
        """Whether `path` has one of the suffixes or markers.

        Args:
            path: A file or folder, whose content is not read.
        """
        if path.is_dir():
            return any((path / marker).exists() for marker in self.markers)
        return path.name.lower().endswith(self.suffixes)

    def detect(self, path: Path) -> bool:
        """Whether the content of `path` is in this format.

        Args:
            path: A file or folder.
        """
        return bool(import_module(self.module).detect(path))

    def scan(self, path: Path, context: "ScanContext") -> "Source":
        """The episodes of `path`, read as `context` asks.

        Args:
            path: A file or folder in this format.
            context: The options of the scan, and its scratch folder.
        """
        source: Source = import_module(self.module).scan(path, context)
        return source

    def scan_items(self, items: Iterable[Any], context: "ScanContext") -> "Source":
        """The episodes of rows that come from Python, read as `context` asks.

        Args:
            items: The rows.
            context: The options of the scan, and its scratch folder.
        """
        source: Source = import_module(self.module).scan_items(items, context)
        return source


def _packed(*suffixes: str) -> tuple[str, ...]:
    return tuple(suffix + outer for suffix in suffixes for outer in ("", ".gz", ".gzip", ".bz2", ".xz"))


def _built_in(name: str, module: str, suffixes: tuple[str, ...], **more: Any) -> Format:
    return Format(name, f"epistore.converters.formats.{module}", suffixes, **more)


_MINARI = ("data/metadata.json", "data/main_data.hdf5", "metadata.json", "main_data.hdf5")
_LOGS = {"dataset": "ReturnDataset", "options": StepLogOptions, "cameras_beside": True}
_BUILT_IN = (
    _built_in("lerobot", "lerobot", (), markers=("meta/info.json",)),
    _built_in(
        "diffusion-policy",
        "diffusion_policy",
        (".zip",),
        markers=("meta/episode_ends",),
        options=ReplayBufferOptions,
    ),
    _built_in("rlds", "rlds", (), markers=("features.json", "dataset_info.json")),
    _built_in("donkey", "donkey", (), markers=("manifest.json", "meta.json")),
    _built_in(
        "bag",
        "bag",
        (".mcap", ".bag", ".db3", ".mcap.zstd", ".db3.zstd", ".bag.active"),
        markers=(".",),  # a crash leaves no metadata.yaml
        options=BagOptions,
    ),
    _built_in("minari", "minari", HDF5, markers=_MINARI, dataset="ReturnDataset"),
    _built_in("maniskill", "maniskill", HDF5),
    _built_in("aloha", "aloha", HDF5),
    _built_in("d4rl", "d4rl", HDF5, dataset="ReturnDataset", options=CuttingOptions, cameras_beside=True),
    _built_in("robomimic", "robomimic", HDF5),
    # The last for HDF5, as it takes any other.
    _built_in("hdf5", "hdf5", HDF5, options=StepLogOptions, cameras_beside=True),
    _built_in("zarr", "zarr_group", (".zip",), markers=(".zgroup", "zarr.json"), options=StepLogOptions),
    _built_in("pickle", "logs.pickle", _packed(*PICKLES), **_LOGS),
    _built_in("npz", "logs.npz", _packed(*NUMPY), **_LOGS),
    _built_in(
        "chat",
        "chat",
        (".parquet", *_packed(*JSON, ".csv", ".tsv")),
        dataset="ChatDataset",
        options=ChatOptions,
        implied_by=("processor", "tasks"),  # a processor may take rows with any keys
        by_rows_with="tokenizer",
        second_look=True,
    ),
    _built_in(
        "gamepad",
        "gamepad",
        (".parquet", ".tgz", *_packed(".csv", ".tsv", ".tar")),
        markers=(".",),  # any folder may hold chunks further down
        dataset="GamepadDataset",
        options=GamepadOptions,
        cameras_beside=True,
    ),
    _built_in(
        "table",
        "table",
        (".parquet", ".arrow", ".feather", *_packed(".csv", ".tsv")),
        dataset="ReturnDataset",
        options=TableOptions,
        cameras_beside=True,
    ),
    _built_in("json", "logs.json", _packed(*JSON), **_LOGS),
    _built_in("parts", "parts", (), **_LOGS),  # found among all the inputs, and not by one path
)


@cache
def formats() -> dict[str, Format]:
    """In the order of detection: those of other packages first, as they are the more specific."""
    from importlib.metadata import entry_points

    installed = []
    for entry in entry_points(group=ENTRY_POINT):
        try:
            format = entry.load()
            declared(format.group)
        except Exception as error:  # another package's fault must not stop the other formats
            problem = f"The installed format '{entry.name}' cannot be loaded, and is left out: {error!r}."
            warnings.warn(f"{problem} Mend or uninstall {entry.module}.", EpistoreWarning, stacklevel=1)
        else:
            installed.append(format)
    return {format.name: format for format in (*installed, *_BUILT_IN)}


def installed_groups() -> list[type[Options]]:
    """The options of the formats that other packages add."""
    return [format.group for format in formats().values() if format not in _BUILT_IN]


def all_options() -> dict[str, Option]:
    """Built-in and installed options by name. Where two declare a name, the built-in one counts."""
    installed = {name: own for group in installed_groups() for name, own in declared(group).items()}
    return installed | OPTIONS


def implied(recipe: Recipe) -> str | None:
    """The name of the format that the recipe asks for, by `format` or by an option that implies it."""
    given = recipe.changed().keys()
    return recipe.format or next((f.name for f in formats().values() if given & set(f.implied_by)), None)


def by_rows(recipe: Recipe) -> Format | None:
    """The format whose `by_rows_with` option the recipe has."""
    given = recipe.changed()
    return next((format for format in formats().values() if format.by_rows_with in given), None)


def scan_refused(path: Path, context: "ScanContext", error: DataError) -> "Source":
    """Raises `error`, unless it says that a file has no steps and a format with a `second_look` reads it."""
    has_no_steps = isinstance(error, UnrelatedFile) or error.lists_contents
    format = next((own for own in formats().values() if own.second_look and own.may_be(path)), None)
    if format is None or not has_no_steps or context.recipe.format:
        raise error
    source: Source = import_module(format.module).scan_refused(path, context, error)
    return source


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
