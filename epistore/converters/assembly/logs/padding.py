"""Rows that are no steps: those that fill an episode up to the longest, and the one for its reset."""

import numpy as np

from epistore.converters.assembly.keys.naming import is_in_action
from epistore.converters.assembly.tables import Table
from epistore.schemas.fields import Array, role_of
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account

LENGTHS = {"length", "lengths", "episode_length", "episode_lengths", "ep_len", "ep_lens", "traj_lengths"}
LENGTHS |= {"seq_len", "seq_lens", "seq_length", "seq_lengths"}
MASKS = ("valid", "valids", "mask", "masks", "filled", "existence_mask", "attention_mask")
UNSURE_MASKS = ("mask", "masks")  # which may be the opposite of done
_FEWEST_BLANK = 3  # rows


def cut_padding(table: Table, recipe: Recipe, label: str, account: Account) -> None:
    """Ends one episode where its length or its mask says, if the actions after that are blank."""
    for key, steps in _stated_lengths(table).items():
        is_unsure = key.lower() in UNSURE_MASKS
        telling = [
            values
            for (name, path), values in table.arrays.items()
            if is_in_action(name)
            or recipe.is_action_key(path)
            or (is_unsure and role_of(name) == "observation")
        ]
        if telling and all(_is_blank(values[steps + len(values) - table.length :]) for values in telling):
            _keep_first(table, steps)
            account.warn("left_out", f"The rows of {label} that '{key}' marks as padding are left out.")
            return
        if not is_unsure and steps < table.length - 1:
            account.warn(
                "ambiguous",
                f"'{key}' of {label} gives an episode fewer steps than it has rows. The other rows may be "
                "padding, but their actions are not blank, so they are kept.",
            )


def doubt_blank_end(table: Table, label: str, account: Account) -> None:
    """Real vectors are hardly ever all zero, so such rows at the end were most likely never filled."""
    observed = [values for (name, _), values in table.arrays.items() if role_of(name) == "observation"]
    acted = [values for (name, _), values in table.arrays.items() if name == "action"]
    vectors = [values for values in observed if values.dtype.kind == "f" and values[:1].size > 1]
    starts_filled = any(not _is_blank(values[:1]) for values in vectors)
    if starts_filled and all(_is_blank(values[-_FEWEST_BLANK:]) for values in observed + acted):
        account.warn(
            "ambiguous",
            f"Steps of {label} end in rows whose observations and actions are all blank. They are kept as "
            "steps. If they are padding, save each episode's `length`, or a buffer's `size`, beside them.",
        )


def doubt_reset_row(table: Table, label: str, account: Account) -> None:
    """Logs of dm_env's time steps, as Dreamer and DrQ save them, start with a row that has no action."""
    arrays = {name: values for (name, _), values in table.arrays.items()}
    if not {"action", "reward", "discount"} <= arrays.keys():
        return
    action, reward = arrays["action"], arrays["reward"]
    starts_blank = action.dtype.kind == "f" and _is_blank(action[:1]) and _is_blank(reward[:1])
    if starts_blank and not _is_blank(action[1:2]) and not _is_blank(action[-1:]):
        shifts = ",".join(f"{name}=1" for name in ("action", "reward", "discount", "done") if name in arrays)
        account.warn(
            "ambiguous",
            f"An episode of {label} starts with a blank action and reward. If each row has the action "
            f"that led to its observation, add --shift {shifts} to pair it with the next one.",
        )


def _stated_lengths(table: Table) -> dict[str, int]:
    """By key, what the episode says of its number of steps, where that is less than its rows."""
    stated = {
        key: int(value)
        for key, value in table.attributes.items()
        if key.lower() in LENGTHS and type(value) in (int, float) and float(value).is_integer()
    }
    for (_, key), values in table.arrays.items():
        if key.lower() in MASKS and values.dtype != object and table.has_one_a_step(values):
            valid = values.ravel() > 0.5
            if valid[: valid.sum()].all():
                stated[key] = int(valid.sum())
    return {key: steps for key, steps in stated.items() if 0 < steps < table.length}


def _is_blank(rows: Array) -> bool:
    return rows.dtype.kind in "biuf" and bool(((rows == 0) | np.isnan(rows)).all())


def _keep_first(table: Table, steps: int) -> None:
    for key, values in table.arrays.items():
        if len(values) in (table.length, table.length + 1):
            table.arrays[key] = values[: steps + len(values) - table.length]
    table.faults = {row: fault for row, fault in table.faults.items() if row <= steps}
    table.length = steps
