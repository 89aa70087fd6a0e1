"""The codecs, and which of them a field gets."""

from collections.abc import Iterable

from epistore.schemas.errors import UsageError
from epistore.schemas.fields import TEXT, Field
from epistore.schemas.recipe import Recipe
from epistore.store.arrays.spec import ArraySpec
from epistore.store.codecs.base import Codec
from epistore.store.codecs.jpeg import Jpeg
from epistore.store.codecs.lz4 import Lz4
from epistore.store.codecs.raw import RAW, Raw
from epistore.store.codecs.text import Text
from epistore.store.codecs.video.codec import Video
from epistore.store.codecs.zstd import Zstd

CODECS: dict[str, type[Codec]] = {codec.name: codec for codec in (Raw, Zstd, Lz4, Jpeg, Video, Text)}


def codec_of(spec: ArraySpec) -> Codec:
    """With its default settings."""
    return CODECS[spec.encoding]()


def plain_codec(dtype: str) -> Codec:
    return Text() if dtype == TEXT else RAW


def choose_codec(field: Field, recipe: Recipe) -> Codec:
    if field.kind != "image" or recipe.images == "raw":
        return plain_codec(field.dtype)
    if recipe.images == "video":
        return Video.of(field, recipe) if Video.fits(field) else Lz4()
    may_lose = recipe.images == "jpeg" or (recipe.images == "auto" and field.coding is not None)
    return Jpeg.of(field, recipe) if may_lose and Jpeg.fits(field) else Lz4()


def refusal(field: Field, recipe: Recipe) -> str | None:
    """Why a field is not stored as the recipe asks, if it is not."""
    if recipe.images == "jpeg" and field.kind == "image" and not Jpeg.fits(field):
        return f"{field.name} stays lossless: JPEG is only for uint8 pictures of 1 or 3 channels."
    if recipe.images == "video" and field.kind == "image" and not Video.fits(field):
        return f"{field.name} stays lossless: video is only for uint8 pictures of 1 or 3 channels."
    return None


def check_options_apply(recipe: Recipe, specs: Iterable[ArraySpec]) -> None:
    encodings = {spec.encoding for spec in specs}
    if recipe.quality and Jpeg.name not in encodings:
        raise UsageError("--quality applies only to JPEG, and nothing is stored so.", "Add --images jpeg.")
    if (recipe.crf or recipe.keyframes) and Video.name not in encodings:
        cause = "--crf and --keyframes apply only to video, and nothing is stored so."
        if recipe.images == "video":
            raise UsageError(cause, "Leave them out.")
        raise UsageError(cause, "Add --images video.", flags=["--images", "video"])
