"""Bottom-up and top-down attention for VQA, with the attention of the thesis's 3.2.3 or 3.3."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from encoders.attention import Focus, Nodes, Probe, attend, masked_softmax
from encoders.knowledge import GraphSizes, MakeGNN, Subgraph
from encoders.vqa.mcb import CompactBilinear

if TYPE_CHECKING:
    from torch_geometric.data import Batch

MODELS = "mcb", "butd", "butd-concat"


class VqaInputs(Protocol):
    """What the model reads of a batch. `loaders.VqaBatch` documents the fields."""

    question: Tensor
    regions: Tensor
    region_mask: Tensor
    graphs: "Batch | None"


@dataclass(frozen=True)
class VqaArchitecture:
    model: str
    words: int
    word_width: int
    region_width: int
    answers: int
    width: int
    sketch: int = 16_000
    glimpses: int = 2
    fusion: Literal["product", "mcb"] = "product"
    dropout: float = 0.0
    pooling_dropout: float = 0.0
    knowledge_dropout: float = 0.0
    counting: bool = False
    normalise: bool = False
    scene: bool = False
    blind: bool = False
    graph: GraphSizes | None = None
    edge_types: tuple[int, ...] | None = None


class NormedLinear(nn.Linear):
    """Weight normalisation over the whole matrix. torch's own cannot be pickled, which spawned processes need."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        nn.init.normal_(self.weight, std=inputs**-0.5)
        self.length = nn.Parameter(self.weight.detach().norm())

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight * (self.length / self.weight.norm()), self.bias)


def _layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(NormedLinear(inputs, outputs), nn.ReLU())


class PairAttention(nn.Module):
    """A hidden row for each region from f_v(v) * f_q(q) (15), or from their concatenation (16)."""

    def __init__(self, region_width: int, width: int, concatenate: bool) -> None:
        super().__init__()
        self.region, self.question = NormedLinear(region_width, width), NormedLinear(width, width)
        self.concatenate = concatenate

    def forward(self, regions: Tensor, question: Tensor, owner: Tensor) -> Tensor:
        v, q = self.region(regions), self.question(question).index_select(0, owner)
        return v + q if self.concatenate else v.relu() * q.relu()  # A map of [v, q] is a sum of two maps.


class Standardiser(nn.Module):
    """Centres each feature and evens out their spreads, by amounts that `fit` takes from the training regions."""

    centre: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, regions: Tensor) -> None:
        variance, centre = torch.var_mean(regions, 0, correction=0)
        self.centre = centre
        self.scale = (variance + variance.mean() + 1e-12).rsqrt()  # A rare feature is not blown up.

    def forward(self, regions: Tensor) -> Tensor:
        return torch.addcmul(-self.centre * self.scale, regions, self.scale)


class Scene(nn.Module):
    """(1 + f_v(max over regions)) * f_q(q): all that is in the image, and what the question says alone."""

    def __init__(self, region_width: int, width: int, dropout: float) -> None:
        super().__init__()
        self.image = nn.Sequential(NormedLinear(region_width, width), nn.Tanh(), nn.Dropout(dropout))
        self.question = _layer(width, width)

    def forward(self, regions: Tensor, mask: Tensor, question: Tensor) -> Tensor:
        return (1 + self.image(regions.masked_fill(~mask[..., None], -torch.inf).amax(1))) * self.question(question)


