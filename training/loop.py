"""The Lightning loop that every task trains in: progress, a log, and a checkpoint after each epoch."""

import csv
import logging
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import lightning
import torch
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch.utils.data import DataLoader

from kg.common.progress import note, progress
from kg.errors import KgError
from training.runs import Run


class _Epochs(lightning.Callback):
    def __init__(self, run: Run, seed: int, validate: Callable[[], dict[str, float]]) -> None:
        self.run, self.seed, self.validate = run, seed, validate
        self.rows: list[dict[str, float]] = []
        self.bar = ExitStack()

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]

    def on_train_epoch_start(self, trainer: lightning.Trainer, task: lightning.LightningModule) -> None:
        torch.manual_seed(self.seed * 100_003 + trainer.current_epoch)  # so that a resumed epoch draws the same numbers
        self.started = time.monotonic()
        self.advance = self.bar.enter_context(
            progress(f"epoch {trainer.current_epoch + 1}", trainer.num_training_batches)
        )

    def on_train_batch_end(self, *_: Any) -> None:
        self.advance(1)

    def on_train_epoch_end(self, trainer: lightning.Trainer, task: lightning.LightningModule) -> None:
        self.bar.close()
        row = {"epoch": trainer.current_epoch + 1, "loss": float(trainer.callback_metrics["loss"]), **self.validate()}
        self.rows.append(row | {"seconds": time.monotonic() - self.started})
        note(", ".join(f"{name} {value:.4g}" for name, value in self.rows[-1].items()))
        with (self.run.folder / "metrics.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, self.rows[0])
            writer.writeheader()
            writer.writerows(self.rows)


def fit(
    task: lightning.LightningModule,
    loader: DataLoader[Any],
    run: Run,
    epochs: int,
    seed: int,
    validate: Callable[[], dict[str, float]],
) -> dict[str, float]:
    """Train, going on from the run's checkpoint if it has one. Returns the last epoch's row of the log."""
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.ERROR)
    log = _Epochs(run, seed, validate)
    saver = lightning.pytorch.callbacks.ModelCheckpoint(
        run.folder, run.checkpoint.stem, save_on_train_epoch_end=True, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        max_epochs=epochs,
        devices=1,
        gradient_clip_val=5.0,
        callbacks=[log, saver],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    if resume := run.checkpoint.exists():
        note(f"resuming the training in {run.folder}")
    with warnings.catch_warnings(), log.bar:
        warnings.filterwarnings("ignore", ".*(many workers|exists and is not empty|LeafSpec).*")
        try:
            trainer.fit(task, loader, ckpt_path=run.checkpoint if resume else None, weights_only=True)
        except SIGTERMException as error:  # It would end the process with status 0, as if the training were done.
            raise KgError("the training was stopped; repeat the command to resume it") from error
    return log.rows[-1]
