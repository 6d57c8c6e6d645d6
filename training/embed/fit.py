"""The epochs of an embedding: validation, early stopping and resuming."""

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import safetensors.torch
import torch
from torch import Tensor

from kg.common.files import new_file
from kg.common.progress import progress
from kg.errors import KgError
from loaders.hub import choose_device
from training.embed.algebra import algebra_of
from training.embed.data import Triples
from training.embed.fast import FastTrainer
from training.embed.models import make_model
from training.embed.ranking import Ranker
from training.embed.saved import weights_of
from training.embed.settings import EmbedSettings
from training.embed.stock import StockTrainer

CHECKPOINT_SECONDS = 60


class Diverged(KgError):
    """The loss is no longer a number."""


class Fit:
    """One training. Iterate over it for a record of each epoch; the model then holds its best validated weights.

    With `checkpoint`, the state is saved about once a minute and picked up by the next training given that file.
    Each epoch seeds itself, so a resumed training ends as an unbroken one would.
    """

    def __init__(
        self, data: Triples, settings: EmbedSettings, checkpoint: Path | None = None, device: str | None = None
    ) -> None:
        self.data, self.settings, self.checkpoint = data, settings, checkpoint
        self.model = make_model(data, settings).to(choose_device(device))
        torch.manual_seed(settings.seed)
        self.trainer: FastTrainer | StockTrainer
        if algebra := algebra_of(settings.model, settings.norm):
            self.trainer = FastTrainer(self.model, algebra, torch.from_numpy(data.splits["train"]), settings)
        else:
            self.trainer = StockTrainer(self.model, data, settings)
        self.ranker = Ranker(self.model, data, settings)
        self.epochs = settings.epochs_for(len(data.splits["train"]))
        self.history: list[dict[str, float]] = []
        self._best: dict[str, Tensor] = {}

    def _tensors(self) -> dict[str, Tensor]:
        groups = {"model": weights_of(self.model), "state": self.trainer.state, "best": self._best}
        return {f"{group}/{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}

    def _resume(self, path: Path) -> None:
        live = self._tensors()
        with safetensors.safe_open(path, "pt") as file:
            self.history = msgspec.json.decode(file.metadata()["history"])
            for name in file.keys():  # noqa: SIM118 (it is no dict)
                if name.startswith("best/"):
                    self._best[name.removeprefix("best/")] = file.get_tensor(name).clone()
                else:
                    live[name].copy_(file.get_tensor(name))

    def _since_best(self) -> int:
        """How many validations have passed since the best."""
        scores = [record["valid_mrr"] for record in self.history if "valid_mrr" in record]
        return len(scores) - 1 - scores.index(max(scores)) if scores else 0

    def __iter__(self) -> Iterator[dict[str, float]]:
        if self.checkpoint and self.checkpoint.exists():
            self._resume(self.checkpoint)
        saved = time.monotonic()
        with progress("training", (self.epochs - len(self.history)) * len(self.data.splits["train"])) as advance:
            while len(self.history) < self.epochs and not 0 < self.settings.patience <= self._since_best():
                self._epoch(advance)
                if self.checkpoint and time.monotonic() - saved >= CHECKPOINT_SECONDS:
                    with new_file(self.checkpoint) as draft:
                        tensors = {name: tensor.contiguous() for name, tensor in self._tensors().items()}
                        safetensors.torch.save_file(
                            tensors, draft, {"history": msgspec.json.encode(self.history).decode()}
                        )
                    saved = time.monotonic()
                yield self.history[-1]
        if self._since_best():
            for name, tensor in weights_of(self.model).items():
                tensor.copy_(self._best[name])
        self._best = {}

    def _epoch(self, advance: Callable[[float], None]) -> None:
        settings, number = self.settings, len(self.history) + 1
        torch.manual_seed(settings.seed * 100_003 + number)
        started = time.perf_counter()
        loss = self.trainer.epoch(number - 1, self.epochs, advance)
        if not math.isfinite(loss):
            raise Diverged(f"the loss diverged in epoch {number}; lower learning_rate, now {settings.learning_rate}")
        record = {"epoch": number, "loss": loss, "seconds": time.perf_counter() - started}
        self.history.append(record)
        every = settings.validate_every or math.ceil(self.epochs / 5)
        if len(self.data.splits["valid"]) and (number % every == 0 or number == self.epochs):
            record["valid_mrr"] = self.ranker.evaluate("valid", settings.validation_sample)["mrr"]
            if not self._since_best() and number < self.epochs:
                self._best.clear()  # Free the old copy before making the new.
                self._best = {name: tensor.to("cpu", copy=True) for name, tensor in weights_of(self.model).items()}
