"""Running a model over a data set. It needs no Lightning, whose import would double the time to a first answer."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from kg.common.progress import progress
from loaders.batches import B, Batches


def on_device(batch: B, device: torch.device | str) -> B:
    vars(batch).update({name: value.to(device) for name, value in vars(batch).items() if value is not None})
    return batch


@contextmanager
def evaluating(model: nn.Module) -> Iterator[torch.device]:
    """No dropout and no gradients. Yields the model's device."""
    was_training = model.training
    try:
        with torch.no_grad():
            yield next(model.eval().parameters()).device
    finally:
        model.train(was_training)


def walk(
    data: Batches[B], size: int, device: torch.device, stop: int | None = None, first: int = 0
) -> Iterator[tuple[slice, B]]:
    """The batches in order, on the device, each with its place in the data."""
    count = min(len(data), stop or len(data))
    with progress("scoring", count) as advance:
        for start in range(first, count, size):
            rows = range(start, min(start + size, count))
            yield slice(start, rows.stop), on_device(data.__getitems__(rows), device)
            advance(len(rows))
