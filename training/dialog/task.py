"""The Lightning task of Visual Dialog."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from encoders.dialog.model import DialogModel
from loaders.dense import Relevances
from loaders.visdial import DialogBatch, VisDial
from training.dialog.evaluate import examples, results_of, score_options, summarise
from training.dialog.settings import DialogSettings
from training.results import Results
from training.runs import Row
from training.task import SupervisedTask

TEXT_RATE = 0.02  # of the learning rate, for a pretrained text encoder that is tuned


def sample_options(options: Tensor, target: Tensor, share: float) -> tuple[Tensor, Tensor, Tensor]:
    """Choose the answers that a step encodes, since encoding all of them is most of its cost.

    An answer that is an option n times in the batch is drawn with probability p = min(1, n * share). A round
    ranks its true answer among its drawn options, each score less log p, which leaves the optimum that of the full
    softmax. With `share` 1 it is the full softmax. Returns the answers, each option's row among them or -1, and the
    amount to add to each option's score.
    """
    answers, row, counts = options.unique(return_inverse=True, return_counts=True)
    chance = (counts * share).clamp_max(1)
    drawn = (torch.rand_like(chance) < chance) & (answers >= 0)
    ranked = drawn[row].scatter(-1, target.clamp_min(0)[..., None], True)
    needed = torch.zeros_like(drawn).index_fill(0, row[ranked], True)
    shift = torch.where(ranked, -chance.log()[row], -math.inf)
    return answers[needed], (needed.cumsum(0) - 1)[row].where(ranked, -1), shift


class DialogTask(SupervisedTask):
    """With `relevances`, it learns to rank the annotated rounds as they do. `dense` are those of `validation`."""

    model: DialogModel
    settings: DialogSettings
    validation: VisDial
    answer_tokens: Tensor
    truths: Tensor

    def __init__(
        self,
        model: DialogModel,
        settings: DialogSettings,
        data: VisDial,
        validation: VisDial,
        dense: Relevances | None = None,
        relevances: Relevances | None = None,
    ) -> None:
        super().__init__(model, settings, data, validation)
        self.dense, self.relevances = dense, relevances
        self.register_buffer("answer_tokens", torch.from_numpy(data.answer_tokens), persistent=False)
        self.register_buffer("truths", torch.from_numpy(data.truths), persistent=False)

    def _scores(self, batch: DialogBatch, answers: Tensor, options: Tensor) -> Tensor:
        tokens = self.answer_tokens[answers].long()
        return self.model.score(batch, self.model(batch)[0], tokens, self.model.prepare(tokens), options).float()

    def loss(self, batch: DialogBatch) -> tuple[Tensor, Tensor]:
        if self.relevances:
            return self._dense_loss(batch, self.relevances)
        if self.settings.decoder == "gen":
            truths = self.truths[batch.index, : batch.round_mask.shape[1], None].long()
            answers, rows = truths.unique(return_inverse=True)
            known = truths >= 0
            words = (self.answer_tokens[truths[known]] > 0).sum() + known.sum()  # Each answer also has an end.
            return -self._scores(batch, answers, rows.where(known, -1))[known].sum(), words
        answers, options, shift = sample_options(batch.options, batch.target, self.settings.option_share)
        scores = self._scores(batch, answers, options) + shift
        total = F.cross_entropy(scores.flatten(0, 1), batch.target.flatten(), ignore_index=-1, reduction="sum")
        return total, (batch.target >= 0).sum()

    def _dense_loss(self, batch: DialogBatch, relevances: Relevances) -> tuple[Tensor, Tensor]:
        wanted = torch.zeros(batch.options.shape)
        for row, position in enumerate(batch.index.tolist()):
            for number in range(wanted.shape[1]):
                if (each := relevances.get((position, number))) is not None:
                    wanted[row, number, : len(each)] = torch.from_numpy(each / each.sum())
        wanted = wanted.to(batch.options.device)
        annotated = wanted.any(-1)
        options = batch.options.where(annotated[..., None], -1)
        answers, rows = options.unique(return_inverse=True)
        chances = self._scores(batch, answers, rows.where(options >= 0, -1))[annotated].log_softmax(-1)
        return -(wanted[annotated] * chances.where(wanted[annotated] > 0, 0)).sum(), annotated.sum()

    def optimizer(self) -> torch.optim.Optimizer:
        settings, rate = self.settings, self.settings.learning_rate
        text = set(self.model.words.parameters()) if settings.text_encoder else set()
        tuned = [each for each in self.parameters() if each.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [each for each in tuned if each not in text]},
            {"params": [each for each in tuned if each in text], "lr": rate * TEXT_RATE},
        ]
        return self.adamw([group for group in groups if group["params"]])

    def validate(self) -> tuple[Row, Callable[[], Results]]:
        data = self.validation
        scores = score_options(self.model, data)
        return summarise(data, scores, self.dense), lambda: results_of(data, scores, examples(self.model, data, scores))
