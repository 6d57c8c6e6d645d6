"""Question-guided attention, folded so that no tensor has both a pair axis and a width axis.

Equation numbers are those of the Visual Dialog thesis. B dialogs, R rounds, N centre nodes, M neighbours, width D.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Nodes(NamedTuple):
    """One modality. The round axis has length 1 where every round sees the same."""

    x: Tensor  # [B, R or 1, N, D]
    mask: Tensor  # [B, R or 1, N], false on padding and on what a round may not see

    @classmethod
    def padded(cls, rows: Tensor, slots: Tensor, shape: tuple[int, ...]) -> "Nodes":
        """Rows dealt into the B x R rounds of `shape` by their `slots`, which rise. A round may get none."""
        from torch_geometric.utils import to_dense_batch

        most = max(int(slots.bincount(minlength=1).max()), 1)
        x, mask = to_dense_batch(rows, slots, batch_size=shape[0] * shape[1], max_num_nodes=most)
        return cls(x.unflatten(0, shape), mask.unflatten(0, shape))


class Focus(NamedTuple):
    """The weights that a model gave, each [B, R, N] and summing to 1. None where it has no such attention."""

    regions: Tensor
    turns: Tensor | None = None
    seeds: Tensor | None = None


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """Softmax over the last axis with padding left out. A row that is all padding gets zero weights."""
    return scores.masked_fill(~mask, torch.finfo(scores.dtype).min).softmax(-1) * mask


def dot(nodes: Tensor, probe: Tensor) -> Tensor:
    """[B, R or 1, M, D] . [B, R, D] -> [B, R, M]"""
    return torch.einsum("brmd,brd->brm", nodes, probe)


def mix(weights: Tensor, nodes: Tensor) -> Tensor:
    """[B, R, N, M] @ [B, R or 1, M, D] -> [B, R, N, D], without copying shared nodes once a round."""
    return torch.einsum("brnm,brmd->brnd", weights, nodes)


def attend(nodes: Nodes, probe: Tensor) -> tuple[Tensor, Tensor]:
    """The nodes' mean [B, R, D], weighted by the softmax of their dot products with the probe, and those weights."""
    weights = masked_softmax(dot(nodes.x, probe), nodes.mask)
    return mix(weights[:, :, None], nodes.x)[:, :, 0], weights


class Probe(nn.Module):
    """The vector u for which w . (W1 q * W2 x) = u . x, that is u = W2^T (w * W1 q).

    W2 has no bias: it would add the same amount to every score under a softmax.
    """

    def __init__(self, width: int, key_width: int, *, map_question: bool = False) -> None:
        super().__init__()
        self.question = nn.Linear(width, width) if map_question else nn.Identity()  # W1
        self.key = nn.Linear(key_width, width, bias=False)  # W2
        self.weight = nn.Parameter(torch.randn(width) / width**0.5)  # w

    def forward(self, question: Tensor) -> Tensor:
        return (self.weight * self.question(question)) @ self.key.weight


class NeighbourAttention(nn.Module):
    """How much each centre a_i takes from each neighbour b_j (5.26-5.28, and 5.30-5.32 across modalities).

        alpha_ij = softmax_j(w . (W1 q * W2 e_ij))
        beta_ij  = softmax_j(w' . (q * W3 [b_j, alpha_ij e_ij]))

    Without `edge_width`, e_ij = [a_i, b_j]. The share of a_i in alpha's score is then the same for every j and
    cancels in the softmax, so that half of W2 is not kept.
    """

    def __init__(self, width: int, edge_width: int | None = None) -> None:
        super().__init__()
        self.width = width
        self.edge = Probe(width, edge_width or width, map_question=True)
        self.node = Probe(width, width + (edge_width or 2 * width))

    def forward(
        self, question: Tensor, centres: Tensor, neighbours: Tensor, mask: Tensor, edges: Tensor | None = None
    ) -> Tensor:
        """`mask` is [B, R or 1, M] and `edges` [B, N, M, edge_width]. Returns beta, [B, R, N, M]."""
        mask = mask[:, :, None]
        to_edge, to_node = self.edge(question), self.node(question)
        to_neighbour, to_pair = to_node[..., : self.width], to_node[..., self.width :]
        if edges is None:
            to_a, to_b = to_pair.chunk(2, -1)
            probes = torch.stack([to_edge, to_neighbour, to_b], 2)
            first, alone, as_b = torch.einsum("brmd,brkd->brkm", neighbours, probes).split(1, 2)
            pair = dot(centres, to_a)[..., None] + as_b
        else:
            first, pair = torch.einsum("bnme,kbre->kbrnm", edges, torch.stack([to_edge, to_pair]))
            alone = dot(neighbours, to_neighbour)[:, :, None]
        return masked_softmax(alone + masked_softmax(first, mask) * pair, mask)


class Gate(nn.Module):
    """W' (sigmoid(W x) * x), where x is the concatenation of the inputs (5.34-5.35, 5.40-5.47)."""

    def __init__(self, width: int, inputs: int) -> None:
        super().__init__()
        self.gate = nn.Linear(inputs * width, inputs * width)
        self.out = nn.Linear(inputs * width, width)
        # A fresh gate halves its input. Make up for it, or three gates in a row leave little of the image.
        nn.init.normal_(self.out.weight, std=2 / (inputs * width) ** 0.5)

    def gated(self, *inputs: Tensor) -> Tensor:
        joined = torch.cat(inputs, -1)
        return self.gate(joined).sigmoid() * joined

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.out(self.gated(*inputs))
