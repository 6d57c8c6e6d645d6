"""KBGN: reasoning over the regions, the turns and, optionally, the facts of each round (thesis, 5.5.1)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from encoders.attention import Gate, NeighbourAttention, Probe, dot, masked_softmax, mix


class Nodes(NamedTuple):
    """One modality. The round axis has length 1 where every round sees the same."""

    x: Tensor  # [B, R or 1, N, D]
    mask: Tensor  # [B, R or 1, N], false on padding and on what a round may not see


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

    def forward(self, question: Tensor, centres: Nodes, others: Nodes) -> Tensor:
        taken = mix(self.bridge(question, centres.x, others.x, others.mask), others.x)  # 5.33
        gated = self.local.gated(centres.x, taken)  # 5.34
        own = _pool(centres.x, centres.mask, self.own(question))  # 5.36-5.37
        # W8 of 5.35 is linear, so it moves into the probe of 5.38 and outside the sum of 5.39.
        enriched = self.local.out(_pool(gated, centres.mask, self.enriched(question) @ self.local.out.weight))
        return self.merge(own, enriched)  # 5.40-5.41


def _pool(x: Tensor, mask: Tensor, probe: Tensor) -> Tensor:
    return mix(masked_softmax(dot(x, probe), mask)[:, :, None], x)[:, :, 0]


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
    ) -> Tensor:
        regions, turns = self.vision(question, regions, edges), self.text(question, turns)
        vision = self.vision_by_text(question, regions, turns)
        text = self.text_by_vision(question, turns, regions)
        if facts is not None:
            vision = self.select_vision(vision, self.vision_by_facts(question, regions, facts))  # 5.42-5.43
            text = self.select_text(text, self.text_by_facts(question, turns, facts))  # 5.44-5.45
        return self.select(question, vision, text)  # 5.46-5.47
