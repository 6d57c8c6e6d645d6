"""Subgraphs as PyG batches."""

from collections.abc import Sequence

import numpy as np
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.utils import scatter

from kg.common.tables import Table
from kg.dialogs import Dialog
from kg.subgraphs.service import Subgraphs
from loaders.vectors import find_vector


class GraphBatcher:
    """Turns dialogs into one PyG `Batch` with a graph a round, in order.

    Each graph has `x` (concept vectors), `concept` (ids), `is_seed`, `edge_index`, `edge_type` and `edge_score`.
    A concept that the table lacks takes the mean of its words' vectors; failing that, the mean of its neighbours
    in the round's subgraph; failing that, zeros.
    """

    def __init__(self, subgraphs: Subgraphs, vectors: Table | None = None, *, reverse: bool = False) -> None:
        self.subgraphs = subgraphs
        self.vectors = vectors or subgraphs.vectors()
        self.reverse = reverse
        # The vectors of the concepts met so far, packed so that they stay in the processor's cache.
        self._slot = np.full(subgraphs.pin.concepts, -1, np.int32)
        self._x = np.zeros((0, self.vectors.info.dim), np.float32)
        self._found = np.zeros(0, bool)

    def __call__(self, dialogs: Sequence[Dialog], upcoming: Sequence[Dialog] = ()) -> Batch:
        """If any dialog is not cached, thousands of `upcoming` are built along with it."""
        arrays = self.subgraphs.arrays(dialogs, upcoming, reverse=self.reverse)
        slots = self._slots(arrays.concept)
        x = torch.from_numpy(self._x).index_select(0, torch.from_numpy(slots))
        edge_index = torch.from_numpy(arrays.edge_index)
        if not (found := self._found[slots]).all():
            _fill_from_neighbours(x, torch.from_numpy(found), edge_index)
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


def _fill_from_neighbours(x: torch.Tensor, found: torch.Tensor, edge_index: torch.Tensor) -> None:
    both = torch.cat([edge_index, edge_index.flip(0)], 1)
    source, target = both[:, found[both[0]] & ~found[both[1]]]
    lacking, row = target.unique(return_inverse=True)
    x[lacking] = scatter(x[source], row, dim_size=len(lacking), reduce="mean")
