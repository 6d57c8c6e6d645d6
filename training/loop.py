"""The Lightning loop that every task trains in: progress, logs, and a checkpoint after each epoch."""

import hashlib
import logging
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import lightning
import torch
import xxhash
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import SIGTERMException

from kg.common.files import new_file
from kg.common.progress import note, progress
from kg.errors import KgError
from loaders.batches import Batches
from training.processes import SharedBatches, is_first, strategy
from training.runs import Row, Run, RunInfo
from training.settings import TrainSettings
from training.task import Task

_PRECISIONS: dict[str, Any] = {"full": "32-true", "bf16": "bf16-mixed", "fp16": "16-mixed"}


class _WholeCheckpoints(TorchCheckpointIO):
    """Lightning's own draft may lie on another file system, from where a kill leaves half a checkpoint."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with new_file(path) as draft, draft.open("wb") as file:
            torch.save(checkpoint, file)


def _quieten() -> None:
    for name in ("pytorch", "pytorch.utilities.rank_zero", "fabric", "fabric.utilities.distributed"):
        logging.getLogger(f"lightning.{name}").setLevel(logging.ERROR)
    noise = "many workers|exists and is not empty|LeafSpec|logging interval|find_unused_parameters|in eval mode"
    warnings.filterwarnings("ignore", f".*({noise}).*")


class _Epochs(lightning.Callback):
    def __init__(self, run: Run, settings: TrainSettings) -> None:
        self.run, self.settings = run, settings
        self.rows: list[Row] = []
        self.bar = ExitStack()

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]

    def setup(self, *_: Any, **__: Any) -> None:
        _quieten()  # A spawned process starts with none of its parent's filters.

    def on_train_start(self, trainer: lightning.Trainer, task: Any) -> None:
        trainer.should_stop = bool(self.rows and task.stop_reason(self.rows))

    def on_train_epoch_start(self, trainer: lightning.Trainer, task: Any) -> None:
        # So that a resumed epoch draws the same numbers.
        torch.manual_seed(self.settings.seed * 100_003 + trainer.current_epoch + trainer.global_rank * 1009)
        self.started = time.monotonic()
        if trainer.is_global_zero:
            label = f"epoch {trainer.current_epoch + 1}"
            self.advance = self.bar.enter_context(progress(label, trainer.num_training_batches))

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: Any) -> None:
        if trainer.is_global_zero:
            self.advance(1)

    def on_train_epoch_end(self, trainer: lightning.Trainer, task: Any) -> None:
        self.bar.close()
        number, every = trainer.current_epoch + 1, self.settings.validate_every
        row = {"epoch": number} | {k: float(v) for k, v in trainer.callback_metrics.items() if "/" not in k}
        trainer.callback_metrics.clear()  # Or a loss of an earlier phase would be repeated.
        if trainer.is_global_zero:
            if number == trainer.max_epochs or (every and number % every == 0) or task.stop_reason([*self.rows, row]):
                row |= task.measure(self.run)
            row["seconds"] = time.monotonic() - self.started
            note(", ".join(f"{name} {value:.4g}" for name, value in row.items()))
            self.run.write_history([*self.rows, row])
            for logger in trainer.loggers:
                logger.log_metrics(row, trainer.fit_loop.total_batch_idx)
        self.rows.append(trainer.strategy.broadcast(row))
        trainer.should_stop = bool(task.stop_reason(self.rows))


class _Data(lightning.LightningDataModule):
    """Each process makes its own loader, since one cannot be handed to a spawned process."""

    def __init__(self, data: Batches[Any], batches: SharedBatches) -> None:
        super().__init__()
        self.data, self.batches = data, batches

    def train_dataloader(self) -> Any:
        workers = self.batches.settings.workers
        return self.data.loader(
            batch_sampler=self.batches,
            num_workers=workers,
            persistent_workers=workers > 0,
            generator=torch.Generator(),  # Or starting an epoch would draw from the numbers that the model draws from.
        )


def _fit(task: Task, data: Batches[Any], batches: SharedBatches, run: Run) -> None:
    """Train, going on from the run's checkpoint if it has one. The run's history has a row for each epoch."""
    settings, gpu = batches.settings, torch.cuda.is_available()
    log = _Epochs(run, settings)
    saver = ModelCheckpoint(run.folder, run.checkpoint.stem, save_on_train_epoch_end=True, enable_version_counter=False)
    if resume := run.checkpoint.exists():
        batches.set_epoch(run.epochs_done())  # Workers start to load before Lightning says which epoch it is.
    if resume and is_first():
        note(f"resuming the training in {run.folder}")
    with warnings.catch_warnings(), log.bar:
        _quieten()
        trainer = lightning.Trainer(
            max_epochs=settings.epochs,
            accelerator="cuda" if gpu else "cpu",
            devices=settings.devices,
            num_nodes=settings.nodes,
            strategy=strategy(settings),
            use_distributed_sampler=False,
            precision=_PRECISIONS[settings.precision],
            gradient_clip_val=task.clip,
            callbacks=[log, saver],
            plugins=[_WholeCheckpoints()],
            logger=TensorBoardLogger(run.folder, "tensorboard", "", default_hp_metric=False),
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        try:
            checkpoint = run.checkpoint if resume else None
            trainer.fit(task, datamodule=_Data(data, batches), ckpt_path=checkpoint, weights_only=True)
        except SIGTERMException as error:  # It would end the process with status 0, as if the training were done.
            raise KgError("the training was stopped; repeat the command to resume it") from error


def _checksum(info: RunInfo) -> str:
    digest = xxhash.xxh3_64()
    for path in (Path(name) for split in info.files for name in info.paths(split)):
        if path.is_file():
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)  # type: ignore[arg-type, return-value]
    return digest.hexdigest()


def train_into(
    run: Run,
    info: RunInfo,
    task: Task,
    data: Batches[Any],
    batches: SharedBatches,
    keep: Callable[[], None] | None = None,
) -> Row:
    """Claim the run's folder, let `keep` copy what else belongs there, train, and return the last metrics.

    Of the processes that torchrun or srun starts, only the first writes, and the others return no metrics.
    """
    if not is_first():
        _fit(task, data, batches, run)
        return {}
    info.checksum = _checksum(info)
    with run.training(info):
        if keep:
            keep()
        if batches.settings.epochs:
            _fit(task, data, batches, run)
        else:
            run.write_history([{"epoch": 0} | task.measure(run)])
        if stopped := task.stop_reason(run.history()):
            note(f"stopped early: {stopped}")
        info.stopped = stopped
        run.finish(info, task.model)
    return info.metrics
