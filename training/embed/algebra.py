"""The four fast models as one shape: a query vector from an entity and a relation, compared with every candidate.

Comparing is a matrix product, which is what makes shared negatives and full ranking cheap. Complex vectors are held
as PyKEEN holds them, with real and imaginary parts alternating.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def _complex_product(a: Tensor, b: Tensor) -> Tensor:
    a, b = (torch.view_as_complex(x.unflatten(-1, (-1, 2))) for x in (a, b))
    return torch.view_as_real(a * b).flatten(-2)


def _conjugate(r: Tensor) -> Tensor:
    return (r.unflatten(-1, (-1, 2)) * r.new_tensor([1, -1])).flatten(-2)


def unit_phases(r: Tensor) -> Tensor:
    return F.normalize(r.unflatten(-1, (-1, 2)), dim=-1).flatten(-2)


@dataclass(frozen=True)
class Algebra:
    query: Callable[[Tensor, Tensor], Tensor]  # from a head and a relation, to compare with tails
    invert: Callable[[Tensor], Tensor]  # the relation that leads from a tail to its heads
    norm: int | None  # a score is minus this distance, or with None a dot product
    identity: tuple[float, ...]  # the relation that changes nothing, as a pattern to repeat
    rotates: bool = False  # whether relations are kept on the unit circle

    def both_ways(self, relations: Tensor, reciprocal: bool) -> Tensor:
        """[2 * relations, D]: row 2r leads to tails and row 2r + 1 to heads, as in PyKEEN's reciprocal models."""
        return relations if reciprocal else torch.stack([relations, self.invert(relations)], 1).flatten(0, 1)

    def pairs(self, queries: Tensor, entities: Tensor) -> Tensor:
        """[..., D] and [..., D] -> [...]"""
        if self.norm is None:
            return (queries * entities).sum(-1)
        return _NegativeLength.apply(queries - entities, self.norm)

    def grid(self, queries: Tensor, entities: Tensor) -> Tensor:
        """[chunks, N, D] and [chunks, M, D] -> [chunks, N, M]"""
        if self.norm is None:
            return queries @ entities.mT
        if self.norm == 1:
            from training.embed.manhattan import manhattan

            return -manhattan(queries, entities)
        return _NegativeDistance.apply(queries, entities)


class _NegativeLength(torch.autograd.Function):
    """-|x|. torch's own norm takes three passes over x on the way back, and this one."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, norm: int) -> Tensor:
        ctx.norm, scores = norm, torch.linalg.vector_norm(x, norm, -1).neg_()
        ctx.save_for_backward(x, scores)
        return scores

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        x, scores = ctx.saved_tensors
        if ctx.norm == 1:
            return x.sign().mul_(-grad[..., None]), None
        return x * (grad / scores.clamp_max(-1e-9))[..., None], None


class _NegativeDistance(torch.autograd.Function):
    """-|q - e| for every pair. Written out, its backward pass is two matrix products and few passes over the pairs."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, entities: Tensor) -> Tensor:
        q, e = (torch.linalg.vector_norm(x, dim=-1).square_() for x in (queries, entities))
        scores = (q[:, :, None] + e[:, None]).baddbmm_(queries, entities.mT, alpha=-2).clamp_min_(1e-6).sqrt_().neg_()
        ctx.save_for_backward(queries, entities, scores)
        return scores

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        queries, entities, scores = ctx.saved_tensors
        weights = grad / scores
        return (
            (queries * weights.sum(2, keepdim=True)).baddbmm_(weights, entities, alpha=-1),
            (entities * weights.sum(1)[..., None]).baddbmm_(weights.mT, queries, alpha=-1),
        )


def algebra_of(model: str, norm: int) -> Algebra | None:
    """None for a model that is not on the fast path."""
    return {
        "TransE": Algebra(torch.add, torch.neg, norm, (0,)),
        "RotatE": Algebra(_complex_product, _conjugate, 2, (1, 0), rotates=True),
        "DistMult": Algebra(torch.mul, torch.clone, None, (1,)),
        "ComplEx": Algebra(_complex_product, _conjugate, None, (1, 0)),
    }.get(model)


def tables_of(model: Any) -> tuple[Tensor, Tensor]:
    """The entity and relation weights of a fast model. Writing to them changes the model."""
    entities, relations = model.entity_representations[0], model.relation_representations[0]
    return entities._embeddings.weight.data, relations._embeddings.weight.data
