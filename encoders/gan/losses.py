"""The GANs' losses. Equation numbers are those of the VQA thesis. Scores are higher for what seems real."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

Judgement = Callable[[Tensor, bool], Tensor]  # the cost of scores that should say real, or fake


def cross_entropy(scores: Tensor, real: bool) -> Tensor:
    return F.softplus(-scores if real else scores).mean()


def least_squares(scores: Tensor, real: bool) -> Tensor:
    return (scores - float(real)).square().mean() / 2


def wasserstein(scores: Tensor, real: bool) -> Tensor:
    return -scores.mean() if real else scores.mean()


def triplet(anchor: Tensor, positive: Tensor, negative: Tensor, margin: float) -> Tensor:
    """max(|a - p| - |a - n| + margin, 0), averaged (3)."""
    return F.triplet_margin_loss(anchor, positive, negative, margin)


def mismatch(right: Tensor, wrong: Tensor) -> Tensor:
    """A question should score higher with its own image. A ranking leaves the scale of real and fake alone."""
    return F.softplus(wrong - right).mean()


def gradient_penalty(critic: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor) -> Tensor:
    """(|grad D(x)| - 1)^2 at a random point x on the line between each pair (9)."""
    between = torch.lerp(real, fake.to(real), torch.rand_like(real[:, :1, :1, :1])).detach().requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return (torch.linalg.vector_norm(slope.float(), dim=(1, 2, 3)) - 1).square().mean()


def condition_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL(N(mean, variance) || N(0, 1)) a number, which keeps conditioning augmentation smooth."""
    return (mean.square() + log_variance.exp() - 1 - log_variance).mean() / 2


def damsm_loss(regions: Tensor, words: Tensor, sentence: Tensor, mask: Tensor, same: Tensor) -> Tensor:
    """Each image must pick its own question from the batch, and each question its image (Xu et al., 2018, 7 to 14).

    `regions` is [B, N, D], `words` [B, L, D] with their `mask`, and `same` [B, B] marks other pairs that match too.
    """
    regions, words = regions.float(), words.float()
    fit = torch.einsum("ind,qld->iqnl", regions, words).masked_fill(~mask[:, None], -1e9).softmax(3)
    context = torch.einsum("iqnl,ind->iqld", (5 * fit).softmax(2), regions)
    by_word = (5 * F.cosine_similarity(context, words, 3)).masked_fill(~mask, -1e9).logsumexp(2) / 5
    by_sentence = F.normalize(regions.mean(1)) @ F.normalize(sentence.float()).T
    own = torch.arange(len(words), device=words.device)
    others = same & (own[:, None] != own)
    grids = [(10 * each).masked_fill(others, -torch.inf) for each in (by_word, by_sentence)]
    return torch.stack([F.cross_entropy(each, own) for grid in grids for each in (grid, grid.T)]).sum()
