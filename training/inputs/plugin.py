"""A knowledge encoder by name, or from the user's own file."""

import importlib.util
import sys
from pathlib import Path

from encoders.knowledge import GNNS, MakeGNN
from kg.errors import InputError, unknown

OWN = "own"  # what a run records in the place of a user's class, since opening a run never runs code


def choose_gnn(gnn: str | MakeGNN) -> tuple[str, MakeGNN]:
    """`gnn` is a name, `FILE:CLASS` or a class. Returns the name that a run records, and the class."""
    if not isinstance(gnn, str):
        return OWN, gnn
    if gnn in GNNS:
        return gnn, GNNS[gnn]
    file, colon, name = gnn.rpartition(":")
    if not colon:
        raise unknown("GNN", gnn, [*GNNS, "FILE:CLASS"])
    path = Path(file).resolve()
    if not (path.is_file() and (spec := importlib.util.spec_from_file_location(path.stem, path)) and spec.loader):
        raise InputError(f"{file} is not a Python file")
    if (other := importlib.util.find_spec(path.stem)) and other.origin != str(path):
        raise InputError(f"{file} has the name of the module {other.origin}; rename it")
    sys.path.append(str(path.parent))  # Spawned processes import the class by its name.
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not callable(found := getattr(module, name, None)):
        raise InputError(f"{file} defines no class {name!r}")
    return OWN, found
