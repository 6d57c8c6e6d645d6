"""Training in several processes: how they are started, and which share of each batch is whose."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from lightning.fabric.plugins.environments import SLURMEnvironment, TorchElasticEnvironment
from torch.utils.data import Sampler

from kg.errors import InputError
from training.settings import TrainSettings


def _launcher() -> Any:
    return next((each() for each in (TorchElasticEnvironment, SLURMEnvironment) if each.detect()), None)


def is_first() -> bool:
    """Whether this process is the one that writes, of those that torchrun or srun started."""
    return not (launcher := _launcher()) or launcher.global_rank() == 0


def strategy(settings: TrainSettings) -> Any:
    """Processes that nobody else has started are spawned, which leaves the caller's program to run once."""
    from lightning.pytorch.strategies import DDPStrategy

    count, launcher = settings.devices * settings.nodes, _launcher()
    started = launcher.world_size() if launcher else 1
    if started != count and (started > 1 or settings.nodes > 1):
        raise InputError(
            f"--devices {settings.devices} and --nodes {settings.nodes} make {count} processes, and torchrun or srun "
            f"has started {started}; see docs/cluster.md"
        )
    if count == 1:
        return "auto"
    if 0 < torch.cuda.device_count() < settings.devices:
        raise InputError(f"--devices {settings.devices}, and this machine has {torch.cuda.device_count()} GPUs")
    if settings.batch_size < count:
        raise InputError(f"batch_size {settings.batch_size} cannot be shared among {count} processes")
    options: dict[str, Any] = {"find_unused_parameters": True, "broadcast_buffers": False}
    if started > 1:
        return DDPStrategy(**options)
    from lightning.fabric.plugins.environments import LightningEnvironment

    return DDPStrategy(start_method="spawn", cluster_environment=LightningEnvironment(), **options)


def _place() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    group = torch.distributed
    return (group.get_rank(), group.get_world_size()) if group.is_initialized() else (0, 1)


class SharedBatches(Sampler[list[int]]):
    """This process's share of each batch. The batches depend on the seed and the epoch, not on the processes.

    With `per_epoch`, an epoch draws only that many of the positions.
    """

    def __init__(self, positions: Sequence[int], settings: TrainSettings, per_epoch: int | None = None) -> None:
        self.positions, self.settings = torch.as_tensor(positions), settings
        self.count, self.epoch = min(per_epoch or len(positions), len(positions)), 0
        self.sampler = self  # where Lightning looks for `set_epoch`

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return -(-self.count // self.settings.batch_size)

    def is_filler(self, step: int) -> bool:
        """Whether the batch has too few items to give this process one, so that it repeats another's."""
        return self.count - step * self.settings.batch_size <= _place()[0]

    def __iter__(self) -> Iterator[list[int]]:
        rank, ranks = _place()
        generator = torch.Generator().manual_seed(self.settings.seed * 100_003 + self.epoch)
        order = self.positions[torch.randperm(len(self.positions), generator=generator)[: self.count]]
        for batch in order.split(self.settings.batch_size):
            yield batch[rank::ranks].tolist() or batch[-1:].tolist()  # Every process must take every step.
