"""Subgraphs as PyG batches."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from kg.common.tables import Table
from kg.dialogs import Dialog
from kg.errors import InputError
from kg.subgraphs.expand import RoundArrays
from kg.subgraphs.service import Subgraphs
from loaders.features.vectors import find_vector

if TYPE_CHECKING:
    from torch_geometric.data import Batch


class GraphBatcher:
    """Turns dialogs into one PyG `Batch` with a graph a round, in order.

    Each graph has `x` (concept vectors), `concept` (ids), `is_seed`, `edge_index`, `edge_type` and `edge_score`.
    A concept that the table lacks takes the mean of its words' vectors; failing that, the mean of its neighbours
    in the round's subgraph; failing that, zeros.

    `shuffle` is the seed of a control with no true facts (see `_shuffled`). `edge_types` numbers the types of
    message by these names, as a model trained on another graph does.
    """

    def __init__(
        self,
        subgraphs: Subgraphs,
        vectors: Table | None = None,
        *,
        reverse: bool = False,
        shuffle: int | None = None,
        edge_types: Sequence[str] | None = None,
    ) -> None:
        self.subgraphs = subgraphs
        self.vectors = vectors or subgraphs.vectors()
        self.reverse, self.shuffle = reverse, shuffle
        own = subgraphs.pin.edge_types()
        self.edge_types = list(edge_types or own)
        if strange := set(subgraphs.pin.options.relations).difference(self.edge_types):
            raise InputError(f"these subgraphs hold relations that the model has not met: {', '.join(sorted(strange))}")
        number = {name: n for n, name in enumerate(self.edge_types)}
        self._renumbered = None if own == self.edge_types else np.array([number.get(name, -1) for name in own])
        # The vectors of the concepts met so far, packed so that they stay in the processor's cache.
        self._slot = np.full(subgraphs.pin.concepts, -1, np.int32)
        self._x = np.zeros((0, self.vectors.info.dim), np.float32)
        self._found = np.zeros(0, bool)

    def __call__(self, dialogs: Sequence[Dialog], upcoming: Sequence[Dialog] = ()) -> "Batch":
        """If any dialog is not cached, thousands of `upcoming` are built along with it."""
        from torch_geometric.data import Batch, Data

        arrays = self.subgraphs.arrays(dialogs, upcoming, reverse=self.reverse)
        if self._renumbered is not None:
            arrays = arrays._replace(edge_type=self._renumbered[arrays.edge_type])
        if self.shuffle is not None:
            arrays = _shuffled(arrays, self.shuffle)
        slots = self._slots(arrays.concept)
        x = torch.from_numpy(self._x).index_select(0, torch.from_numpy(slots))
        edge_index = torch.from_numpy(arrays.edge_index)
        if not (found := self._found[slots]).all():
            _fill_from_neighbours(x, torch.from_numpy(found), edge_index)
        if self.shuffle is not None:
            bridges = np.flatnonzero(~arrays.is_seed)
            rows = _scrambled(arrays.concept[bridges], self.shuffle) % np.uint64(self.vectors.info.count)
            x[bridges] = torch.from_numpy(self.vectors.values[rows]).float()
        nodes = {"x": x, "concept": torch.from_numpy(arrays.concept), "is_seed": torch.from_numpy(arrays.is_seed)}
        edges = {
            "edge_index": edge_index,
            "edge_type": torch.from_numpy(arrays.edge_type),
            "edge_score": torch.from_numpy(arrays.edge_score),
        }
        node_ptr, edge_ptr = torch.from_numpy(arrays.node_ptr), torch.from_numpy(arrays.edge_ptr)
        owner = torch.from_numpy(np.repeat(np.arange(len(node_ptr) - 1), np.diff(arrays.node_ptr)))
        batch = Batch(_base_cls=Data, **nodes, **edges, batch=owner, ptr=node_ptr)
        # What `Batch.from_data_list` records so that the batch can be taken apart. Calling it would cost more
        # than all the rest, since the arrays arrive joined.
        batch._num_graphs = len(node_ptr) - 1
        batch._slice_dict = dict.fromkeys(nodes, node_ptr) | dict.fromkeys(edges, edge_ptr)
        batch._inc_dict = dict.fromkeys([*nodes, *edges], torch.zeros_like(node_ptr[1:]))
        batch._inc_dict["edge_index"] = node_ptr[:-1]
        return batch

    def coverage(self) -> float:
        """The share of the concepts met so far that have a vector of their own or from their words."""
        return float(self._found.mean()) if len(self._found) else 1.0

    def _slots(self, concepts: np.ndarray) -> np.ndarray:
        slots = self._slot[concepts]
        if not len(new := np.unique(concepts[slots < 0])):
            return slots
        used, found = len(self._found), np.zeros(len(new), bool)
        if used + len(new) > len(self._x):
            self._x = np.concatenate([self._x, np.zeros((used + len(new), self._x.shape[1]), np.float32)])
        for row, uri in enumerate(self.subgraphs.uris(new)):
            if (vector := find_vector(self.vectors, uri)) is not None:
                self._x[used + row], found[row] = vector, True
        self._slot[new] = used + np.arange(len(new))
        self._found = np.concatenate([self._found, found])
        return self._slot[concepts]


def _scrambled(numbers: np.ndarray, seed: int) -> np.ndarray:
    mixed = (numbers.astype(np.uint64) + np.uint64(seed + 1)) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(32)


def _shuffled(arrays: RoundArrays, seed: int) -> RoundArrays:
    """Deals each round's messages out to its seeds anew, and the caller gives each bridge a random concept's vector.

    Seeds, degrees and the counts of relations stay. The order comes from the round's own concepts, so no other
    round or dialog affects it.
    """
    source, target = arrays.edge_index
    facts = np.flatnonzero(source != target)
    rounds = np.repeat(np.arange(len(arrays.edge_ptr) - 1, dtype=np.uint64), np.diff(arrays.edge_ptr))[facts]
    keys = _scrambled((arrays.concept[source[facts]] << 32) + arrays.concept[target[facts]], seed)
    order = np.arange(len(source))
    order[facts] = facts[np.argsort((rounds << np.uint64(32)) + keys, kind="stable")]
    return arrays._replace(
        edge_index=np.stack([source[order], target]),
        edge_type=arrays.edge_type[order],
        edge_score=arrays.edge_score[order],
    )


def _fill_from_neighbours(x: torch.Tensor, found: torch.Tensor, edge_index: torch.Tensor) -> None:
    from torch_geometric.utils import scatter

    both = torch.cat([edge_index, edge_index.flip(0)], 1)
    source, target = both[:, found[both[0]] & ~found[both[1]]]
    lacking, row = target.unique(return_inverse=True)
    x[lacking] = scatter(x[source], row, dim_size=len(lacking), reduce="mean")
