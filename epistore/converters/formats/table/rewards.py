"""Tables that log a reward on arrival, so that the first row of each episode has none."""

import numpy as np

from epistore.converters.formats.table.episodes import Arrangement
from epistore.converters.formats.table.parsing import ParsedTable
from epistore.schemas.fields import Ints
from epistore.schemas.source import Account


def settle_first_rewards(table: ParsedTable, plan: Arrangement, label: str, account: Account) -> Ints | None:
    """Takes empty first rewards out of the table's gaps, if every episode has one.

    Returns the row of each step's reward, where that is not the step's own row.
    """
    gaps = table.gaps.get("reward")
    if not gaps:
        return None
    firsts = plan.rows(np.append(0, plan.ends[:-1])).tolist()
    if not all(row in gaps for row in firsts) or len(gaps) == len(table.rows):
        return None
    for row in firsts:
        del gaps[row]
    if (plan.final_rows < 0).any() or not gaps.keys().isdisjoint(plan.final_rows.tolist()):
        account.warn(
            "ambiguous",
            f"{label}: the first reward of each episode is empty, and is stored as 0. The other rewards stay "
            "in their rows, though each may be for the action of the row before.",
        )
        return None
    account.note("Each episode's first row has no reward, so a step gets the reward of the row after it.")
    rows: Ints = np.roll(plan.rows(np.arange(plan.ends[-1])), -1)
    rows[plan.ends - 1] = plan.final_rows
    return rows
