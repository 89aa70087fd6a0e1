"""`help()` is enough: every public name has a docstring, which describes each argument, and examples run."""

import doctest
import inspect
import re
import shutil
from functools import cached_property, partial
from typing import Any, is_typeddict

import numpy as np
import pytest
from torch.utils.data import DataLoader

import epistore
from epistore import batches, datasets, extend
from epistore.store.episode import Episode

MODULES = (epistore, batches, datasets, extend)
EXPORTED = {name: getattr(module, name) for module in MODULES for name in module.__all__}


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("epistore")


def public_members(cls):
    """The methods and properties that epistore gives a class, inherited ones included."""
    names = {name for owner in cls.__mro__ if is_ours(owner) for name in vars(owner)}
    for name in sorted(name for name in names if not name.startswith("_")):
        member = getattr(cls, name)
        if isinstance(member, property | cached_property) or (inspect.isroutine(member) and is_ours(member)):
            yield name, member


def public_objects():
    for name, value in (EXPORTED | {"Episode": Episode}).items():
        if is_ours(value):
            yield name, value
            if inspect.isclass(value):
                yield from ((f"{name}.{key}", member) for key, member in public_members(value))


PUBLIC = dict(public_objects())


def docstring(value):
    """A method may inherit its docstring. A class has its own, and that of its constructor."""
    if not inspect.isclass(value):
        return inspect.getdoc(value) or ""
    if not value.__doc__ or value.__doc__.startswith(f"{value.__name__}("):  # as a dataclass makes one up
        return ""
    constructor = value.__init__.__doc__ if is_ours(value.__init__) else None
    return f"{inspect.cleandoc(value.__doc__)}\n\n{inspect.cleandoc(constructor or '')}"


def parameters(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, BaseException)):
        return []  # a property, or an error, which users catch and do not construct
    if is_typeddict(value):
        return [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in value.__annotations__]
    return [p for p in inspect.signature(value).parameters.values() if p.name != "self"]


def entries(text, heading):
    sections = re.findall(rf"^{heading}:\n((?: .*\n?)+)", text, re.MULTILINE)
    return set(re.findall(r"^    \*{0,2}(\w+): \S", "\n".join(sections), re.MULTILINE))


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_describes_each_argument(name):
    text = docstring(PUBLIC[name])
    assert text, "it has no docstring"
    arguments = {p.name for p in parameters(PUBLIC[name])}
    assert entries(text, "Args") <= arguments
    assert arguments <= entries(text, "Args") | entries(text, "Attributes")  # a record's are its attributes


def test_keyword_options_are_typed():
    options = {name: p for name in PUBLIC for p in parameters(PUBLIC[name]) if p.name == "options"}
    assert "convert" in options
    assert [name for name, p in options.items() if p.annotation in (Any, "Any", p.empty)] == []


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if ">>>" in docstring(value)])
def test_the_example_runs(demo, request, name):
    """Examples run among the demo's files, with the public names and the usual imports at hand."""
    shutil.copytree(demo, ".", dirs_exist_ok=True)
    names = EXPORTED | {"epistore": epistore, "np": np, "DataLoader": DataLoader, "partial": partial}
    if name.startswith("Store."):
        names["store"] = epistore.open("reach.zarr")
    if name == "TaskDataset":
        names["tokenizer"] = request.getfixturevalue("smol")
    example = doctest.DocTestParser().get_doctest(docstring(PUBLIC[name]), names, name, None, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example).failed == 0
