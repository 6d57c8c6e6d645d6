"""Losses of one true score [...] against its negatives [..., M], summed. A negative scored -inf counts for nothing."""

import torch
from torch import Tensor
from torch.nn import functional as F

from training.embed.settings import EmbedSettings


def ranking_loss(positive: Tensor, negative: Tensor, settings: EmbedSettings) -> Tensor:
    if settings.loss == "margin":
        return (negative + (settings.margin - positive)[..., None]).relu().sum() / negative.shape[-1]
    if settings.loss == "adversarial":  # Sun et al., 2019
        weights = (settings.scale * negative.detach()).softmax(-1).nan_to_num()
        return (
            F.softplus(-settings.margin - positive).sum() + (weights * F.softplus(settings.margin + negative)).sum()
        ) / 2
    scores = torch.cat([positive[..., None], negative], -1)
    return -(scores if settings.scale == 1 else settings.scale * scores).log_softmax(-1)[..., 0].sum()
