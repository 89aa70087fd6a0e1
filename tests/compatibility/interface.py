"""The public interface, one promise a line. `python -m tests.compatibility.interface` adds the new ones."""

import inspect
from pathlib import Path

import msgspec
import typer

import epistore
import epistore.batches
import epistore.extend
import epistore.schemas.differences
import epistore.schemas.run_reports
from epistore import datasets
from epistore.cli.main import app
from epistore.jobs.fit_norm import Fitted
from epistore.schemas import findings, reports
from epistore.schemas.source import Origin
from epistore.store.episode import Episode

RECORD = Path(__file__).with_name("interface.txt")


def _parameters(name, function):
    """A new parameter without a default would break callers, so all that are required share one line."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in ("self", "cls")]
    required = [
        p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    ]
    yield f"{name}({', '.join(required)})"
    for place, p in enumerate(parameters):
        if p.name not in required:
            default = getattr(p.default, "__name__", None) or repr(p.default)
            yield f"{name} {'*' if p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) else place}: {p.name}={default}"


def _members(name, value):
    if inspect.isfunction(value):
        yield from _parameters(name, value)
        return
    yield name
    for owner in (
        owner for owner in getattr(value, "__mro__", ()) if owner.__module__.startswith("epistore")
    ):
        if issubclass(value, Exception):
            yield from (f"{name} is a {base.__name__}" for base in owner.__bases__)
        for key in (key for key in vars(owner) if key == "__init__" or not key.startswith("_")):
            member = getattr(value, key)
            is_own = inspect.isfunction(member) or inspect.ismethod(member)
            yield from _parameters(f"{name}.{key}", member) if is_own else [f"{name}.{key}"]


def promises():
    lines = {f"finding {kind}" for kind in findings.KINDS}
    for module in (epistore, datasets):
        lines |= {line for name in module.__all__ for line in _members(name, getattr(module, name))}
    for prefix, module in (("batches", epistore.batches), ("extend", epistore.extend)):
        for name in module.__all__:
            lines |= {f"{prefix}.{name}", *_members(f"{prefix}.{name}", getattr(module, name))}
    for module in (epistore.schemas.differences, epistore.schemas.run_reports):
        for struct in vars(module).values():
            lines |= {f"JSON {struct.__name__}.{key}" for key in getattr(struct, "__struct_fields__", ())}
    lines |= {*_members("Episode", Episode), *_members("Fitted", Fitted)}
    lines |= {
        f"Recipe: {name}={value!r}" for name, value in msgspec.structs.asdict(epistore.Recipe()).items()
    }
    for struct in (*vars(reports).values(), findings.Finding, findings.Skipped, Origin):
        lines |= {f"JSON {struct.__name__}.{key}" for key in getattr(struct, "__struct_fields__", ())}
    for name, command in typer.main.get_command(app).commands.items():
        flags = (
            flag for p in command.params for flag in (*p.opts, *p.secondary_opts) if flag.startswith("-")
        )
        lines |= {f"epistore {name} {flag}" for flag in flags}
    return lines


if __name__ == "__main__":
    recorded = RECORD.read_text().splitlines() if RECORD.exists() else []
    RECORD.write_text("\n".join(sorted({*recorded, *promises()})) + "\n")
