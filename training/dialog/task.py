"""The Lightning task of ranking answer options."""

import math
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from encoders.dialog import DialogModel
from kg.common.progress import progress
from kg.errors import KgError
from loaders.visdial import DialogBatch, VisDial
from training.dialog.settings import DialogSettings


def sample_options(options: Tensor, target: Tensor, share: float) -> tuple[Tensor, Tensor, Tensor]:
    """Choose the answers that a step encodes, since encoding all of them is most of its cost.

    An answer that is an option n times in the batch is drawn with probability p = min(1, n * share). A round
    ranks its true answer among its drawn options, each score less log p, which leaves the optimum that of the full
    softmax. With `share` 1 it is the full softmax. Returns the answers, each option's row among them, and the
    amount to add to each option's score.
    """
    answers, row, counts = options.unique(return_inverse=True, return_counts=True)
    chance = (counts * share).clamp_max(1)
    drawn = (torch.rand_like(chance) < chance) & (answers >= 0)
    ranked = drawn[row].scatter(-1, target.clamp_min(0)[..., None], True)
    needed = torch.zeros_like(drawn).index_fill(0, row[ranked], True)
    shift = torch.where(ranked, -chance.log()[row], -math.inf)
    return answers[needed], (needed.cumsum(0) - 1).clamp_min(0)[row], shift


class DialogTask(lightning.LightningModule):
    answer_tokens: Tensor

    def __init__(self, model: DialogModel, settings: DialogSettings, data: VisDial) -> None:
        super().__init__()
        self.model, self.settings = model, settings
        self.register_buffer("answer_tokens", torch.from_numpy(data.answer_tokens), persistent=False)

    def loss(self, batch: DialogBatch) -> Tensor:
        answers, options, shift = sample_options(batch.options, batch.target, self.settings.option_share)
        states = self.model.answers(self.answer_tokens[answers].long())
        scores = self.model.decoder(self.model(batch), states, options) + shift
        total = F.cross_entropy(scores.flatten(0, 1), batch.target.flatten(), ignore_index=-1, reduction="sum")
        return total / (batch.target >= 0).sum().clamp_min(1)

    def training_step(self, batch: DialogBatch, step: int) -> Tensor:
        loss = self.loss(batch)
        if not loss.isfinite():
            raise KgError(f"the loss diverged in epoch {self.current_epoch + 1}; lower learning_rate")
        self.log("loss", loss, on_step=False, on_epoch=True, batch_size=len(batch.index))
        return loss

    def optimizer(self) -> torch.optim.Optimizer:
        settings = self.settings
        return torch.optim.AdamW(
            self.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )

    def configure_optimizers(self) -> Any:
        settings, steps = self.settings, self.trainer.estimated_stepping_batches
        warmup = steps * min(settings.warmup_epochs / settings.epochs, 0.5)

        def factor(step: int) -> float:
            if step < warmup:
                return settings.warmup_factor + (1 - settings.warmup_factor) * step / warmup
            cosine = (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
            return settings.final_factor + (1 - settings.final_factor) * cosine

        optimizer = self.optimizer()
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


@torch.no_grad()
def score_options(model: DialogModel, data: VisDial, batch_size: int = 32) -> np.ndarray:
    """Every option's score, shaped like `data.options`, with -inf on padding. Each answer is encoded once."""
    device, was_training = model.words.weight.device, model.training
    model.eval()
    tokens = torch.from_numpy(data.answer_tokens).long().to(device)
    states = torch.cat([model.answers(part) for part in tokens.split(8192)])
    scores = np.full(data.options.shape, -np.inf, np.float32)
    with progress("scoring", len(data)) as advance:
        for start in range(0, len(data), batch_size):
            batch = data.__getitems__(range(start, min(start + batch_size, len(data))))
            batch = lightning.fabric.utilities.move_data_to_device(batch, device)
            part = model.decoder(model(batch), states, batch.options.clamp_min(0))
            part = part.masked_fill(batch.options < 0, -math.inf)
            scores[start : start + batch_size, : part.shape[1]] = part.cpu().numpy()
            advance(len(part))
    model.train(was_training)
    return scores
