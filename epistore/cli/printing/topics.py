"""The topics of the bags that were inspected, whether or not they became fields."""

import statistics
from typing import Any

from rich.console import Console
from rich.table import Column

from epistore.cli.printing.tables import numbers, table
from epistore.schemas.reports import Report
from epistore.schemas.wording import counted, printable

_MOST_TOPICS = 200


def show_topics(out: Console, report: Report) -> None:
    """Over several bags, the sum of the counts and the median of the rates."""
    topics: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for origin in report.sources:
        for name, about in origin.metadata.get("topics", {}).items():
            topics.setdefault((name, about["type"]), []).append(about)
    rows = table("topic", Column("type", overflow="fold"), *numbers("messages", "Hz"))
    for name, kind in sorted(topics)[:_MOST_TOPICS]:
        count = sum(about["count"] for about in topics[name, kind])
        rate = statistics.median(about["rate"] for about in topics[name, kind])
        rows.add_row(printable(name), printable(kind), f"{count:,}", f"{rate:,.1f}" if rate else "")
    out.print(rows)
    if len(topics) > _MOST_TOPICS:
        out.print(f"And {counted(len(topics) - _MOST_TOPICS, 'more topic')}: see --json.")
