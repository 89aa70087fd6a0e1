"""Gamepad logs as a source. Their rows are parsed once and spooled; frames are decoded as they are read."""

import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np

from epistore.converters.assembly.episodic import EpisodicSource
from epistore.converters.assembly.field_inference import FieldInference, Layout, Member
from epistore.converters.containers import archive
from epistore.converters.containers.media import video
from epistore.converters.containers.media.video_packets import PacketReader
from epistore.converters.containers.values import batched
from epistore.converters.formats.gamepad import files, footage, names
from epistore.converters.formats.gamepad.parsing import Piece, parse
from epistore.prep.actions.gamepad import Packing
from epistore.schemas.episodes import Episodes, picked
from epistore.schemas.errors import DataError, UnrelatedFile, UsageError
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.packets import CodedFrame
from epistore.schemas.parts import narrowed
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.schemas.wording import counted, listing

_BATCH = 64  # logs in one task


def scan(path: Path, context: ScanContext) -> Source:
    recipe, account, label = context.recipe, Account(), str(path)
    packing = Packing(names.button_names(recipe.buttons), recipe.layout)
    if len(set(packing.buttons)) < len(packing.buttons):
        raise UsageError(f"--buttons names a button twice: {', '.join(packing.buttons)}.")
    if recipe.videos is not None and not Path(recipe.videos).expanduser().is_dir():
        raise UsageError("--videos must name a folder.", file=recipe.videos)
    folder = path if path.is_dir() else None
    others: list[str] = []
    if folder is None and archive.is_tar(path):
        folder = Path(tempfile.mkdtemp(dir=context.scratch))
        not_unpacked = archive.unpack(path, folder, (*files.TABLES, ".json", *video.SUFFIXES))
        others = [f"{label}/{name}" for name in not_unpacked]
    if folder is None:
        logs = [files.single_log(path)]
    else:
        logs = files.find_logs(str(folder), label, recipe.gamepad_table, others, set())
    pieces, unrelated = list[Piece](), list[DataError]()
    for parsed in context.map(parse, list(batched(logs, _BATCH))):
        pieces += parsed.pieces
        unrelated += parsed.unrelated
        account.extend(parsed.account)
    if folder not in (None, path):  # what was unpacked is spooled now, but for the videos
        for log in logs:
            Path(log.table).unlink(missing_ok=True)
    if not pieces:
        if folder not in (None, path) and unrelated and not account.skipped:
            raise _other_archive(unrelated)
        raise _nothing(account, unrelated, others)
    account.ignored += others + [str(error.file) for error in unrelated]
    account.companions |= {p for log in logs if not folder for p in (log.metadata, *log.videos) if p}
    account.companions |= {str(piece.footage.path) for piece in pieces if piece.footage}
    if chunks := [log for log in logs if log.is_chunk]:
        processed = sum(log.table.endswith("processed.parquet") for log in chunks)
        account.note(
            f"Read {counted(len(chunks), 'chunk')}: {processed:,} from the processed table, the rest raw."
        )
    layout = _layout(label, pieces, packing, context, account)
    origin = Origin(
        label, "gamepad", metadata={"gamepad": {"layout": packing.layout, "buttons": list(packing.buttons)}}
    )
    return GamepadSource(layout, [pieces[index] for index in layout.kept], packing, origin, account)


def _other_archive(unrelated: list[DataError]) -> DataError:
    return UnrelatedFile(
        "its tables are no gamepad logs, and only those are read from inside an archive.",
        "Unpack it with `tar -xf`, and name the folder.",
        details=[f"{error.file}: {error.cause}" for error in unrelated[:1]],
    )


def _nothing(account: Account, unrelated: list[DataError], others: list[str]) -> DataError:
    if len(account.skipped) == 1:
        return DataError(account.skipped[0].reason, file=account.skipped[0].file)
    if account.skipped:
        return DataError("no log is usable.", details=[f"{s.file}: {s.reason}" for s in account.skipped[:3]])
    return unrelated[0] if unrelated else UnrelatedFile(f"it holds no gamepad log, only: {listing(others)}.")


def _layout(
    label: str, pieces: list[Piece], packing: Packing, context: ScanContext, account: Account
) -> Layout:
    survey = FieldInference(label, context.recipe, account)
    for piece in pieces:
        members = [Member("action", "action", "float32", (piece.length, len(packing.columns)))]
        members += [
            Member(*key, dtype, (piece.length, *shape[1:]))
            for key, (*_, dtype, shape) in piece.block.fields.items()
        ]
        if piece.footage:
            shape = (piece.length, *piece.footage.size, 3)
            members.append(Member(footage.FIELD, footage.FIELD, "uint8", shape, piece.footage.coding))
        survey.add(piece.name, piece.length, survey.wanted(members))
    layout = survey.layout()
    if "action" in layout.fields:
        layout.fields["action"] = layout.fields["action"].replace(columns=packing.columns)
    return layout


class GamepadSource(EpisodicSource):
    def __init__(
        self, layout: Layout, pieces: list[Piece], packing: Packing, origin: Origin, account: Account
    ) -> None:
        episodes = Episodes.of(
            layout.lengths,
            [piece.name for piece in pieces],
            games=[p.game for p in pieces],
            tasks=[p.task for p in pieces],
        )
        super().__init__(layout, episodes, origin, account)
        self._pieces, self._packing, self._video = pieces, packing, video.VideoReader()
        self._packets = PacketReader()

    def read_member(self, episode: int, field: Field, rows: tuple[int, int] | None) -> Array:
        piece = self._pieces[episode]
        block = piece.block
        start, stop = rows or (0, piece.length)
        span = piece.first + start, piece.first + stop
        result = field.empty(stop - start)
        if field.name == footage.FIELD and (frames := piece.footage):
            return self._video.read_at(frames.path, frames.frames(start, stop), result, frames.prepare)
        if field.name != "action":
            return block.spool.get(block.fields[field.name, field.source_name or field.name], span)
        buttons, sticks = self._packing.places
        down = block.spool.get(block.buttons, span)
        if down.dtype == np.uint8:
            down = np.unpackbits(down.ravel()).reshape(len(down), -1)[:, : len(self._packing.buttons)]
        result[:, buttons], result[:, sticks] = down, block.spool.get(block.sticks, span)
        return result

    def member_packets(self, episode: int, field: Field, start: int, stop: int) -> list[CodedFrame]:
        frames = self._pieces[episode].footage
        assert frames is not None
        return self._packets.read_at(frames.path, frames.frames(start, stop))

    def attributes(self, episode: int) -> dict[str, Any]:
        piece = self._pieces[episode]
        return dict(piece.block.spool.get_json(*piece.attributes))

    def take_episodes(self, chosen: Ints) -> Self:
        part = narrowed(self, chosen)
        part._pieces = picked(self._pieces, chosen)
        return part

    def close(self) -> None:
        self._video.close()
        self._packets.close()
