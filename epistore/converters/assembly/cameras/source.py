"""A source with further cameras, whose frames stay in their files until a worker reads them."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from epistore.converters.assembly.cameras.clips import Clip, PictureFiles, VideoFile
from epistore.converters.assembly.cameras.fitting import Place, fit, refusal
from epistore.converters.assembly.ends.segments import Segmented
from epistore.converters.assembly.field_inference import field_fault
from epistore.converters.assembly.keys.naming import mapped
from epistore.converters.containers.media.video import VideoReader
from epistore.converters.containers.media.video_packets import PacketReader
from epistore.schemas.episodes import pieces
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.findings import Skipped
from epistore.schemas.packets import CodedFrame
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source


@dataclass(frozen=True)
class Camera:
    """Where the frames of one camera are.

    Attributes:
        name: The source's own name for it. `wrist` becomes the field `obs/wrist`, unless `--map` renames it.
        clips: One for each episode (None where it has none), or a single one for all steps end to end.
        faults: What is known to be wrong with the frames of some episodes.
        replaces: The field that named the pictures, if one did.
    """

    name: str
    clips: Sequence[Clip | None]
    faults: Mapping[int, DataError] = field(default_factory=dict)
    replaces: str | None = None

    def files(self) -> list[str]:
        return [file for clip in self.clips if clip is not None for file in clip.files()]

    def field_name(self, recipe: Recipe) -> str:
        name = self.replaces or mapped(self.name, recipe.mapping) or self.name
        if name.startswith(("obs/", "next_obs/")):
            return name
        if name.startswith("next_"):  # as an observation, it would show a policy the future
            return f"next_obs/{name.removeprefix('next_')}"
        return f"obs/{name}"


def with_cameras(source: Source, cameras: Sequence[Camera], recipe: Recipe) -> Source:
    """Adds the cameras that the recipe wants. Frames that do not fit are an error, or spoil an episode."""
    if not cameras:
        return source
    result = _WithCameras(source)
    for camera in cameras:
        name = camera.field_name(recipe)
        result.fields = {own: field for own, field in result.fields.items() if own != camera.replaces}
        source.account.companions.update(camera.files())
        if recipe.needs(name, camera.name):
            result.add(name, camera, recipe)
        else:
            source.account.left_out[name] = camera.name
    return result


class _WithCameras(Segmented):
    def __init__(self, source: Source) -> None:
        own = np.arange(len(source.episodes))
        super().__init__(source, source.episodes, own, own)
        self.spoiled = source.spoiled
        self._places: dict[str, dict[int, Place]] = {}  # by field and episode
        self._video, self._packets = VideoReader(), PacketReader()

    def add(self, name: str, camera: Camera, recipe: Recipe) -> None:
        if name in self.fields:
            cause = f"the camera '{camera.name}' and another field would both become '{name}'."
            flags = ["--map", f"{camera.name}={name}_camera"]
            raise DataError(cause, f"Rename it with {' '.join(flags)}.", flags=flags)
        try:
            places, faults = fit(self._source, camera.clips, camera.faults, name)
        except DataError as error:
            raise self._with_advice(error, name, False).at(file=self.label, field=name) from None
        forms: dict[int, Field] = {}
        for episode, place in places.items():
            try:
                forms[episode] = place.clip.field(name, place.first)
            except DataError as error:
                faults[episode] = error
        usual = Counter((form.dtype, form.shape) for form in forms.values()).most_common(1)
        for episode, form in list(forms.items()):
            if problem := field_fault(form) or _difference(form, *usual[0][0]):
                faults[episode] = refusal(f"{places[episode].clip.path} has {problem}.", name)
                del forms[episode]
        for episode, fault in sorted(faults.items()):
            fault.at(file=self.label, episode=self.episodes.names[episode], field=name)
            if not recipe.skip_bad or not forms:
                raise self._with_advice(fault, name, bool(forms))
            self.spoiled = {episode: Skipped.of(fault), **self.spoiled}
        if forms:
            self._accept(camera, {episode: places[episode] for episode in forms}, list(forms.values()))

    def _with_advice(self, fault: DataError, name: str, has_sound_episodes: bool) -> DataError:
        if has_sound_episodes:
            fault.flags = ["--skip-bad"]
        elif any(own.role == "observation" for own in self.fields.values()):
            fault.flags = ["--drop", name]
        return fault

    def _accept(self, camera: Camera, places: dict[int, Place], forms: list[Field]) -> None:
        name, codings = forms[0].name, {form.coding for form in forms}
        if codings == {"video", "packets"}:
            codings = {"video"}
        added = forms[0].replace(
            coding=codings.pop() if len(codings) == 1 else None,
            source_name=None if camera.name == name else camera.name,
        )
        self.fields, self._places[name] = {**self.fields, name: added}, places
        if finals := [episode for episode, place in places.items() if place.has_final]:
            present = np.isin(np.arange(len(self.episodes)), finals)
            self.episodes = self.episodes.replace(finals={**self.episodes.finals, name: present})
        account = self.account
        account.findings[:] = [finding for finding in account.findings if finding.kind != "no_observation"]
        if camera.replaces:
            account.note(f"{name} has the pictures that the column '{camera.name}' names.")
        elif added.coding in ("video", "packets"):
            account.note(f"{name} comes from video, with a frame for each step.")
        else:
            account.note(f"{name} comes from picture files, in the order of their numbers.")

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        others = [name for name in names if name not in self._places]
        result = self._source.read(others, start, stop) if others else {}
        for name in self._places.keys() & set(names):
            blocks = [self._frames(name, *piece) for piece in pieces(self.episodes.ends, start, stop)]
            result[name] = self.fields[name].concatenate(blocks)
        return {name: result[name] for name in names}

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        if name not in self._places:
            return self._source.read_jpeg(name, start, stop)
        frames = []
        for episode, first, end in pieces(self.episodes.ends, start, stop):
            clip, offset, _ = self._places[name][episode]
            assert isinstance(clip, PictureFiles)
            with self._placed(episode, name):
                frames += clip.read_jpeg(self.fields[name], offset + first, offset + end)
        return frames

    def read_packets(self, name: str, start: int, stop: int) -> list[CodedFrame]:
        if name not in self._places:
            return self._source.read_packets(name, start, stop)
        frames = []
        for episode, first, end in pieces(self.episodes.ends, start, stop):
            clip, offset, _ = self._places[name][episode]
            with self._placed(episode, name):
                frames += self._packets.read(clip.path, offset + first, offset + end)
        return frames

    def read_final(self, name: str, episodes: Ints) -> Array:
        if name not in self._places:
            return self._source.read_final(name, episodes)
        ends = zip(episodes.tolist(), self.episodes.lengths[episodes].tolist(), strict=True)
        return self.fields[name].concatenate([self._frames(name, own, end, end + 1) for own, end in ends])

    def close(self) -> None:
        self._video.close()
        self._packets.close()
        self._source.close()

    def _frames(self, name: str, episode: int, first: int, end: int) -> Array:
        clip, offset, _ = self._places[name][episode]
        with self._placed(episode, name):
            if isinstance(clip, VideoFile):
                return self._video.read(clip.path, offset + first, self.fields[name].empty(end - first))
            return clip.read(self.fields[name], offset + first, offset + end)

    @contextlib.contextmanager
    def _placed(self, episode: int, name: str) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            raise error.at(file=self.label, episode=self.episodes.names[episode], field=name) from None


def _difference(form: Field, dtype: str, shape: tuple[int, ...]) -> str | None:
    if (form.dtype, form.shape) == (dtype, shape):
        return None
    return f"frames of {form.dtype} {form.shape}, but most episodes have {dtype} {shape}"
