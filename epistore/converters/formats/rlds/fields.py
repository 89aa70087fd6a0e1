"""From the features, and what the index found in each episode, to the fields of a source."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from epistore.converters.assembly.field_inference import FieldInference, Layout, Member
from epistore.converters.formats.rlds import irregular
from epistore.converters.formats.rlds.conventions import is_episode_array
from epistore.converters.formats.rlds.features import Leaf
from epistore.converters.formats.rlds.indexing import Entry
from epistore.converters.formats.rlds.source import SHAPES
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, Field
from epistore.schemas.limits import FREE_EXPANSION_BYTES, MAX_PARSED_EXPANSION, MAX_ROW_BYTES
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account
from epistore.schemas.wording import byte_size


class FieldPlan:
    """`names` has each leaf's name in the store by its key, and `entries` each episode by its name."""

    def __init__(
        self, names: Mapping[str, str], entries: Mapping[str, Entry], recipe: Recipe, account: Account
    ) -> None:
        self._names, self._entries, self._recipe, self._account = names, entries, recipe, account
        self.leaves: dict[str, Leaf] = {}  # by the name of the field that each is behind

    def layout(self, file: str, leaves: Sequence[Leaf]) -> Layout:
        inference = FieldInference(file, self._recipe, self._account)
        offered = [
            (member, own) for leaf in leaves if leaf.is_per_step for member, own in self._members(leaf)
        ]
        members = inference.wanted(member for member, _ in offered)
        self.leaves = {member.name: leaf for member, leaf in offered if member in members}
        for name, entry in self._entries.items():
            inference.add(name, entry.length, self._of_episode(members, entry))
        layout = inference.layout()
        for name, field in layout.fields.items():
            if self.leaves[name].labels and field.kind == "array" and field.width == 1:
                layout.fields[name] = field.replace(labels=self.leaves[name].labels)
        entries = list(self._entries.values())
        for leaf in filter(is_episode_array, leaves):
            self._add_episode_field(leaf, [entries[place] for place in layout.kept], layout)
        return layout

    def _members(self, leaf: Leaf) -> Iterator[tuple[Member, Leaf]]:
        """The fields that a leaf gives, with the shape of one step."""
        name = self._names[leaf.key]
        member = Member(name, leaf.path, leaf.dtype, () if leaf.dtype == TEXT else leaf.shape)
        if not self._recipe.needs(name, leaf.path):
            yield member, leaf
        elif irregular.is_json(leaf):
            self._account.note(
                f"Each step of {name} holds lists, which are stored as the text of their JSON."
            )
            yield member._replace(dtype=TEXT, shape=()), leaf
        elif irregular.is_padded(leaf):
            yield from self._padded_members(member, leaf)
        else:
            if any(leaf.key in entry.binary for entry in self._entries.values()):
                self._account.note(f"{name} has values that are not UTF-8, which are stored in base64.")
            yield member, leaf

    def _padded_members(self, member: Member, leaf: Leaf) -> Iterator[tuple[Member, Leaf]]:
        found = [entry.shapes[leaf.key] for entry in self._entries.values() if leaf.key in entry.shapes]
        shapes = np.concatenate(found or [np.zeros((1, 1), np.int64)])
        largest = tuple(shapes.max(0).tolist())
        leaf = leaf._replace(padded_shape=largest)
        self._check_padding(member, largest)
        yield member._replace(shape=largest), leaf
        if (shapes != largest).any():
            name = SHAPES + leaf.path
            self._account.note(
                f"The steps of {member.name} differ in shape, so they are padded with zeros to {largest}. "
                f"{name} has each step's own shape."
            )
            yield Member(name, name, "int64", (len(largest),)), leaf

    def _check_padding(self, member: Member, shape: tuple[int, ...]) -> None:
        entries = self._entries.values()
        size = sum(entry.length for entry in entries) * math.prod(shape) * np.dtype(member.dtype).itemsize
        on_disk = sum(int(entry.spans.max()) for entry in entries)
        if size > max(FREE_EXPANSION_BYTES, MAX_PARSED_EXPANSION * on_disk):
            raise DataError(
                f"padding its steps to {shape} would make {byte_size(size)}, which is past the limit.",
                "Leave it out with --drop.",
                field=member.name,
                flags=["--drop", member.name],
            )

    def _of_episode(self, members: Sequence[Member], entry: Entry) -> Iterator[Member]:
        for member in members:
            leaf = self.leaves[member.name]
            if leaf.encoding != "image" or not leaf.is_regular:
                yield member._replace(shape=(entry.length, *member.shape))
            elif entry.length:
                dtype, shape, coding = entry.pictures[leaf.key]
                yield member._replace(dtype=dtype, shape=(entry.length, *shape), coding=coding)

    def _add_episode_field(self, leaf: Leaf, entries: Sequence[Entry], layout: Layout) -> None:
        name, dtype, shape = self._names[leaf.key], leaf.dtype, leaf.shape
        if leaf.encoding == "image":
            pictures = [entry.pictures.get(leaf.key) for entry in entries]
            if pictures[0] is None or len({picture and picture[:2] for picture in pictures}) > 1:
                self._account.warn("left_out", f"{name} is left out: it has no one size in all episodes.")
                self._account.left_out[name] = leaf.key
                return
            dtype, shape, _ = pictures[0]
        field = Field.of(name, dtype, shape, source_name=leaf.key)
        if name in self.leaves or field.row_bytes > MAX_ROW_BYTES:
            raise DataError(
                f"'{leaf.key}' is too large, or has the name of a field of the steps.",
                "Rename it with --map, or leave it out with --drop.",
                flags=["--drop", leaf.key],
            )
        layout.episode_fields[name], self.leaves[name] = field, leaf
