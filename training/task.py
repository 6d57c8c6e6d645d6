"""What the loop needs of a task, and the step and schedule that Visual Dialog and VQA share."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import lightning
import torch
from torch import Tensor, nn

from kg.errors import KgError
from loaders.batches import Grounded
from training.explain import relation_counts
from training.results import Results
from training.runs import Row, Run
from training.settings import SupervisedSettings


class Task(lightning.LightningModule):
    """A task logs its losses with `record`. It is pickled when several processes train."""

    model: nn.Module
    clip: float | None = None

    def measure(self, run: Run) -> Row:
        """Validate. Only the first process does, so this may write into the run's folder."""
        raise NotImplementedError

    def stop_reason(self, history: Sequence[Row]) -> str | None:
        """Why training should not go on after these epochs."""
        return None

    def record(self, name: str, value: Tensor, weight: int = 1) -> None:
        value = value.detach()
        self.log(name, value, on_step=False, on_epoch=True, logger=False, sync_dist=True, batch_size=weight)
        self.log(f"step/{name}", value, on_step=True, on_epoch=False, batch_size=weight)


class SupervisedTask(Task):
    def __init__(
        self, model: nn.Module, settings: SupervisedSettings, data: Grounded[Any], validation: Grounded[Any]
    ) -> None:
        super().__init__()
        self.model, self.settings, self.clip = model, settings, settings.clip
        self.data, self.validation = data, validation

    def validate(self) -> tuple[Row, Callable[[], Results]]:
        """The metrics, and how to get the scores by item and the examples, which only the last epoch keeps."""
        raise NotImplementedError

    def measure(self, run: Run) -> Row:
        metrics, detail = self.validate()
        if self.current_epoch + 1 == self.settings.epochs:
            results = detail()
            results.relations = relation_counts(training=self.data, validation=self.validation)
            run.write_results(results)
        return metrics

    def loss(self, batch: Any) -> tuple[Tensor, Tensor]:
        """The sum of the batch's losses, and their number."""
        raise NotImplementedError

    def optimizer(self) -> torch.optim.Optimizer:
        raise NotImplementedError

    def adamw(self, parameters: Any) -> torch.optim.Optimizer:
        settings = self.settings
        fused = settings.precision == "full"  # Lightning refuses to clip for a fused one under mixed precision.
        return torch.optim.AdamW(parameters, settings.learning_rate, weight_decay=settings.weight_decay, fused=fused)

    def training_step(self, batch: Any, step: int) -> Tensor:
        total, count = self.loss(batch)
        loader: Any = self.trainer.train_dataloader
        if loader.batch_sampler.is_filler(step):
            total, count = total * 0, count * 0
        # Processes average their gradients. Dividing by the mean count makes that the gradient of the whole batch.
        loss = total / self.trainer.strategy.reduce(count.float()).clamp_min(1e-9)
        if not loss.isfinite():
            raise KgError(f"the loss diverged in epoch {self.current_epoch + 1}; lower learning_rate")
        self.record("loss", loss, len(batch.index))
        return loss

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
