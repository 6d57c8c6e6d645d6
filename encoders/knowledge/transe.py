"""A GNN whose edges carry the embedding's relation vectors, as the thesis proposes in its future work."""

import torch
from torch import Tensor, nn

from encoders.attention import Probe
from encoders.knowledge.base import Messages, SeedConv
from encoders.knowledge.subgraph import GraphSizes, Subgraph


class TranslationGNN(SeedConv):
    """h_i = relu(W [h_i, sum_j alpha_ij [h_j, r_ij]]), where alpha_ij = softmax_j(w . (q * W1 [h_j, r_ij]))"""

    relations: Tensor  # a row an edge type; training fills it from the embedding, and never changes it

    def __init__(self, sizes: GraphSizes) -> None:
        super().__init__()
        self.register_buffer("relations", torch.zeros(sizes.edge_types, sizes.relation))
        self.select = Probe(sizes.width, sizes.concept + sizes.relation)
        self.out = nn.Linear(2 * sizes.concept + sizes.relation, sizes.width)

    def convolve(self, graph: Subgraph, messages: Messages, question: Tensor) -> Tensor:
        to_concept, to_relation = self.select(question).tensor_split([graph.x.shape[1]], 1)
        by_relation = (to_relation @ self.relations.T).flatten()
        slots = graph.batch[messages.source] * len(self.relations) + messages.edge_type
        by_concept = graph.dot(to_concept[:, None]).index_select(0, messages.source)
        alpha = messages.softmax(by_concept + by_relation.index_select(0, slots)[:, None])
        concepts = self.weighted_sums(graph.x, messages, alpha)
        relations = self.weighted_sums(self.relations, messages._replace(source=messages.edge_type), alpha)
        return self.out(torch.cat([graph.x[graph.seeds], concepts, relations], 1)).relu()
