"""The public Python modules' names, with each function's arguments and each class's members."""

import dataclasses
import enum
import importlib
import inspect
import multiprocessing
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

NEEDS = " needs: "
PROTOCOLS = {"call", "len", "iter", "next", "getitem", "enter", "exit", "dlpack", "await"}


def arguments(name: str, function: Any) -> Iterator[str]:
    """One entry for each fact, so that a new optional argument takes none away."""
    try:
        parameters = [
            p for p in inspect.signature(function).parameters.values() if p.name != "self"
        ]
    except ValueError:
        return
    needed = []
    for position, p in enumerate(parameters):
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            yield f"{name} takes {'*' if p.kind == p.VAR_POSITIONAL else '**'}"
            continue
        place = "" if p.kind == p.KEYWORD_ONLY else f" at {position}"
        yield f"{name} takes {'a value' if p.kind == p.POSITIONAL_ONLY else p.name}{place}"
        if p.default is p.empty:
            needed.append(p.name)
        elif isinstance(p.default, int | float | str | tuple | None):
            yield f"{name} defaults to {p.name}={p.default!r}"
    yield f"{name}{NEEDS}{' '.join(needed) or '-'}"


def needs_less(promised: str, offered: set[str]) -> bool:
    """Whether the entry is gone only because an argument became optional."""
    name, mark, needed = promised.partition(NEEDS)
    now = [entry.partition(NEEDS)[2] for entry in offered if mark and entry.startswith(name + mark)]
    return any(set(names.split()) <= {*needed.split(), "-"} for names in now)


def is_ours(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith(("ingot", "triton_python"))


def is_public(name: str) -> bool:
    return not name.startswith("_") or (name.endswith("__") and name.strip("_") in PROTOCOLS)


def members(name: str, kind: type) -> Iterator[str]:
    for base in kind.__mro__[1:-1]:
        if is_public(base.__name__):
            yield f"{name} extends {base.__name__}"
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in kind)
        return
    constructor = inspect.getattr_static(kind, "__init__")
    if dataclasses.is_dataclass(kind) or issubclass(kind, tuple) or is_ours(constructor):
        yield from arguments(name, kind)
    for owner in filter(is_ours, kind.__mro__):
        for member in filter(is_public, [*vars(owner), *inspect.get_annotations(owner)]):
            yield f"{name}.{member}"
            if inspect.isroutine(found := getattr(kind, member, None)):
                yield from arguments(f"{name}.{member}", found)
        # Attributes that methods set on the object.
        with suppress(OSError, TypeError):
            for member in re.findall(
                r"\bself\.([a-z]\w*)(?::[^=\n]+)? = ", inspect.getsource(owner)
            ):
                yield f"{name}.{member}"


def module_entries(module: Any) -> Iterator[str]:
    for member in module.__all__:
        name, thing = f"python {module.__name__}.{member}", getattr(module, member)
        yield name
        if is_ours(thing) and inspect.isclass(thing):
            yield from members(name, thing)
        elif is_ours(thing) and callable(thing):
            yield from arguments(name, thing)


def entries(packages: Path, root: Path) -> list[str]:
    """Of the package in `packages`, and of the module that a served model.py imports."""
    public = [path.stem for path in (packages / "ingot").glob("[a-z]*.py")]
    names = ["ingot", *(f"ingot.{stem}" for stem in public), "triton_python_backend_utils"]
    sys.path[:0] = map(str, [packages, root / "apps/serve/python", root / "apps/python"])
    # Nothing is called, so Ray need not be installed.
    sys.modules["ray"] = mock.MagicMock()
    return [entry for name in names for entry in module_entries(importlib.import_module(name))]


def entries_apart(packages: Path, root: Path) -> list[str]:
    """In a process of its own, which the stand-in for Ray ends with."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(entries, packages, root).result()
