"""The relational GCN with basis decomposition (thesis, 5.51 and 5.52)."""

import torch
from torch import Tensor, nn

from encoders.knowledge.base import Messages, SeedConv
from encoders.knowledge.subgraph import GraphSizes, Subgraph


class SeedRGCN(SeedConv):
    """h_i = relu(W0 h_i + sum_r mean_{j by r} W_r h_j), where W_r = sum_b a_rb V_b. It ignores the question."""

    def __init__(self, sizes: GraphSizes) -> None:
        super().__init__()
        self.own = nn.Linear(sizes.concept, sizes.width)
        self.bases = nn.Linear(sizes.bases * sizes.concept, sizes.width, bias=False)
        self.shares = nn.Parameter(torch.randn(sizes.edge_types - 1, sizes.bases) / sizes.bases**0.5)

    def convolve(self, graph: Subgraph, messages: Messages, question: Tensor) -> Tensor:
        shares = nn.functional.pad(self.shares, (0, 0, 0, 1))  # W0 takes the place of a node's message to itself.
        group = messages.target * len(shares) + messages.edge_type
        weights = shares.index_select(0, messages.edge_type) / group.bincount()[group, None]
        return (self.own(graph.x[graph.seeds]) + self.bases(self.weighted_sums(graph.x, messages, weights))).relu()
