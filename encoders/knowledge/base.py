"""What the knowledge encoders share: weighted sums over the messages into each seed."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import softmax

from encoders.knowledge.subgraph import Subgraph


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
