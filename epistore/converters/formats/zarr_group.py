"""Any Zarr group, as a folder or a zip, that is neither a store nor a replay buffer."""

import contextlib
from pathlib import Path

from epistore.converters.assembly.trees.scan import scan_tree
from epistore.converters.containers.arrays.trees import ZarrTree
from epistore.converters.containers.arrays.zarr_arrays import zipped_group
from epistore.schemas.errors import UnrelatedFile
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.schemas.wording import listing


def detect(path: Path) -> bool:
    """A group that only gathers replay buffers is a folder like any other."""
    if path.is_file():
        return zipped_group(path) is not None
    is_group = (path / ".zgroup").is_file() or (path / "zarr.json").is_file()
    return is_group and not any(path.glob("*/meta/episode_ends"))


def scan(path: Path, context: ScanContext) -> Source:
    with contextlib.closing(tree := ZarrTree(path)):
        contents, account = tree.contents(), Account()
        if not contents.nodes or not contents.nodes[0].path:
            raise UnrelatedFile("it is not a group of arrays.", "Name the group that holds the recordings.")
        if partial := [array for array in tree.arrays.paths if tree.arrays.absent_chunks(array)]:
            message = f"{listing(partial)} of {path}: some chunks are absent, and read as the fill value."
            account.warn("absent_chunks", f"{message} Unless they were all zero, the copy is incomplete.")
        origin = Origin(str(path), "zarr")
        return scan_tree(tree, contents, origin, context.recipe, account, may_be_unrelated=True)
