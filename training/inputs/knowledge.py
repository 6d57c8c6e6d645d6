"""The subgraphs and concept vectors of a training, and those of a finished run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import torch

from kg.common.files import PathLike, home_folder
from kg.common.progress import note
from kg.common.tables import Table
from kg.dialogs import Dialog
from kg.errors import InputError, NotFound
from kg.relations import choose_merged
from kg.subgraphs.bundle import Offline, open_bundle
from kg.subgraphs.cache import Cache
from kg.subgraphs.options import Pin
from kg.subgraphs.service import Subgraphs
from loaders.graphs import GraphBatcher
from training.runs import Run, RunInfo
from training.settings import SupervisedSettings

if TYPE_CHECKING:
    from kg.graph import Graph


def message_types(pin: Pin, relations: str) -> tuple[int, ...] | None:
    """The edge types of these relations, both ways, and `self`."""
    chosen = choose_merged(relations, pin.relations)
    if chosen == pin.relations:
        return None
    return tuple(n for n, name in enumerate(pin.edge_types()) if name.removeprefix("inv_") in (*chosen, "self"))


def edge_vectors(subgraphs: Subgraphs) -> torch.Tensor:
    """A row an edge type: the relation's vector, minus that for its inverse, and zeros for `self`."""
    table = subgraphs.relation_vectors()
    rows = table.positions(subgraphs.pin.relations)
    forward = torch.from_numpy(np.where(rows[:, None] >= 0, table.values[rows], 0)).float()
    return torch.cat([forward, -forward, torch.zeros_like(forward[:1])])


def batcher(subgraphs: Subgraphs, vectors: Table, settings: SupervisedSettings, pin: Pin) -> GraphBatcher:
    shuffle = settings.seed if settings.subgraphs == "shuffled" else None
    return GraphBatcher(subgraphs, vectors, shuffle=shuffle, edge_types=pin.edge_types())


def new_subgraphs(graph: "Graph | None", bundle: PathLike | None, options: Mapping[str, Any]) -> Subgraphs:
    if bundle and options:
        raise InputError("a bundle's subgraph options were fixed when it was exported")
    return open_bundle(bundle) if bundle else _connected(graph).pin(**options)


def subgraphs_of_run(
    run: Run, info: RunInfo, dialogs: Sequence[Dialog], graph: "Graph | None", bundle: PathLike | None
) -> Subgraphs:
    """The run's own while its bundle or the cache holds them all, which needs no server; else the present graph's."""
    assert info.pin is not None
    if bundle:
        found = open_bundle(bundle)
    else:
        home = graph.home if graph else home_folder()
        caches = Cache.of_home(home), *([Cache(Path(info.bundle))] if info.bundle else [])
        kept = (Subgraphs(info.pin, each, Offline("the cache", run.concepts)) for each in caches if each.path.exists())
        whole = (each for each in kept if dialogs and not each.missing(dialogs))
        found = next(whole, None) or _present(info.pin, _connected(graph))
    if changed := [name for name in Pin.__struct_fields__[:4] if getattr(found.pin, name) != getattr(info.pin, name)]:
        note(f"these subgraphs differ from those that the run was trained on, in: {', '.join(changed)}")
    return found


def _connected(graph: "Graph | None") -> "Graph":
    from kg.graph import connect

    return graph or connect()


def _present(pin: Pin, graph: "Graph") -> Subgraphs:
    options, state = msgspec.structs.asdict(pin.options), graph.state()
    options["relations"] = [name for name in pin.options.relations if name in state.facts.relations]
    if state.fingerprint == pin.fingerprint:
        try:
            return graph.pin(**options)
        except NotFound:  # The run was brought here without its embedding.
            pass
    return graph.pin(**options | {"embedding": None, "threshold": None})
