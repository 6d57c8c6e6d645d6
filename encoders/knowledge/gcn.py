"""The two question-guided GCNs (thesis, 5.48 to 5.50)."""

from torch import Tensor, nn

from encoders.attention import Probe
from encoders.knowledge.base import Messages, SeedConv
from encoders.knowledge.subgraph import GraphSizes, Subgraph


class QuestionGCN(SeedConv):
    """h_v = relu(W mean_u [h_u, q])"""

    def __init__(self, sizes: GraphSizes) -> None:
        super().__init__()
        self.concept = nn.Linear(sizes.concept, sizes.width)
        self.question = nn.Linear(sizes.width, sizes.width, bias=False)

    def convolve(self, graph: Subgraph, messages: Messages, question: Tensor) -> Tensor:
        mean = self.weighted_sums(graph.x, messages, 1 / messages.degree.to(graph.x)[messages.target, None])
        return (self.concept(mean) + graph.for_seeds(self.question(question))).relu()


class SelectingGCN(SeedConv):
    """h_v = relu(W mean_u alpha_u h_u), where alpha = softmax_u(w . (q * W1 h_u))"""

    def __init__(self, sizes: GraphSizes) -> None:
        super().__init__()
        self.select = Probe(sizes.width, sizes.concept)
        self.concept = nn.Linear(sizes.concept, sizes.width, bias=False)

    def convolve(self, graph: Subgraph, messages: Messages, question: Tensor) -> Tensor:
        alpha = messages.softmax(graph.dot(self.select(question)[:, None]).index_select(0, messages.source))
        return self.concept(self.weighted_sums(graph.x, messages, alpha) / messages.degree[:, None]).relu()
