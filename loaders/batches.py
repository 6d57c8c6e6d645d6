"""What the data sets share: making a whole batch at once, and padding images' regions."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, get_worker_info

from kg.common.tables import Table
from kg.dialogs import Dialog

if TYPE_CHECKING:
    from loaders.graphs import GraphBatcher

B = TypeVar("B")


class Batches(Dataset[B], Generic[B]):
    """A data set whose items are batches."""

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitems__(self, positions: Sequence[int]) -> B:
        raise NotImplementedError

    def __getitem__(self, position: int) -> B:
        return self.__getitems__([position])

    def loader(self, batch_size: int = 1, **options: Any) -> DataLoader[B]:
        """A `DataLoader` of batches. Options such as `shuffle` and `num_workers` go to it."""
        return DataLoader(self, batch_size, collate_fn=_as_is, **options)


class Grounded(Batches[B]):
    """A data set of text about images, which may come with its subgraphs."""

    regions: Table
    images: np.ndarray  # each item's position in `regions`
    grounded: Sequence[Dialog]  # the text that the subgraphs are of
    graphs: "GraphBatcher | None"

    def place(self, position: int) -> str:
        """How messages point at an item."""
        raise NotImplementedError

    def text_fields(self, index: np.ndarray) -> dict[str, Any]:
        """All of a batch but its regions, in arrays: a worker would open a file of shared memory for each tensor."""
        raise NotImplementedError

    def with_regions(self, fields: dict[str, Any]) -> B:
        raise NotImplementedError

    def __getitems__(self, positions: Sequence[int]) -> B:
        return self.with_regions(self.text_fields(np.asarray(positions)))

    def loader(self, batch_size: int = 1, **options: Any) -> DataLoader[B]:
        return _RegionLoader(_Text(self), batch_size, collate_fn=_as_is, **options)


class _Text(Batches[dict[str, Any]]):
    def __init__(self, data: Grounded[Any]) -> None:
        self.data = data

    def __len__(self) -> int:
        return len(self.data)

    def __getitems__(self, positions: Sequence[int]) -> dict[str, Any]:
        if get_worker_info():
            self.data.regions.read_ahead(self.data.images[positions])
        return self.data.text_fields(np.asarray(positions))


class _RegionLoader(DataLoader[Any]):
    """Workers bring the regions from disk, and the caller's process takes them from the page cache. Sending them
    between processes would take several times as long."""

    dataset: _Text

    def __iter__(self) -> Any:
        return map(self.dataset.data.with_regions, super().__iter__())


def _as_is(batch: Any) -> Any:
    return batch


def as_tensors(fields: dict[str, Any]) -> dict[str, Any]:
    """Arrays as tensors, with whole numbers as int64."""
    tensors = {name: torch.from_numpy(each) for name, each in fields.items() if isinstance(each, np.ndarray)}
    return fields | {name: each.long() if each.dtype == torch.int32 else each for name, each in tensors.items()}


def mapped(table: Table, column: str = "values") -> Tensor:
    """A column as a tensor, with no copy. It must only be read, as the map is read-only."""
    with warnings.catch_warnings(action="ignore"):
        return torch.from_numpy(table.columns[column])


def padded_regions(
    table: Table, images: np.ndarray, most: int | None = None, columns: Sequence[str] = ("values",)
) -> tuple[Tensor, list[Tensor | None]]:
    """The mask [B, N] and each column [B, N, ...] of the images at these positions, as float32 padded with zeros.

    A column that the table lacks is None. Rows go from the mapped file to the batch in one pass.
    """
    spans = [table.rows(image) for image in images]
    counts = [min(int(span.stop - span.start), most or 1 << 30) for span in spans]
    width = max(counts)

    def padded(name: str) -> Tensor:
        column = mapped(table, name)
        column = column[:, :width] if name == "relations" else column
        batch = (torch.empty if min(counts) == width else torch.zeros)(len(spans), width, *column.shape[1:])
        for rows, span, count in zip(batch, spans, counts, strict=True):
            rows[:count] = column[span.start : span.start + count]
        return batch

    mask = torch.arange(width) < torch.tensor(counts)[:, None]
    return mask, [padded(name) if name in table.columns else None for name in columns]
