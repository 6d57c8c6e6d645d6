"""The exceptions that users see. Their messages name the cause and, where there is one, the fix."""

import difflib
import importlib
from collections.abc import Iterable
from typing import Any


class KgError(Exception):
    """The root of every error that conceptdialog raises on purpose."""


class InputError(KgError):
    """A file, name or option cannot be used as given."""


class NotFound(InputError):
    """Something that was asked for by name does not exist."""


class ServerError(KgError):
    """Neo4j cannot be started or reached, or holds no usable graph."""


class QueryTimeout(KgError):
    """A query ran past its time limit."""


class GraphChanged(KgError):
    """The facts are no longer those that the caller pinned."""


def unknown(kind: str, name: str, known: Iterable[str]) -> NotFound:
    """The error for a name that does not exist, with the nearest that do.

    >>> print(unknown("relation", "UsedFro", ["IsA", "UsedFor"]))
    unknown relation 'UsedFro'; did you mean UsedFor?
    """
    names = {each.casefold(): each for each in known}
    if near := difflib.get_close_matches(name.casefold(), names, n=5):
        return NotFound(f"unknown {kind} {name!r}; did you mean {', '.join(names[each] for each in near)}?")
    choices = f"choose from {', '.join(sorted(names.values())[:40])}" if names else "there are none yet"
    return NotFound(f"unknown {kind} {name!r}; {choices}")


def within(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} must be from {low:,} to {high:,}, not {value}")


def optional(module: str) -> Any:
    """Import a library that comes with the extra of the same name."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise KgError(f'this needs {module}: in the checkout, run pip install ".[{module}]"') from error