class VqaModel(nn.Module):
    def __init__(self, shape: VqaArchitecture, gnn: MakeGNN | None = None) -> None:
        super().__init__()
        self.shape, width = shape, shape.width
        self.words = nn.Embedding(shape.words, shape.word_width, 0)
        self.gru = nn.GRU(shape.word_width, width, batch_first=True)
        self.standardiser = Standardiser(shape.region_width) if shape.normalise else None
        self.question_norm = nn.LayerNorm(width) if shape.normalise else nn.Identity()
        self.pooling: nn.Module = (
            CompactBilinear(shape.region_width, width, shape.sketch, width, shape.pooling_dropout)
            if shape.model == "mcb"
            else PairAttention(shape.region_width, width, shape.model == "butd-concat")
        )
        self.glimpses = nn.Linear(width, shape.glimpses * (1 + shape.counting))
        seen = shape.glimpses * (shape.region_width + shape.counting * _COUNTS)
        self.fusion: nn.Module | None = None
        if shape.fusion == "mcb":
            self.fusion = CompactBilinear(seen, width, shape.sketch, width, shape.pooling_dropout)
        else:
            self.of_image, self.of_question = _layer(seen, width), _layer(width, width)
        self.scene = Scene(shape.region_width, width, shape.dropout) if shape.scene else None
        self.gnn = gnn(shape.graph) if gnn and shape.graph else None
        if self.gnn:
            self.fact_norm = nn.Sequential(nn.LayerNorm(width), nn.Dropout(shape.knowledge_dropout))
            self.to_facts = Probe(width, width, map_question=True)
            self.of_facts, self.question_for_facts = _layer(width, width), _layer(width, width)
        self.classifier = nn.Sequential(
            _layer(width, 2 * width), nn.Dropout(shape.dropout), NormedLinear(2 * width, shape.answers)
        )

    def forward(self, batch: VqaInputs) -> tuple[Tensor, Focus]:
        """The answers' logits, [B, answers] (17)."""
        question, mask = self.question_norm(self._question(batch.question)), batch.region_mask
        regions = self.standardiser(batch.regions) if self.standardiser else batch.regions
        if self.shape.blind:  # Even the number of regions would tell something.
            regions, mask = torch.ones_like(regions[:, :1]), mask[:, :1]
        rows = regions.flatten(0, 1) if mask.all() else regions[mask]
        found = self.glimpses(self.pooling(rows, question, mask.nonzero()[:, 0]).relu()).float()
        scores = found.new_zeros(*mask.shape, found.shape[1]).index_put((mask,), found).mT
        weights = masked_softmax(scores[:, : self.shape.glimpses], mask[:, None])
        image = (weights.to(regions.dtype) @ regions).flatten(1)
        if self.shape.counting:
            image = torch.cat([image, _counts(scores[:, self.shape.glimpses :], mask).to(image.dtype)], 1)
        if self.fusion:
            joint = self.fusion(image, question, torch.arange(len(image), device=image.device))
        else:
            joint = self.of_image(image) * self.of_question(question)
        if self.scene:
            joint = joint + self.scene(regions, mask, question)
        on_seeds = None
        if self.gnn:
            facts, on_seeds = self._facts(question, batch)
            joint = joint + self.of_facts(facts) * self.question_for_facts(question)
        return self.classifier(joint), Focus(weights.mean(1, keepdim=True), None, on_seeds)

    def _question(self, tokens: Tensor) -> Tensor:
        """The GRU's state at the last word. Each distinct question is read once."""
        distinct, position = tokens.unique(dim=0, return_inverse=True)
        lengths = (distinct > 0).sum(1).clamp_min(1)
        states = self.gru(self.words(distinct[:, : int(lengths.max())]))[0]
        return states[torch.arange(len(distinct), device=tokens.device), lengths - 1].index_select(0, position)

    def _facts(self, question: Tensor, batch: VqaInputs) -> tuple[Tensor, Tensor]:
        assert self.gnn is not None
        if batch.graphs is None:
            raise ValueError("this model needs a batch with subgraphs")
        graph = Subgraph.of(batch.graphs, self.shape.edge_types)
        rows, slots = self.fact_norm(self.gnn(graph, question)), graph.batch[graph.seeds]
        facts, weights = attend(Nodes.padded(rows, slots, (len(question), 1)), self.to_facts(question)[:, None])
        return facts[:, 0], weights


_COUNTS = 12


def _counts(scores: Tensor, mask: Tensor) -> Tensor:
    """A softmax cannot tell one cat from three. This sums a sigmoid a region, and spreads the sum over 0 to 11."""
    total = (scores.sigmoid() * mask[:, None]).sum(2, keepdim=True)
    return F.relu(1 - (total.clamp_max(_COUNTS - 1) - torch.arange(_COUNTS, device=total.device)).abs()).flatten(1)
