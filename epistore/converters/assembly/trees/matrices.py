"""Trees whose episodes are bare matrices, with the columns that `--row-layout` describes."""

import re
from itertools import accumulate
from typing import Any

import numpy as np

from epistore.converters.assembly.keys.row_guessing import (
    GUESSED_ROWS,
    Rows,
    as_text,
    guessed_layout,
    warn_if_blind,
)
from epistore.converters.containers.arrays.hdf5_nodes import Node
from epistore.converters.containers.arrays.trees import Contents, Selection, Tree
from epistore.schemas.errors import DataError
from epistore.schemas.fields import NUMERIC_DTYPES, Array
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account
from epistore.schemas.wording import listing


class CutMatrices:
    """A tree in which each matrix of the layout's width is a group, with an array for each name."""

    def __init__(self, tree: Tree, contents: Contents, recipe: Recipe, account: Account) -> None:
        self._tree = tree
        self._columns: dict[str, tuple[str, int | slice]] = {}
        widths, nodes = recipe.row_widths, []
        for node in contents.nodes:
            shape = node.shape or ()
            if not _is_matrix(node) or shape[-1] != sum(widths.values()):
                nodes.append(node)
                continue
            if not self._columns and len(shape) == 2:
                warn_if_blind(_first_rows(tree, node), recipe, account)
            nodes.append(node._replace(dtype=None, shape=None))
            for (name, width), end in zip(widths.items(), accumulate(widths.values()), strict=True):
                path, own = f"{node.path}/{name}", (*shape[:-1], width) if width > 1 else shape[:-1]
                self._columns[path] = node.path, slice(end - width, end) if width > 1 else end - 1
                nodes.append(node._replace(path=path, shape=own, has_attributes=False))
        if not self._columns:
            found = [f"{node.path} {node.shape}" for node in contents.nodes if _is_matrix(node)]
            raise DataError(
                f"no matrix has the {sum(widths.values())} columns of the layout {recipe.row_layout}. "
                f"Its matrices are: {listing(found, 3)}.",
                "Describe their columns with --row-layout, as NAME:WIDTH pairs in order.",
            )
        self._contents = Contents(nodes, contents.faults)

    def contents(self) -> Contents:
        return self._contents

    def read(self, path: str, selection: Selection, encoded: bool = False) -> Array:
        if path not in self._columns:
            return self._tree.read(path, selection, encoded)
        matrix, columns = self._columns[path]
        return np.ascontiguousarray(self._tree.read(matrix, selection)[..., columns])

    def attributes(self, path: str) -> dict[str, Any]:
        return self._tree.attributes(path)

    def close(self) -> None:
        self._tree.close()


def undescribed(tree: Tree, contents: Contents) -> DataError | None:
    """The error for a tree of nothing but numbered matrices of one width, or None for any other."""
    arrays = [node for node in contents.nodes if node.shape]
    forms = {(re.sub(r"\d+", "#", node.path), (node.shape or ())[1:]) for node in arrays}
    if len(arrays) < 2 or len(forms) > 1 or not _is_matrix(first := arrays[0]):
        return None
    length, width, *others = first.shape or ()
    if others or width < 2 or not length:
        return None
    return DataError(
        f"it holds matrices such as {first.path}, whose {width} columns have no names.",
        "Describe them with --row-layout, as NAME:WIDTH pairs in order. "
        "The widths below are only a guess: check them.",
        flags=["--row-layout", guessed_layout(_first_rows(tree, first), width)],
    )


def _first_rows(tree: Tree, matrix: Node) -> Rows:
    length = (matrix.shape or (0,))[0]
    return as_text(tree.read(matrix.path, (slice(0, min(length, GUESSED_ROWS)),)))


def _is_matrix(node: Node) -> bool:
    return node.dtype in NUMERIC_DTYPES and len(node.shape or ()) in (2, 3) and not node.picture
