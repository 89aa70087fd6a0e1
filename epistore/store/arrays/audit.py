"""Checking every file of a tree against what was written."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from epistore.schemas.errors import StoreError
from epistore.store.arrays.spec import group_node
from epistore.store.arrays.tree import Tree, digest, integrity_node, stored_files
from epistore.store.codecs.registry import codec_of
from epistore.store.paths import INTEGRITY, NODE, parents


def damage(tree: Tree, on_read: Callable[[int], None]) -> Iterator[tuple[str, StoreError]]:
    """Each damaged file's error, with the path of its array."""
    files, prefix = tree.files, tree.prefix
    try:
        root = _parsed(tree, "")
        own = dict(root["attributes"]["epistore"])
        if own.pop("checksum", None) != digest(own):
            yield prefix, files.damaged(prefix + NODE, "fails its checksum")
        arrays = dict(_parsed(tree, f"{INTEGRITY}/")["attributes"]["epistore"]["arrays"])
        documents = {INTEGRITY: integrity_node(len(tree.integrity), arrays)}
        if digest(arrays) != own["arrays_checksum"]:
            raise ValueError("it fails its checksum")
    except (KeyError, TypeError, ValueError) as error:
        yield (
            prefix + INTEGRITY,
            files.damaged(f"{prefix}{INTEGRITY}/{NODE}", f"is not what epistore wrote ({error})"),
        )
        return
    except StoreError as error:
        yield prefix + INTEGRITY, error
        return
    for path, expected in arrays.items():
        try:
            if digest(_parsed(tree, f"{path}/")) != expected:
                raise files.damaged(f"{prefix}{path}/{NODE}", "fails its checksum")
            spec, entries = tree.describe(path)
        except StoreError as error:
            yield prefix + path, error
            continue
        nodes = codec_of(spec).nodes(spec, 0, entries[:, 0, 0].tolist())
        documents |= {name.removeprefix(prefix): node for name, node in nodes.items() if name != spec.path}
        for file in stored_files(spec, entries):
            try:
                tree.read_checked(*file)
            except StoreError as error:
                yield prefix + path, error
            on_read(file.size)
    groups = {group for path in (*arrays, *documents) for group in parents(path)} - arrays.keys()
    if not prefix:
        groups.add("stats")
    for path, node in (dict.fromkeys(sorted(groups), group_node()) | documents).items():
        try:
            if _parsed(tree, f"{path}/") != node:
                raise files.damaged(f"{prefix}{path}/{NODE}", "is not what epistore wrote")
        except StoreError as error:
            yield prefix + path, error


def check_sound(tree: Tree) -> None:
    """A copy would get new checksums, and so hide the damage."""
    found = next(damage(tree, lambda _: None), None)
    if found:
        raise found[1]


def _parsed(tree: Tree, folder: str) -> Any:
    name = f"{tree.prefix}{folder}{NODE}"
    try:
        return json.loads(tree.files.read(name))
    except (ValueError, RecursionError):
        raise tree.files.damaged(name, "is not valid JSON") from None
