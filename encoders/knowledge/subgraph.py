"""What a knowledge encoder is given."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

if TYPE_CHECKING:
    from torch_geometric.data import Batch


class GraphSizes(NamedTuple):
    concept: int  # the width of a concept's vector
    width: int  # of the question, and of the rows to return
    edge_types: int = 1  # the last is a node's message to itself
    relation: int = 0  # the width of the embedding's relation vectors
    heads: int = 8
    bases: int = 4


class Subgraph(NamedTuple):
    """The subgraphs of a batch as one graph. Every seed has a message to itself."""

    x: Tensor  # [nodes, concept]
    edge_index: Tensor  # [2, messages], from and into
    edge_type: Tensor  # [messages]
    seeds: Tensor  # [seeds], node numbers, rising
    batch: Tensor  # [nodes], each node's graph, which is its row of the questions

    @classmethod
    def of(cls, graphs: "Batch", edge_types: tuple[int, ...] | None) -> "Subgraph":
        """With `edge_types`, only those messages."""
        edge_index, edge_type = graphs.edge_index, graphs.edge_type
        if edge_types is not None:
            seen = torch.isin(edge_type, edge_type.new_tensor(edge_types))
            edge_index, edge_type = edge_index[:, seen], edge_type[seen]
        return cls(graphs.x, edge_index, edge_type, graphs.is_seed.nonzero()[:, 0], graphs.batch)

    def dot(self, probes: Tensor) -> Tensor:
        """Each node's vector times the probes of its graph: [graphs, K, concept] -> [nodes, K]."""
        from torch_geometric.utils import to_dense_batch

        x, mask = to_dense_batch(self.x, self.batch, batch_size=len(probes))
        return (x @ probes.mT)[mask]

    def for_seeds(self, rows: Tensor) -> Tensor:
        """A row a graph -> a row a seed."""
        return rows.index_select(0, self.batch[self.seeds])
