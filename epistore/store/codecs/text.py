"""Text, as UTF-8."""

from epistore.schemas.fields import Array
from epistore.store.codecs.blobs import BlobCodec
from epistore.store.codecs.rows import Bytes, Decoder


class Text(BlobCodec):
    name = "text"

    def encode(self, row: str) -> bytes:
        return row.encode("utf-8", "surrogatepass")

    def decoder(self, batch: Array) -> Decoder:
        def decode(data: Bytes, place: int) -> None:
            batch[place] = str(data, "utf-8", "surrogatepass")

        return decode
