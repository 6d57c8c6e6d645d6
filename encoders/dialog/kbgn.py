"""KBGN: reasoning over the regions, the turns and, optionally, the facts of each round (thesis, 5.5.1)."""

import torch
from torch import Tensor, nn

from encoders.attention import Focus, Gate, NeighbourAttention, Nodes, Probe, attend, mix


class GraphEncoder(nn.Module):
    """Updates each node from the others of its modality (5.26-5.29).

    As written, 5.29 replaces every node by nearly the same mean; `residual` adds the node back.
    """

    def __init__(self, width: int, edge_width: int | None, residual: bool) -> None:
        super().__init__()
        self.attention = NeighbourAttention(width, edge_width)
        self.residual = residual

    def forward(self, question: Tensor, nodes: Nodes, edges: Tensor | None = None) -> Nodes:
        weights = self.attention(question, nodes.x, nodes.x, nodes.mask, edges)
        if self.residual:
            weights = weights + torch.eye(weights.shape[-1], dtype=weights.dtype, device=weights.device)
        return Nodes(mix(weights, nodes.x), nodes.mask)


class Enrichment(nn.Module):
    """One vector for a modality, enriched by another (5.30-5.41)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.bridge = NeighbourAttention(width)
        self.local = Gate(width, 2)
        self.own = Probe(width, width)
        self.enriched = Probe(width, width)
        self.merge = Gate(width, 2)

    def forward(self, question: Tensor, centres: Nodes, others: Nodes) -> tuple[Tensor, Tensor, Tensor]:
        """The vector, and the weight that each centre and each other node had in it."""
        bridges = self.bridge(question, centres.x, others.x, others.mask)
        gated = self.local.gated(centres.x, mix(bridges, others.x))  # 5.33-5.34
        own, own_weights = attend(centres, self.own(question))  # 5.36-5.37
        # W8 of 5.35 is linear, so it moves into the probe of 5.38 and outside the sum of 5.39.
        enriched, weights = attend(Nodes(gated, centres.mask), self.enriched(question) @ self.local.out.weight)
        through = (weights.detach()[..., None] * bridges.detach()).sum(2)
        return self.merge(own, self.local.out(enriched)), (own_weights + weights) / 2, through  # 5.40-5.41


class KBGN(nn.Module):
    """Maps each round's question and modalities to one vector, [B, R, D]."""

    def __init__(self, width: int, *, knowledge: bool, edge_width: int | None = None, residual: bool = True) -> None:
        super().__init__()
        self.vision = GraphEncoder(width, edge_width, residual)
        self.text = GraphEncoder(width, None, residual)
        self.vision_by_text = Enrichment(width)
        self.text_by_vision = Enrichment(width)
        if knowledge:
            self.vision_by_facts = Enrichment(width)
            self.text_by_facts = Enrichment(width)
            self.select_vision = Gate(width, 2)
            self.select_text = Gate(width, 2)
        self.select = Gate(width, 3)

    def forward(
        self, question: Tensor, regions: Nodes, turns: Nodes, facts: Nodes | None = None, edges: Tensor | None = None
    ) -> tuple[Tensor, Focus]:
        regions, turns = self.vision(question, regions, edges), self.text(question, turns)
        vision, on_regions, _ = self.vision_by_text(question, regions, turns)
        text, on_turns, _ = self.text_by_vision(question, turns, regions)
        on_seeds = None
        if facts is not None:
            known_vision, _, from_vision = self.vision_by_facts(question, regions, facts)
            known_text, _, from_text = self.text_by_facts(question, turns, facts)
            vision = self.select_vision(vision, known_vision)  # 5.42-5.43
            text = self.select_text(text, known_text)  # 5.44-5.45
            on_seeds = (from_vision + from_text) / 2
        return self.select(question, vision, text), Focus(on_regions, on_turns, on_seeds)  # 5.46-5.47
