"""Cameras that a side holds in a lossy form."""

from collections import Counter
from collections.abc import Iterable

from epistore.jobs.diff.sides import Sides
from epistore.prep.frames.images import mean_errors
from epistore.schemas.differences import EpisodeChange, LossyCamera
from epistore.schemas.fields import Array
from epistore.schemas.source import Source
from epistore.store.codecs.base import Codec, differing
from epistore.store.codecs.registry import choose_codec
from epistore.store.reader import Store

_FORMS = {None: "lossless", "jpeg": "jpeg", "video": "video", "packets": "video"}


class Losses:
    """Measures how far frames are apart, and excuses what a store's own encoding does to its source.

    A codec that encodes each frame alone must give exactly the stored frame. Any other can only tell that
    the loss is of the usual size, which is enough only if the source's files are still the same.
    """

    def __init__(self, sides: Sides) -> None:
        self._sides = sides
        self._errors: dict[str, float] = {}
        self._codecs: dict[str, Codec] = {}
        if (store := sides.recipe_of) is not None:
            self._codecs = _lossy_codecs(store, sides.b if store is sides.a else sides.a)

    def explains(self, name: str) -> bool:
        """Whether frames of this field may count as equal though their pixels are not."""
        return name in self._codecs

    def unexplained(self, name: str, a: Array, b: Array, differs: Array) -> Array:
        """Those of the rows `differs` that count as changed."""
        is_lossy = self._forms(name) != ("lossless", "lossless")
        if not (is_lossy and differs.any() and a.dtype == b.dtype == "uint8"):
            return differs
        self._errors[name] = max(self._errors.get(name, 0), float(mean_errors(a, b).max()))
        if name not in self._codecs:
            return differs
        codec = self._codecs[name]
        stored, given = (a, b) if self._sides.recipe_of is self._sides.a else (b, a)
        if codec.encodes_frames_alone:
            return differs & differing(stored, codec.read_back(given))
        return differs & codec.compare(stored, given)[0]

    def report(self, changed: Iterable[EpisodeChange]) -> list[LossyCamera]:
        counts = Counter(name for change in changed for name in change.fields)
        return [
            LossyCamera(name, *self._forms(name), counts[name], error, self.explains(name))
            for name, error in self._errors.items()
        ]

    def _forms(self, name: str) -> tuple[str, str]:
        return _form(self._sides.a, name), _form(self._sides.b, name)


def _form(source: Source, name: str) -> str:
    if isinstance(source, Store):  # it reads a next observation from the following row
        name = source.manifest.next_fields.get(name, name)
    return _FORMS[source.fields[name].coding]


def _lossy_codecs(store: Store, source: Source) -> dict[str, Codec]:
    """By field, those with which the store encodes this source's frames."""
    manifest, codecs = store.manifest, {}
    are_same_files = _fingerprints(store) == _fingerprints(source) and all(_fingerprints(store))
    for name, field in store.fields.items():
        base = manifest.next_fields.get(name, name)
        given = source.fields.get(base)
        if given is None or (given.dtype, given.shape) != (field.dtype, field.shape):
            continue
        codec = choose_codec(given, manifest.recipe)
        encodes = codec.coding and not codec.copies_source and codec.name == manifest.encodings.get(base)
        if encodes and (codec.encodes_frames_alone or are_same_files):
            codecs[name] = codec
    return codecs


def _fingerprints(source: Source) -> set[str]:
    return {origin.fingerprint for origin in source.origins}
