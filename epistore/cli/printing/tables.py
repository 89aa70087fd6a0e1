"""The look of every table."""

from rich.table import Column, Table


def table(first: str, *columns: Column) -> Table:
    """`first` is the head of a column of names, which are folded if they do not fit."""
    return Table(Column(first, overflow="fold"), *columns, box=None, pad_edge=False, header_style="bold")


def numbers(*heads: str) -> list[Column]:
    return [Column(head, justify="right", no_wrap=True) for head in heads]
