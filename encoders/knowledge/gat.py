"""Graph attention, with or without the question beside each node (thesis, 5.53 to 5.58)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from encoders.knowledge.base import Messages, SeedConv
from encoders.knowledge.subgraph import GraphSizes, Subgraph


class SeedGAT(SeedConv):
    """h_i = relu(mean_k sum_j alpha_kij W_k x_j), where alpha_kij = softmax_j(leaky_relu(a_k . [W_k x_i, W_k x_j]))

    x is a concept's vector, or `with_question` that and the question. a . W x is computed as (W^T a) . x.
    """

    def __init__(self, sizes: GraphSizes, with_question: bool = False) -> None:
        super().__init__()
        heads, width = sizes.heads, sizes.width
        self.concept = nn.Parameter(torch.randn(heads, sizes.concept, width) / sizes.concept**0.5)
        self.question = nn.Parameter(torch.randn(heads, width, width) / width) if with_question else None
        self.attention = nn.Parameter(torch.randn(2, heads, width) / width**0.5)  # for x_i, and for x_j

    def convolve(self, graph: Subgraph, messages: Messages, question: Tensor) -> Tensor:
        to_seed, to_source = torch.einsum("kcd,skd->sck", self.concept, self.attention)
        as_seed, shared = graph.x[graph.seeds] @ to_seed, graph.x.new_zeros(())
        if self.question is not None:
            as_seed = as_seed + graph.for_seeds(question @ torch.einsum("kqd,skd->qk", self.question, self.attention))
            shared = graph.for_seeds(question @ self.question.mean(0))  # Each head's weights sum to 1.
        scores = as_seed.index_select(0, messages.target) + (graph.x @ to_source).index_select(0, messages.source)
        sums = self.weighted_sums(graph.x, messages, messages.softmax(F.leaky_relu(scores, 0.2)))
        return (sums @ (self.concept.flatten(0, 1) / len(self.concept)) + shared).relu()
