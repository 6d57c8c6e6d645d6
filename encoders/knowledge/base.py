"""What the knowledge encoders share: their inputs, and weighted sums over the messages into each seed."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import softmax, to_dense_batch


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
    def of(cls, graphs: Batch, edge_types: tuple[int, ...] | None) -> "Subgraph":
        """With `edge_types`, only those messages."""
        edge_index, edge_type = graphs.edge_index, graphs.edge_type
        if edge_types is not None:
            seen = torch.isin(edge_type, edge_type.new_tensor(edge_types))
            edge_index, edge_type = edge_index[:, seen], edge_type[seen]
        return cls(graphs.x, edge_index, edge_type, graphs.is_seed.nonzero()[:, 0], graphs.batch)

    def dot(self, probes: Tensor) -> Tensor:
        """Each node's vector times the probes of its graph: [graphs, K, concept] -> [nodes, K]."""
        x, mask = to_dense_batch(self.x, self.batch, batch_size=len(probes))
        return (x @ probes.mT)[mask]

    def for_seeds(self, rows: Tensor) -> Tensor:
        """A row a graph -> a row a seed."""
        return rows.index_select(0, self.batch[self.seeds])


class Messages(NamedTuple):
    """The messages into seeds, ordered by seed."""

    source: Tensor  # node numbers
    target: Tensor  # positions among the seeds
    edge_type: Tensor
    degree: Tensor  # [seeds]

    def softmax(self, scores: Tensor) -> Tensor:
        """Over the messages into each seed."""
        return softmax(
            scores.to(torch.promote_types(scores.dtype, torch.float32)), self.target, num_nodes=len(self.degree)
        )


class SeedConv(MessagePassing):
    """One layer that updates the seeds alone. Summing comes first, so weight matrices meet seeds, not messages.

    A subclass must not have the name of a PyG layer, or importing PyKEEN afterwards fails on the clash.
    """

    SUPPORTS_FUSED_EDGE_INDEX = True

    def __init__(self) -> None:
        super().__init__(aggr="sum")

    def forward(self, graph: Subgraph, question: Tensor) -> Tensor:
        row = torch.full_like(graph.batch, -1)
        row[graph.seeds] = torch.arange(len(graph.seeds), device=row.device)
        target = row[graph.edge_index[1]]
        wanted = (target >= 0).nonzero()[:, 0]
        target, order = target[wanted].sort(stable=True)
        wanted, degree = wanted[order], target.bincount(minlength=len(graph.seeds))
        return self.convolve(
            graph, Messages(graph.edge_index[0, wanted], target, graph.edge_type[wanted], degree), question
        )

    def convolve(self, graph: Subgraph, messages: Messages, question: Tensor) -> Tensor:
        raise NotImplementedError

    def weighted_sums(self, x: Tensor, messages: Messages, weights: Tensor) -> Tensor:
        """A sum of the sources' rows of `x` for each column of `weights`: [messages, K] -> [seeds, K * width of x]."""
        size = len(x), len(messages.degree)
        index = EdgeIndex(torch.stack([messages.source, messages.target]), sparse_size=size, sort_order="col")
        return self.propagate(index, x=x, weights=weights.to(x.dtype), size=size)

    def message_and_aggregate(self, edge_index: EdgeIndex, x: Tensor, weights: Tensor) -> Tensor:
        source, starts = edge_index[0].as_tensor(), edge_index.get_indptr()
        sums = [
            nn.functional.embedding_bag(
                source, x, starts, mode="sum", per_sample_weights=each, include_last_offset=True
            )
            for each in weights.T.contiguous()
        ]
        return torch.cat(sums, 1)
