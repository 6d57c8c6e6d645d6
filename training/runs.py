"""A run folder: `run.json`, the weights in `model.safetensors`, `metrics.csv`, and the concept vectors that it used."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
from filelock import FileLock
from torch import nn

from kg.common.files import PathLike, new_file, read_manifest, require_empty, write_json
from kg.common.tables import Table
from kg.errors import InputError
from kg.subgraphs.options import Pin

FORMAT = 1


class TablePin(msgspec.Struct, frozen=True):
    name: str
    id: str

    @classmethod
    def of(cls, name: str, table: Table) -> "TablePin":
        return cls(name, table.info.id)


class RunInfo(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    task: str
    settings: dict[str, Any]
    architecture: dict[str, Any]
    files: dict[str, str]  # the training and validation data
    regions: TablePin
    words: list[TablePin]
    concepts: TablePin | None
    pin: Pin | None  # of the subgraphs
    bundle: str | None
    metrics: dict[str, float] = {}
    vocabulary: list[str]


class Run:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.weights = self.folder / "model.safetensors"
        self.checkpoint = self.folder / "unfinished.ckpt"
        self.concepts = self.folder / "concepts"

    def read(self) -> RunInfo:
        return read_manifest(self.folder / "run.json", RunInfo, FORMAT)

    def write(self, info: RunInfo) -> None:
        write_json(self.folder / "run.json", info)

    def check_usable(self) -> None:
        """A training may start in an empty folder, or go on in one whose training did not finish."""
        if self.weights.exists() or not (self.folder / "run.json").exists():
            require_empty(self.folder)

    @contextmanager
    def training(self, info: RunInfo) -> Iterator[None]:
        """Claim the folder for one training."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / ".lock")
        try:
            lock.acquire(blocking=False)
        except TimeoutError as error:
            raise InputError(f"another training is running in {self.folder}") from error
        try:
            self._begin(info)
            yield
        finally:
            lock.release()

    def _begin(self, info: RunInfo) -> None:
        if self.weights.exists():  # Another training has finished here since this one was started.
            require_empty(self.folder)
        if self.checkpoint.exists() and msgspec.json.encode(self.read()) != msgspec.json.encode(info):
            raise InputError(
                f"{self.folder} holds an unfinished training with other settings, data or graph; "
                "repeat its command to resume it, or name another folder"
            )
        self.write(info)

    def save_weights(self, model: nn.Module) -> None:
        with new_file(self.weights) as draft:
            safetensors.torch.save_file(model.state_dict(), draft)
        self.checkpoint.unlink(missing_ok=True)

    def load_weights(self, model: nn.Module) -> None:
        if not self.weights.exists():
            raise InputError(f"the training in {self.folder} did not finish; repeat its command to resume it")
        try:
            model.load_state_dict(safetensors.torch.load_file(self.weights))
        except (safetensors.SafetensorError, RuntimeError) as error:
            raise InputError(f"{self.weights} is damaged: {error}") from error
