"""The question-concatenated GCN (thesis, 5.48)."""

import torch
from torch import Tensor, nn
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing


class QuestionGCN(MessagePassing):
    """h_v = relu(W mean_u [h_u, q]), over the messages into v, its own among them.

    The mean comes first, so that W is applied to the seeds alone, and to each question once.
    """

    def __init__(self, concept_width: int, width: int) -> None:
        super().__init__(aggr="mean")
        self.concept = nn.Linear(concept_width, width)
        self.question = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, edge_index: Tensor, seeds: Tensor, question: Tensor, batch: Tensor) -> Tensor:
        """`seeds` are node numbers, `question` has a row a graph, `batch` is each node's graph. Gives a row a seed."""
        row = torch.full_like(batch, -1)
        row[seeds] = torch.arange(len(seeds), device=x.device)
        source, target = edge_index[0], row[edge_index[1]]
        wanted = (target >= 0).nonzero()[:, 0]
        target, order = target[wanted].sort(stable=True)
        messages = EdgeIndex(
            torch.stack([source[wanted[order]], target]), sparse_size=(len(x), len(seeds)), sort_order="col"
        )
        mean = self.propagate(messages, x=x, size=(len(x), len(seeds)))
        return (self.concept(mean) + self.question(question).index_select(0, batch[seeds])).relu()

    def message_and_aggregate(self, edge_index: EdgeIndex, x: Tensor) -> Tensor:
        starts = edge_index.get_indptr()
        return nn.functional.embedding_bag(edge_index[0].as_tensor(), x, starts, mode="mean", include_last_offset=True)

    SUPPORTS_FUSED_EDGE_INDEX = True
