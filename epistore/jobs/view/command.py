"""The names of a review's files, and the `convert` command that applies its marks."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from epistore.converters import registry
from epistore.schemas.failures.flags import shell_line
from epistore.schemas.options.base import flag
from epistore.store.manifest import raw_manifest

_EDITS_SUFFIX = ".edits.csv"


@dataclass(frozen=True)
class ConvertCommand:
    """The paths and flags that `view` was given. `options` are as the command line has parsed them."""

    paths: Sequence[str]
    config: Path | None
    options: Mapping[str, Any]

    @classmethod
    def of(cls, paths: Sequence[str], config: Path | None, options: Mapping[str, Any]) -> "ConvertCommand":
        """From the second review on, a shell's `*.csv` matches the file of marks, which is no source."""
        recordings = [path for path in paths if not path.endswith(_EDITS_SUFFIX)]
        return cls(recordings or paths, config, options)

    def line(self, edits: Path) -> str:
        """For a shell in the current folder. The edits file is named once it has content."""
        flags = ["-o", f"{self._stem()}-reviewed.zarr"]
        if self.config is not None:
            flags += ["--config", str(self.config)]
        flags += _as_flags(self.options)
        if edits.exists() and edits.stat().st_size:
            flags += ["--edits", str(edits)]
        if any(path.startswith("-") for path in self.paths):
            return shell_line(["epistore", "convert", *flags, "--", *self.paths])
        return shell_line(["epistore", "convert", *self.paths, *flags])

    def default_edits(self) -> Path:
        """Its name has a digest of the paths, so that two datasets of one name never share their marks."""
        places = [path if "://" in path else os.path.realpath(path) for path in self.paths]
        digest = hashlib.sha256(os.fsencode("\0".join(places))).hexdigest()[:6]
        return Path(f"{self._stem()}-{digest}{_EDITS_SUFFIX}")

    def _stem(self) -> Path:
        """The first source's name, in the nearest folder from here upwards that is in no source or store."""
        name = re.sub(r"[^\w.-]+", "_", Path(os.path.abspath(self.paths[0])).stem).strip("_.-")  # noqa: PTH100
        sources = {Path(path).resolve() for path in self.paths}
        here = Path.cwd()
        taken = [folder for folder in (here, *here.parents) if folder in sources or raw_manifest(folder)]
        folder = taken[-1].parent if taken else Path()
        return folder / (name[:50] or "episodes")


def _as_flags(options: Mapping[str, Any]) -> Iterator[str]:
    known = registry.all_options()
    for name, given in options.items():
        spelling = known[name].spelling or flag(name)
        for value in given if isinstance(given, list | tuple) else [given]:
            if isinstance(value, bool):
                yield spelling if value else flag(f"no_{name}")
            elif known[name].bare is not None:  # a word after the flag might be taken for a source
                yield f"{spelling}={value}"
            else:
                yield from (spelling, str(value))
