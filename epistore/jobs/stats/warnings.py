"""What `fit-norm` warns of, whichever the trainer."""

from epistore.converters.trainers import TRAINERS
from epistore.converters.trainers.fit import Fit
from epistore.converters.trainers.formulas import blow_ups
from epistore.prep.observations import find_fields
from epistore.schemas.fields import short_name
from epistore.schemas.source import Source
from epistore.schemas.stats import Stats
from epistore.schemas.wording import counted
from epistore.store.reader import Store


def left_out_warnings(source: Source, stats: Stats) -> list[str]:
    found = [finding.message for finding in source.account.findings]
    found += [f"Skipped {skip.file} {skip.episode or ''}: {skip.reason}" for skip in source.account.skipped]
    for name, field in source.fields.items():
        if name in stats.fields:
            values = stats[name].count * field.width
            if missing := values - int(stats[name].finite.sum()):
                where = "`epistore inspect` tells where"
                found.append(f"{name} has NaN or infinity in {counted(missing, 'value')}, left out; {where}.")
        elif field.kind == "array" and field.role != "next_observation":
            found.append(f"{name} has {field.width:,} dimensions, too many for statistics.")
    return found


def order_warnings(source: Source, keys: tuple[str, ...]) -> list[str]:
    """Stores that disagree hand no order down, and their datasets would join another than the file."""
    warnings = []
    for store in (member for member in source.members() if isinstance(member, Store)):
        own = tuple(key for key in store.manifest.obs_keys if f"obs/{key}" not in source.account.left_out)
        if own != keys:
            warnings.append(
                f"The observations are joined as {','.join(keys)}, but {store.label} has {','.join(own)}. "
                "Choose with --obs-keys."
            )
    return warnings


def state_warnings(fit: Fit) -> list[str]:
    """The default state does not follow `--obs-keys`, which is easily missed where it has several fields."""
    names = tuple(short_name(field.name) for field in fit.states)
    if fit.state_keys or len(names) < 2 or names == fit.obs_keys:
        return []
    return [
        f"The state is joined as {','.join(names)}, but the observations as {','.join(fit.obs_keys)}. "
        "Choose with --state-keys."
    ]


def blow_up_warnings(fit: Fit, trainer: str, mode: str | None) -> list[str]:
    """For every mode that the trainer may use, unless one is named. Ours is minmax unless told."""
    own, fields = TRAINERS[trainer], fit.source.fields
    modes = own.modes if mode is None and trainer != "native" else {fit.mode: own.modes[fit.mode]}
    observed = [f for f in fields.values() if f.role == "observation" and f.kind == "array"]
    if own.observes != "all":
        observed = (
            fit.states
            if own.observes == "state"
            else find_fields(fields, fit.obs_keys, "array", "--obs-keys")
        )
    judged = [(field, fit.stats[field.name]) for field in observed if field.name in fit.stats.fields]
    judged += [(fields["action"], fit.action)] if "action" in fit.stats.fields else []
    return [warning for field, stats in judged for warning in blow_ups(trainer, modes, field, stats)]
