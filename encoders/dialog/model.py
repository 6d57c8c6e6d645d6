"""A Visual Dialog model from tokens, regions and subgraphs to the scores of answer options."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

import torch
from torch import Tensor, nn

from encoders.attention import Focus, Nodes
from encoders.dialog.baselines import HierarchicalEncoder, LateFusion, MemoryNetwork
from encoders.dialog.decoders import DiscriminativeDecoder, GenerativeDecoder
from encoders.dialog.echo import Echo
from encoders.dialog.geometry import GEOMETRY_WIDTH, box_edges
from encoders.dialog.kbgn import KBGN
from encoders.knowledge import GNNS, GraphSizes, MakeGNN, Subgraph
from encoders.pretrained import SentenceEncoder, SentenceHead, TextEncoderShape
from encoders.text import PrefixLSTM

if TYPE_CHECKING:
    from torch_geometric.data import Batch

BASELINES = {"late-fusion": LateFusion, "hre": HierarchicalEncoder, "memory": MemoryNetwork}
# Each model's knowledge encoder.
MODELS: dict[str, MakeGNN | None] = {
    **dict.fromkeys(["kbgn", "kbgn-numberbatch", *BASELINES]),
    **{f"kbgn-{name}": gnn for name, gnn in GNNS.items()},
}


class DialogInputs(Protocol):
    """What the model reads of a batch. `loaders.DialogBatch` documents the fields."""

    questions: Tensor
    history: Tensor
    round_mask: Tensor
    regions: Tensor
    region_mask: Tensor
    boxes: Tensor | None
    relations: Tensor | None
    graphs: "Batch | None"


@dataclass(frozen=True)
class Architecture:
    model: str
    words: int  # the size of the vocabulary
    word_width: int
    region_width: int
    concept_width: int  # 0 leaves the knowledge encoder out
    width: int
    layers: int = 1
    dropout: float = 0.0
    knowledge_dropout: float = 0.0
    word_dropout: float = 0.0  # the share of the history's words that training replaces by the unknown word
    residual: bool = True
    boxes: bool = False  # whether visual edges come from box geometry
    edge_types: tuple[int, ...] | None = None  # the message types that the knowledge encoder sees; None for all
    graph: GraphSizes | None = None
    visual_relations: int = 0  # the width of the relation features that are the visual edges, if any
    decoder: Literal["disc", "gen"] = "disc"
    steps: int = 1
    embedding_dropout: float = 0.0  # of the numbers in the words' vectors
    echo: bool = False
    text: TextEncoderShape | None = None


class DialogModel(nn.Module):
    def __init__(self, shape: Architecture, gnn: MakeGNN | None = None) -> None:
        """`gnn` takes the place of the named model's knowledge encoder."""
        super().__init__()
        self.shape, width = shape, shape.width
        gnn = (gnn or MODELS[shape.model]) if shape.concept_width else None
        self.words = SentenceEncoder(shape.text) if shape.text else nn.Embedding(shape.words, shape.word_width, 0)
        self.question, self.history = self._reader(), self._reader()
        self.region = nn.Linear(shape.region_width, width)
        self.gnn = gnn(shape.graph or GraphSizes(shape.concept_width, width)) if gnn else None
        # Features come at any scale, so every modality is brought to one before they are compared.
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(4 if gnn else 3))
        if shape.model in BASELINES:
            self.baseline = BASELINES[shape.model](width)
        else:
            edge_width = shape.visual_relations or (GEOMETRY_WIDTH if shape.boxes else None)
            self.kbgn = KBGN(width, knowledge=gnn is not None, edge_width=edge_width, residual=shape.residual)
        self.decoder = (
            DiscriminativeDecoder(self._reader())
            if shape.decoder == "disc"
            else GenerativeDecoder(shape.words, shape.word_width, width, shape.layers, own_words=bool(shape.text))
        )
        self.echo = Echo(shape.words, width) if shape.echo else None
        self.dropout = nn.Dropout(shape.dropout)
        self.knowledge_dropout = nn.Dropout(shape.knowledge_dropout)

    def _reader(self) -> nn.Module:
        if self.shape.text:
            return SentenceHead(self.words.embedding_dim, self.shape.width)
        return PrefixLSTM(self.shape.word_width, self.shape.width, self.shape.layers, self.shape.embedding_dropout)

    def forward(self, batch: DialogInputs) -> tuple[Tensor, Focus]:
        """Each round's vector, [B, R, D]. Round t reads the caption, the turns before t and question t."""
        shape, rounds = self.shape, batch.questions.shape[1]
        question = self.dropout(self.norms[0](self.question(batch.questions, self.words)))
        earlier = torch.ones(1, rounds, rounds, dtype=torch.bool, device=question.device).tril()
        history = batch.history
        if self.training and shape.word_dropout:  # Token 0 is padding, and 1 the unknown word.
            history = history.where(
                torch.rand(history.shape, device=history.device) >= shape.word_dropout, history.clamp_max(1)
            )
        if shape.model == "late-fusion":
            joined = (history[:, None] * earlier[..., None]).flatten(2)
            history = joined.gather(2, (joined == 0).argsort(dim=2, stable=True))
        turns = Nodes(self.dropout(self.norms[1](self.history(history, self.words)))[:, None], earlier)
        regions = Nodes(self.dropout(self.norms[2](self.region(batch.regions)))[:, None], batch.region_mask[:, None])
        if shape.model in BASELINES:
            return self.baseline(question, regions, turns)

        edges = batch.relations if shape.visual_relations else None
        if edges is None and shape.boxes and batch.boxes is not None:
            edges = box_edges(batch.boxes)
        facts = self._facts(question, batch)
        context, focus = self.kbgn(question, regions, turns, facts, edges)
        for _ in range(shape.steps - 1):  # Each further step asks again, knowing what the last one found.
            further, focus = self.kbgn(self.norms[0](question + context), regions, turns, facts, edges)
            context = context + further
        return context, focus

    def prepare(self, answers: Tensor) -> Tensor:
        """What `score` needs of these answers' tokens, [U, L], whatever the dialog."""
        return self.decoder.prepare(answers, self.words)

    def score(self, batch: DialogInputs, context: Tensor, answers: Tensor, prepared: Tensor, options: Tensor) -> Tensor:
        """`options` [B, R, K] are rows of `answers`. An option of -1 scores -inf."""
        wanted, rows = options >= 0, options.clamp_min(0)
        scores = self.decoder(context, prepared, rows, wanted, self.words)
        if self.echo:
            scores = scores + self.echo(context, batch.questions, batch.history, answers[rows[wanted]], wanted)
        return scores.masked_fill(~wanted, -torch.inf)

    def _facts(self, question: Tensor, batch: DialogInputs) -> Nodes | None:
        if self.gnn is None:
            return None
        if batch.graphs is None:
            raise ValueError(f"{self.shape.model} needs a batch with subgraphs")
        graph = Subgraph.of(batch.graphs, self.shape.edge_types)
        rows = self.knowledge_dropout(self.norms[3](self.gnn(graph, question[batch.round_mask])))
        slots = graph.for_seeds(batch.round_mask.flatten().nonzero()[:, 0])
        return Nodes.padded(rows, slots, question.shape[:2])
