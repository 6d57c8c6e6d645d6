"""The three encoders of Das et al. (2017). Each takes the image by attending to its regions with the question."""

import torch
from torch import Tensor, nn

from encoders.attention import Focus, Nodes, Probe, attend


class LateFusion(nn.Module):
    """tanh(W [question, image, history]). Its turn t must be the whole history up to t, read as one text."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.look = Probe(width, width, map_question=True)
        self.out = nn.Linear(3 * width, width)

    def forward(self, question: Tensor, regions: Nodes, turns: Nodes) -> tuple[Tensor, Focus]:
        image, weights = attend(regions, self.look(question))
        return self.out(torch.cat([question, image, turns.x[:, 0]], -1)).tanh(), Focus(weights)


class HierarchicalEncoder(nn.Module):
    """An LSTM over the rounds, which reads each round's question, image and latest turn."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.look = Probe(width, width, map_question=True)
        self.rounds = nn.LSTM(3 * width, width, batch_first=True)

    def forward(self, question: Tensor, regions: Nodes, turns: Nodes) -> tuple[Tensor, Focus]:
        image, weights = attend(regions, self.look(question))
        return self.rounds(torch.cat([question, image, turns.x[:, 0]], -1))[0], Focus(weights)


class MemoryNetwork(nn.Module):
    """A query from the question and the image, plus what it recalls of the turns by their dot products with it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.look = Probe(width, width, map_question=True)
        self.query = nn.Linear(2 * width, width)
        self.recalled = nn.Linear(width, width)

    def forward(self, question: Tensor, regions: Nodes, turns: Nodes) -> tuple[Tensor, Focus]:
        image, weights = attend(regions, self.look(question))
        query = self.query(torch.cat([question, image], -1)).tanh()
        memory, recall = attend(turns, query / query.shape[-1] ** 0.5)
        return query + self.recalled(memory).tanh(), Focus(weights, recall)
