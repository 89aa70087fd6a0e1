"""Which of LeRobot's features each field becomes."""

from typing import Any

from epistore.converters.exports import ExportContext, recorded_fields
from epistore.converters.exports.lerobot import depth, language, timing, videos
from epistore.converters.exports.lerobot.counters import COUNTERS, STATE, MadeColumns
from epistore.converters.exports.lerobot.names import feature_name, is_video
from epistore.converters.exports.lerobot.remuxing import copyable_stream
from epistore.converters.formats.lerobot.language import EVENTS, PERSISTENT
from epistore.prep.observations import find_field
from epistore.schemas.fields import Field
from epistore.schemas.source import Source
from epistore.schemas.wording import counted, listing

_MOST_AXES = 5  # of an array in Hugging Face's datasets


class Plan:
    """Fields by their feature's name. Making it tells `job` what is left out, renamed and changed."""

    def __init__(self, source: Source, job: ExportContext) -> None:
        self.fps = timing.chosen_fps(source, job)
        self.is_restamped = timing.has_own_times(source, self.fps)
        self.has_events = language.has_events(source)
        self.has_persistent = language.has_persistent(source)

        fields = recorded_fields(source)
        kept = [f for f in fields if f.role != "next_observation" and f.width and len(f.shape) <= _MOST_AXES]
        job.left_out += [field.name for field in fields if field not in kept] + list(source.episode_fields)
        job.leave_out_finals(source)

        named = job.rename([field for field in kept if not self._is_written_anew(field)], _name)
        self.cameras = {name: field for name, field in named.items() if is_video(field)}
        self.copied = {name: copyable_stream(source, field) for name, field in self.cameras.items()}
        self.depths = {name: field for name, field in named.items() if depth.is_depth(field)}
        self.columns = {n: f for n, f in named.items() if n not in self.cameras and n not in self.depths}
        self._depth_units = {name: depth.unit_of(field, job.metadata) for name, field in self.depths.items()}
        states = [] if STATE in named else [find_field(source.fields, key).name for key in job.state_keys]
        self.made = MadeColumns(source, self.fps, states)
        job.notes += self._notes(source)

    def _is_written_anew(self, field: Field) -> bool:
        if field.name == EVENTS:
            return self.has_events
        if field.name == "task_index":
            return bool(field.labels)
        if field.name == "timestamp" and field.kind == "array" and field.width == 1:
            return not self.is_restamped
        return field.name in COUNTERS and field.dtype.startswith("int")

    def _notes(self, source: Source) -> list[str]:
        notes = []
        if self.is_restamped:
            notes.append("timestamp is not the frame's number over the fps, and is kept as source_timestamp.")
        if empty := len(source.episodes) - len(self.made.numbers):
            notes.append(
                f"LeRobot cannot hold an episode without steps, so {counted(empty, 'episode')} went."
            )
        copied = [field.name for name, field in self.cameras.items() if self.copied[name]]
        if copied:
            notes.append(f"The packets of video are copied, with no loss: {listing(copied)}.")
        if len(copied) < len(self.cameras):
            which = "The other cameras" if copied else "Cameras"
            notes.append(f"{which} become H.264 video at CRF {videos.CRF}, which is lossy.")
        notes += [depth.note(field, self._depth_units[name]) for name, field in self.depths.items()]
        if images := [field.name for field in self.columns.values() if field.kind == "image"]:
            notes.append(
                "Images that are neither depth nor uint8 [height, width, 3] stay arrays, which LeRobot's "
                f"policies do not take for cameras: {listing(images)}."
            )
        if halves := [field.name for field in self.columns.values() if field.dtype == "float16"]:
            notes.append(f"float16 is written as float32: {listing(halves)}.")
        if STATE not in self.columns and STATE not in self.made.fields:
            notes.append(
                "There is no observation.state, which LeRobot's policies read: --obs-keys joins one."
            )
        return notes

    def table_features(self) -> dict[str, dict[str, Any]]:
        """The entries of `meta/info.json` for all but the videos."""
        features = {name: _feature(field) for name, field in (self.columns | self.made.fields).items()}
        features |= {
            name: depth.feature(field, self._depth_units[name]) for name, field in self.depths.items()
        }
        if self.has_persistent:
            features[PERSISTENT] = language.FEATURE
        if self.has_events:
            features[EVENTS] = language.FEATURE
        return features


def _name(field: Field) -> str:
    """LeRobot gives some names a meaning of its own."""
    name = feature_name(field)
    return f"source_{name}" if name in (*COUNTERS, EVENTS, PERSISTENT) else name


def _feature(field: Field) -> dict[str, Any]:
    dtype = {"str": "string", "float16": "float32"}.get(field.dtype, field.dtype)
    return {"dtype": dtype, "shape": field.shape or (1,), "names": field.columns}
