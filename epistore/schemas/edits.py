"""What an edits file asks for."""

import msgspec


class Edit(msgspec.Struct, frozen=True, omit_defaults=True):
    """The changes to one episode. What is None stays as it is.

    Attributes:
        episode: Its number or name in the sources.
        drop: Whether it is left out.
        start: The first step to keep.
        stop: The step after the last one to keep.
        task: What it was meant to do, in words.
        split: The split that it moves to.
        line: Where the file says so.
    """

    episode: int | str
    drop: bool = False
    start: int | None = None
    stop: int | None = None
    task: str | None = None
    split: str | None = None
    line: int | None = None


class EditsFile(msgspec.Struct, frozen=True):
    """A file as it was read. A store's recipe keeps its rows, so that they can be replayed without it."""

    path: str
    rows: tuple[Edit, ...]

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"{self.path!r} with {len(self.rows):,} rows"
