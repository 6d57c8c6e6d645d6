"""The thesis's own message passing (5.59 to 5.63): `NeighbourAttention` on a sparse graph."""

import torch
from torch import Tensor, nn

from encoders.attention import Probe
from encoders.knowledge.base import Messages, SeedConv
from encoders.knowledge.subgraph import GraphSizes, Subgraph


class QuestionPassing(SeedConv):
    """h_i = W sum_j beta_ij h_j, with alpha and beta as in `NeighbourAttention`. W only changes the width."""

    def __init__(self, sizes: GraphSizes) -> None:
        super().__init__()
        self.edge = Probe(sizes.width, sizes.concept, map_question=True)
        self.node = Probe(sizes.width, 3 * sizes.concept)
        self.out = nn.Linear(sizes.concept, sizes.width)

    def convolve(self, graph: Subgraph, messages: Messages, question: Tensor) -> Tensor:
        scores = graph.dot(torch.cat([self.edge(question), self.node(question)], 1).unflatten(1, (4, -1)))
        first, alone, _, as_source = scores.index_select(0, messages.source).unbind(1)
        pair = scores[:, 2].index_select(0, graph.seeds[messages.target]) + as_source
        beta = messages.softmax(alone + messages.softmax(first) * pair)
        return self.out(self.weighted_sums(graph.x, messages, beta[:, None]))
