"""`features.json`: the tree of features, flattened to its leaves."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from epistore.converters.containers.records import examples
from epistore.converters.containers.values import too_deep
from epistore.converters.formats.rlds.info import RESTORE, converted, read_json
from epistore.schemas.errors import DataError
from epistore.schemas.fields import NUMERIC_DTYPES, TEXT
from epistore.schemas.limits import MAX_FIELDS, MAX_METADATA_BYTES, MAX_NESTING, MAX_ROW_BYTES

STEPS = "steps"
UNKNOWN_SIDE = -1
Encoding = Literal["none", "bytes", "zlib", "image", "unknown"]
_FILE = "features.json"


class Leaf(NamedTuple):
    """One feature that has values.

    Attributes:
        key: Its key in a record, such as `steps/observation/image`.
        dtype: That of its decoded values.
        shape: That of one value, in which a side may be unknown.
        encoding: How a value is written. `unknown` stands for a feature that cannot be read.
        depth: How many sequences it lies in. `steps` is one.
        labels: The names of a class label's numbers.
        padded_shape: Where steps differ in shape, the one that holds them all. The scan fills it in.
    """

    key: str
    dtype: str
    shape: tuple[int, ...]
    encoding: Encoding
    depth: int
    labels: tuple[str, ...] = ()
    padded_shape: tuple[int, ...] = ()

    @property
    def is_per_step(self) -> bool:
        return self.key.startswith(f"{STEPS}/")

    @property
    def path(self) -> str:
        """What users call it."""
        return self.key.removeprefix(f"{STEPS}/")

    @property
    def kind(self) -> int:
        """The kind of list that holds it."""
        if self.encoding != "none" or self.dtype == TEXT:
            return examples.BYTES
        return examples.FLOATS if self.dtype.startswith("float") else examples.INTEGERS

    @property
    def has_own_shapes(self) -> bool:
        """Whether each value's shape is written beside it."""
        return self.encoding in ("bytes", "zlib") and self.shape.count(UNKNOWN_SIDE) > 1

    @property
    def is_regular(self) -> bool:
        """Whether every step has one value, of one shape."""
        return self.depth == 1 and (self.encoding == "image" or UNKNOWN_SIDE not in self.shape)

    @property
    def entries_per_value(self) -> int:
        """The length of one value in its list."""
        return math.prod(self.shape) if self.encoding == "none" else 1


class _Shape(msgspec.Struct):
    dimensions: list[Annotated[int, msgspec.Meta(ge=UNKNOWN_SIDE)]] = []


class _Tensor(msgspec.Struct):
    shape: _Shape = msgspec.field(default_factory=_Shape)
    dtype: str = "uint8"
    encoding: str = "none"


class _Dict(msgspec.Struct):
    features: dict[str, Any] = {}


class _Sequence(msgspec.Struct):
    feature: Any


class _Translation(msgspec.Struct, rename="camel"):
    languages: list[str] = []
    variable_languages_per_example: bool = False


class _Node(msgspec.Struct, rename="camel"):
    features_dict: _Dict | None = None
    sequence: _Sequence | None = None
    tensor: _Tensor | None = None
    audio: _Tensor | None = None
    bounding_box: _Tensor | None = None
    image: _Tensor | None = None
    video: _Tensor | None = None
    translation: _Translation | None = None
    text: Any = None
    class_label: Any = None
    content: Any = None  # before version 4.5, the root is wrapped in this


def read_leaves(folder: Path) -> list[Leaf]:
    document = read_json(folder / _FILE)
    if content := converted(document, _Node, _FILE).content:
        document = {"featuresDict": content}
    leaves = sorted(_leaves(document, (), 0, folder))
    if len(leaves) > MAX_FIELDS:
        raise DataError(f"it has more than {MAX_FIELDS:,} features, which is the limit.", RESTORE)
    if not any(leaf.is_per_step for leaf in leaves) or any(f.is_per_step and not f.depth for f in leaves):
        raise DataError(
            "it has no sequence named steps, so it is not RLDS. epistore does not read other datasets of "
            "tensorflow-datasets.",
            "Load it with that library, and give epistore.convert() an iterable of {field: array} episodes.",
        )
    for leaf in leaves:
        if math.prod(max(side, 1) for side in leaf.shape) > MAX_ROW_BYTES or len(leaf.shape) > 16:
            raise DataError(f"the shape {leaf.shape} is past the limit for a step.", RESTORE, field=leaf.path)
    return leaves


def _leaves(document: Any, names: tuple[str, ...], depth: int, folder: Path) -> Iterator[Leaf]:
    if len(names) + depth > MAX_NESTING:
        raise too_deep()
    node, key = converted(document, _Node, _FILE), "/".join(names)
    if node.features_dict is not None:
        for name, child in node.features_dict.features.items():
            yield from _leaves(child, (*names, name), depth, folder)
    elif node.sequence is not None:
        yield from _leaves(node.sequence.feature, names, depth + 1, folder)
    elif node.text is not None:
        yield Leaf(key, TEXT, (), "none", depth)
    elif node.translation is not None:
        if node.translation.variable_languages_per_example:  # two lists that go side by side
            yield Leaf(f"{key}/language", TEXT, (), "none", depth + 1)
            yield Leaf(f"{key}/translation", TEXT, (), "none", depth + 1)
        else:
            yield from (Leaf(f"{key}/{name}", TEXT, (), "none", depth) for name in node.translation.languages)
    elif node.class_label is not None:
        yield Leaf(key, "int64", (), "none", depth, _labels(folder, names))
    elif node.image is not None:
        yield Leaf(key, node.image.dtype, tuple(node.image.shape.dimensions), "image", depth)
    elif node.video is not None:
        yield Leaf(key, node.video.dtype, tuple(node.video.shape.dimensions[1:]), "image", depth + 1)
    else:
        yield _tensor_leaf(key, node.tensor or node.audio or node.bounding_box, depth)


def _tensor_leaf(key: str, tensor: _Tensor | None, depth: int) -> Leaf:
    if tensor is not None:
        shape, encoding = tuple(tensor.shape.dimensions), tensor.encoding.lower() or "none"
        if tensor.dtype in ("string", "str", "object") and encoding == "none":
            return Leaf(key, TEXT, shape, "none", depth)
        if tensor.dtype == "bfloat16" and encoding == "none":  # NumPy lacks it, and float32 holds it exactly
            return Leaf(key, "float32", shape, "none", depth)
        for known in ("none", "bytes", "zlib"):
            if tensor.dtype in NUMERIC_DTYPES and encoding == known:
                return Leaf(key, tensor.dtype, shape, known, depth)
    return Leaf(key, TEXT, (), "unknown", depth)


def _labels(folder: Path, names: tuple[str, ...]) -> tuple[str, ...]:
    stem = "-".join(name.replace("/", ".") for name in names)
    path = folder / f"{stem}.labels.txt"
    if not os.path.isfile(path) or path.stat().st_size > MAX_METADATA_BYTES:  # noqa: PTH113 (any name)
        return ()
    lines = path.read_text("utf-8-sig", "replace").split("\n")
    return tuple(line.strip() for line in lines if line.strip())
