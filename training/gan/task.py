"""The Lightning task of the GANs: their steps, and the thesis's two rules for stopping."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from encoders.gan import losses
from encoders.gan.networks import NOISE, Gan, Text, augment
from loaders.vqa.pictures import PictureBatch
from training.gan.samples import Sampler
from training.gan.settings import GanSettings
from training.runs import Row, Run
from training.task import Task

_WON, _ALIKE, _FLAT = 1e-3, 0.05, 1e-4
_COMPLEMENT_WEIGHT = 0.25  # of equation 4 in the generator's loss


def stop_reason(history: Sequence[Row], model: str) -> str | None:
    """Collapse, or losses that have not moved for more than two epochs."""
    rows = [row for row in history if "generator loss" in row]
    if not all(math.isfinite(value) for value in history[-1].values()):
        return "collapse: a loss is no longer a number"
    if rows and model != "wgan" and rows[-1]["discriminator loss"] < _WON:  # wgan's is a distance, and 0 is its goal.
        return "collapse: the discriminator's loss fell to zero, which leaves the generator nothing to learn from"
    if len(rows) > 2 and all(row["variety"] < _ALIKE for row in rows[-3:]):
        return "collapse: for three epochs the generator has drawn nearly the same image whatever its input"
    recent = [[row[name] for row in rows[-4:]] for name in ("generator loss", "discriminator loss")]
    if len(rows) > 3 and all(max(each) - min(each) < _FLAT for each in recent):
        return "flat loss: neither loss has changed for three epochs"
    return None


class GanTask(Task):
    model: Gan

    def __init__(self, model: Gan, settings: GanSettings, sampler: Sampler) -> None:
        super().__init__()
        self.model, self.settings, self.sampler = model, settings, sampler
        self.automatic_optimization = False
        self.triplets = settings.model == "lsgan" and not settings.least_squares
        self.heads = 2 if settings.model == "attngan" else 1  # Only it has an unconditional loss too.
        self.judge: losses.Judgement = {"lsgan": losses.least_squares, "wgan": losses.wasserstein}.get(
            settings.model, losses.cross_entropy
        )

    def configure_optimizers(self) -> Any:
        model, settings = self.model, self.settings
        reading = [*model.text.parameters(), *(model.matcher.parameters() if model.matcher else ())]
        groups = list(model.generator.parameters()), [*model.critics.parameters(), *reading]
        if settings.optimizer == "sgd":
            return [torch.optim.SGD(each, settings.learning_rate) for each in groups]
        return [torch.optim.Adam(each, settings.learning_rate, (settings.beta1, 0.999), fused=True) for each in groups]

    def on_train_epoch_start(self) -> None:
        left = 1 - self.current_epoch / self.settings.epochs
        for optimizer in self.trainer.optimizers if self.settings.decay else ():
            optimizer.param_groups[0]["lr"] = self.settings.learning_rate * min(3 * left, 1)

    def _descend(self, number: int, loss: Tensor) -> None:
        optimizer: Any = self.optimizers()[number]  # type: ignore[index]
        optimizer.zero_grad()
        self.manual_backward(loss)
        optimizer.step()
        torch.clear_autocast_cache()  # It holds half-precision copies of the weights before the step.

    def training_step(self, batch: PictureBatch, step: int) -> None:
        model, settings = self.model, self.settings
        pretraining = model.matcher is not None and self.current_epoch < settings.damsm_epochs
        if model.matcher:
            for part in (model.text, model.matcher):
                part.requires_grad_(pretraining)
        text = model.text(batch.question)
        batch = replace(batch, image=model.centred(batch.image), complement=model.centred(batch.complement))
        if pretraining:
            self._descend(1, loss := self._damsm(batch, batch.image, text))
            return self.record("damsm loss", loss)

        draws = step % settings.critic_steps == 0
        with torch.set_grad_enabled(draws):
            noise = torch.randn(len(batch.index), NOISE, device=self.device)
            fakes, cost = model.generator(noise, text.detach())
        model.critics.requires_grad_(True)
        parts = [self._criticise(critic, batch, fake.detach(), text) for critic, fake in self._stages(fakes)]
        telling, extra, real, other = map(torch.stack, zip(*parts, strict=True))
        self._descend(1, (telling + extra).sum())
        self.record("discriminator loss", telling.mean())
        if settings.model == "wgan" and settings.weight_clip:
            for weight in model.critics.parameters():
                weight.data.clamp_(-settings.weight_clip, settings.weight_clip)
        if not draws:
            return None

        model.critics.requires_grad_(False)
        stages = zip(self._stages(fakes), real, other, strict=True)
        fooling = torch.stack([self._fool(*stage, text.sentence.detach(), *seen) for stage, *seen in stages])
        if model.matcher and settings.damsm_weight:
            cost = cost + settings.damsm_weight * self._damsm(batch, fakes[-1], text)
        self._descend(0, fooling.sum() + cost)
        model.critics.requires_grad_(True)
        steps = self.trainer.fit_loop.total_batch_idx
        model.average(min(settings.average, steps / (steps + 9)))
        self.record("generator loss", fooling.mean())
        return self.record("variety", _spread(fakes[-1].detach()) / _spread(batch.image).clamp_min(1e-6))

    def _stages(self, fakes: list[Tensor]) -> list[tuple[Any, Tensor]]:
        return list(zip(self.model.critics, fakes, strict=True))

    def _seen(self, images: Tensor) -> Tensor:
        return augment(images) if self.settings.augment else images

    def _criticise(self, critic: Any, batch: PictureBatch, fake: Tensor, text: Text) -> tuple[Tensor, ...]:
        """The cost of telling real from fake, the other costs, and the embeddings of the real and the wrong images."""
        settings, count, sentence = self.settings, len(fake), text.sentence
        images = torch.cat([batch.image, batch.complement])
        images = images if settings.size == fake.shape[2] else F.avg_pool2d(images, settings.size // fake.shape[2])
        images = self._seen(torch.cat([fake.float(), images]))
        drawn, real, complements = critic(images, count).tensor_split([count, 2 * count])
        other = real.roll(1, 0).index_put((batch.has_complement,), complements)
        if self.triplets:
            anchor = critic.anchor(sentence).float()
            telling, extra = (losses.triplet(anchor, real, each, settings.margin) for each in (drawn, other))
        else:
            of_drawn, of_real, of_other = critic.scores(torch.cat([drawn, real, other]), sentence.repeat(3, 1)).chunk(3)
            telling = self.judge(of_real[:, : self.heads], True) + self.judge(of_drawn[:, : self.heads], False)
            extra = losses.mismatch(of_real[:, 0], of_other[:, 0])
        extra = extra * settings.matching
        if settings.model == "wgan" and not settings.weight_clip:
            extra = extra + settings.penalty * losses.gradient_penalty(
                lambda between: critic.scores(critic(between), sentence)[:, 0],
                images[count : 2 * count],
                images[:count],
            )
        return telling, extra, real.detach(), other.detach()

    def _fool(self, critic: Any, fake: Tensor, sentence: Tensor, real: Tensor, other: Tensor) -> Tensor:
        drawn, margin = critic(self._seen(fake)), self.settings.margin
        if not self.triplets:
            return self.judge(critic.scores(drawn, sentence)[:, : self.heads], True)
        nearer = losses.triplet(critic.anchor(sentence).float(), drawn, real, margin)
        return nearer + _COMPLEMENT_WEIGHT * losses.triplet(drawn, real, other, margin)

    def _damsm(self, batch: PictureBatch, images: Tensor, text: Text) -> Tensor:
        assert self.model.matcher is not None
        same = (batch.question[:, None] == batch.question).all(2)
        return losses.damsm_loss(self.model.matcher(images).mT, *text, same)

    def stop_reason(self, history: Sequence[Row]) -> str | None:
        return stop_reason(history, self.settings.model)

    def measure(self, run: Run) -> Row:
        return self.sampler.measure(self.model, run)


def _spread(images: Tensor) -> Tensor:
    """How far apart the images of a batch are."""
    few = images[:, :, ::4, ::4].float()
    return (few - few.roll(1, 0)).abs().mean()
