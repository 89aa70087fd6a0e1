"""Any HDF5 file that follows none of the named conventions."""

import contextlib
import re
from pathlib import Path

from epistore.converters.assembly.trees.groups import by_groups
from epistore.converters.assembly.trees.interleaved import by_ids
from epistore.converters.assembly.trees.numbered import by_numbers
from epistore.converters.assembly.trees.runs import action_of
from epistore.converters.assembly.trees.scan import scan_tree
from epistore.converters.assembly.trees.stacked import first_axis
from epistore.converters.containers.arrays import hdf5
from epistore.converters.containers.arrays.hdf5_storage import BrokenLink
from epistore.converters.containers.arrays.trees import Contents, Hdf5Tree
from epistore.schemas.errors import DataError, UnrelatedFile
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Origin, ScanContext, Source

_KERAS = {"keras_version", "model_config", "layer_names"}
_PARAMETER = re.compile(r"(^|[/.])(kernel|bias|weight|gamma|beta|moving_\w+|running_\w+|vars/\d+)(:0)?$")

detect = hdf5.is_hdf5


def scan(path: Path, context: ScanContext) -> Source:
    with contextlib.closing(tree := Hdf5Tree(path)):
        contents, account = tree.contents(), Account()
        _refuse_other_kinds(tree, contents)
        account.companions |= tree.file.others(file for node in contents.nodes for file in node.files)
        account.companions |= {f.target for f in contents.faults.values() if isinstance(f, BrokenLink)}
        return scan_tree(tree, contents, Origin(str(path), "hdf5"), context.recipe, account)


def is_flat(path: Path) -> bool:
    """Whether a file has plain arrays with the steps first. A damaged file counts as such."""
    recipe = Recipe()
    with contextlib.closing(tree := Hdf5Tree(path)), contextlib.suppress(DataError):
        contents = tree.contents()
        if contents.faults:
            return True
        run, *_ = by_groups(contents, recipe).runs
        action = action_of(run.parts, recipe)
        if action and ((run.home and action.shape) or tree.is_column(action.path)):
            return False
        is_in_order = not by_numbers(run) and not by_ids(run, tree, recipe)
        return is_in_order and first_axis(run, tree, recipe) == "steps"
    return True


def _refuse_other_kinds(tree: Hdf5Tree, contents: Contents) -> None:
    arrays = [node.path for node in contents.nodes if node.dtype is not None]
    if not arrays and not contents.faults:
        raise DataError("it holds no arrays.", "Check that the recording was saved.")
    parameters = sum(bool(_PARAMETER.search(path)) for path in arrays)
    if _KERAS.intersection(tree.attributes("")) or 2 * parameters > len(arrays):
        raise UnrelatedFile(
            "it holds a model's weights, not recordings.", "Name the file that has the episodes."
        )
    for node in contents.nodes:
        if node.path.endswith(("/block0_values", "/_i_table")):
            raise DataError(
                "it is a pandas HDFStore, which epistore does not read.",
                "Save the table as parquet, with `pandas.read_hdf(path).to_parquet(...)`, and convert that.",
            )
