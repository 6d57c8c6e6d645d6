"""A Visual Dialog model from tokens, regions and subgraphs to the scores of answer options."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.utils import to_dense_batch

from encoders.gcn import QuestionGCN
from encoders.geometry import GEOMETRY_WIDTH, box_edges
from encoders.kbgn import KBGN, Nodes
from encoders.text import PrefixLSTM

# Each model's knowledge encoder.
MODELS: dict[str, type[nn.Module] | None] = {"kbgn": None, "kbgn-gcn": QuestionGCN}


class DialogInputs(Protocol):
    """What the model reads of a batch. `loaders.DialogBatch` documents the fields."""

    questions: Tensor
    history: Tensor
    round_mask: Tensor
    regions: Tensor
    region_mask: Tensor
    boxes: Tensor | None
    graphs: Batch | None


@dataclass(frozen=True)
class Architecture:
    model: str
    words: int  # the size of the vocabulary
    word_width: int
    region_width: int
    concept_width: int
    width: int
    layers: int = 1
    dropout: float = 0.0
    knowledge_dropout: float = 0.0
    word_dropout: float = 0.0  # the share of the history's words that training replaces by the unknown word
    residual: bool = True
    boxes: bool = False  # whether visual edges come from box geometry
    edge_types: tuple[int, ...] | None = None  # the message types that the knowledge encoder sees; None for all


class DiscriminativeDecoder(nn.Module):
    """Scores an option by the dot product of its LSTM state with the round's vector (thesis, 5.6.1)."""

    def __init__(self, word_width: int, width: int, layers: int) -> None:
        super().__init__()
        self.lstm = PrefixLSTM(word_width, width, layers)

    def forward(self, context: Tensor, answers: Tensor, options: Tensor) -> Tensor:
        """`answers` [U, D] holds each distinct answer's state, and `options` [B, R, K] points into it."""
        if len(answers) < 4096:  # One matrix product with every answer is then cheaper than a gather of rows.
            return (context @ answers.T).gather(-1, options)
        return torch.einsum("brkd,brd->brk", nn.functional.embedding(options, answers), context)


class DialogModel(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        width, gnn = shape.width, MODELS[shape.model]
        self.words = nn.Embedding(shape.words, shape.word_width, padding_idx=0)
        self.question = PrefixLSTM(shape.word_width, width, shape.layers)
        self.history = PrefixLSTM(shape.word_width, width, shape.layers)
        self.region = nn.Linear(shape.region_width, width)
        self.gnn = gnn(shape.concept_width, width) if gnn else None
        # Features come at any scale, so every modality is brought to one before they are compared.
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(4 if gnn else 3))
        edge_width = GEOMETRY_WIDTH if shape.boxes else None
        self.kbgn = KBGN(width, knowledge=gnn is not None, edge_width=edge_width, residual=shape.residual)
        self.decoder = DiscriminativeDecoder(shape.word_width, width, shape.layers)
        self.dropout = nn.Dropout(shape.dropout)
        self.knowledge_dropout = nn.Dropout(shape.knowledge_dropout)

    def forward(self, batch: DialogInputs) -> Tensor:
        """Each round's vector, [B, R, D]. Round t reads the caption, the turns before t and question t."""
        rounds = batch.questions.shape[1]
        question = self.dropout(self.norms[0](self.question(batch.questions, self.words)))
        history = batch.history
        if self.training and self.shape.word_dropout:  # Token 0 is padding, and 1 the unknown word.
            history = history.where(
                torch.rand(history.shape, device=history.device) >= self.shape.word_dropout, history.clamp_max(1)
            )
        turns = self.dropout(self.norms[1](self.history(history, self.words)))
        regions = self.dropout(self.norms[2](self.region(batch.regions)))
        earlier = torch.ones(1, rounds, rounds, dtype=torch.bool, device=question.device).tril()
        return self.kbgn(
            question,
            Nodes(regions[:, None], batch.region_mask[:, None]),
            Nodes(turns[:, None], earlier),
            self._facts(question, batch),
            box_edges(batch.boxes) if self.shape.boxes and batch.boxes is not None else None,
        )

    def answers(self, tokens: Tensor) -> Tensor:
        """[U, L] -> [U, D], for the decoder."""
        return self.decoder.lstm(tokens, self.words)

    def _facts(self, question: Tensor, batch: DialogInputs) -> Nodes | None:
        if self.gnn is None:
            return None
        graphs = batch.graphs
        if graphs is None:
            raise ValueError(f"{self.shape.model} needs a batch with subgraphs")
        edge_index = graphs.edge_index
        if self.shape.edge_types is not None:
            edge_index = edge_index[:, torch.isin(graphs.edge_type, edge_index.new_tensor(self.shape.edge_types))]
        seeds = graphs.is_seed.nonzero()[:, 0]
        rows = self.gnn(graphs.x, edge_index, seeds, question[batch.round_mask], graphs.batch)
        slots = batch.round_mask.flatten().nonzero()[:, 0][graphs.batch[seeds]]
        most = max(int(slots.bincount(minlength=1).max()), 1)
        rows = self.knowledge_dropout(self.norms[3](rows))
        x, mask = to_dense_batch(rows, slots, batch_size=batch.round_mask.numel(), max_num_nodes=most)
        return Nodes(x.unflatten(0, question.shape[:2]), mask.unflatten(0, question.shape[:2]))
