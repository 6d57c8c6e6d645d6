"""A run folder: `run.json`, the weights in `model.safetensors`, the logs, and the concept vectors that it used."""

import csv
import math
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from filelock import FileLock

from kg.common.files import PathLike, new_file, read_json, read_manifest, require_empty, write_json
from kg.common.tables import Table
from kg.errors import InputError
from kg.subgraphs.options import Pin
from training.results import Results
from training.settings import MACHINE_SETTINGS

if TYPE_CHECKING:
    from torch import nn

FORMAT = 2  # Format 1 has fewer fields, whose defaults are right for it.
Row = dict[str, float]


class TablePin(msgspec.Struct, frozen=True):
    name: str
    id: str
    extractor: str | None = None
    encoder: dict[str, Any] | None = None
    labelled: bool = False
    layout: str = ""

    @classmethod
    def of(cls, name: str, table: Table) -> "TablePin":
        info = table.info
        layout = ", ".join(f"{k} {v.shape[-1]}" for k, v in sorted(info.columns.items()) if k not in ("ends", "labels"))
        return cls(name, info.id, info.extractor, info.encoder, bool(info.labels), layout)


class RunInfo(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    task: str
    settings: dict[str, Any]
    architecture: dict[str, Any]
    files: dict[str, str | list[str]]  # the training and validation data
    checksum: str = ""  # of those files
    regions: TablePin | None = None
    words: list[TablePin] = []
    concepts: TablePin | None = None
    pin: Pin | None = None  # of the subgraphs
    bundle: str | None = None
    metrics: Row = {}
    stopped: str | None = None  # why it ended before its last epoch
    vocabulary: list[str]
    answers: dict[str, int] = {}  # those that it chooses among for a new question, with their counts in training

    def paths(self, split: str) -> list[str]:
        return [found] if isinstance(found := self.files[split], str) else found


def recorded(**files: PathLike | list[Path]) -> dict[str, str | list[str]]:
    """For `RunInfo.files`: whole paths, so that a run opens from any folder."""
    return {
        name: [str(file.resolve()) for file in each] if isinstance(each, list) else str(Path(each).resolve())
        for name, each in files.items()
    }


class Run:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.weights = self.folder / "model.safetensors"
        self.checkpoint = self.folder / "unfinished.ckpt"
        self.concepts = self.folder / "concepts"
        self.tokenizer = self.folder / "tokenizer"
        self.results = self.folder / "results.json"

    def read(self, task: str | None = None) -> RunInfo:
        info = read_manifest(self.folder / "run.json", RunInfo, FORMAT)
        if task not in (None, info.task):
            raise InputError(f"{self.folder} is a {info.task} run, and a {task} run is needed here")
        return info

    def write(self, info: RunInfo) -> None:
        write_json(self.folder / "run.json", info)

    def epochs_done(self) -> int:
        import torch

        try:
            return torch.load(self.checkpoint, "cpu", weights_only=True, mmap=True)["epoch"] + 1
        except (RuntimeError, OSError, KeyError, pickle.UnpicklingError) as error:
            raise InputError(f"{self.checkpoint} is damaged, or is not ours; remove it to start again") from error

    def history(self) -> list[Row]:
        with (self.folder / "metrics.csv").open(newline="") as file:
            return [{name: float(value) for name, value in row.items() if value} for row in csv.DictReader(file)]

    def write_history(self, rows: Sequence[Row]) -> None:
        with new_file(self.folder / "metrics.csv") as draft, draft.open("w", newline="") as file:
            writer = csv.DictWriter(file, dict.fromkeys(name for row in reversed(rows) for name in row))
            writer.writeheader()
            writer.writerows(rows)

    def read_results(self) -> Results | None:
        return read_json(self.results, Results) if self.results.exists() else None

    def write_results(self, results: Results) -> None:
        write_json(self.results, results, indent=-1)

    def check_usable(self) -> None:
        """A training may start in an empty folder, or go on in one whose training did not finish."""
        if self.weights.exists() or not any((self.folder / name).exists() for name in ("run.json", ".lock")):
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
        if self.checkpoint.exists():
            stored = msgspec.json.decode((self.folder / "run.json").read_bytes())
            if changed := _differences(stored, msgspec.json.decode(msgspec.json.encode(info))):
                raise InputError(
                    f"{self.folder} holds an unfinished training with other settings, data or graph "
                    f"({', '.join(changed[:6])}); repeat its command to resume it, or name another folder"
                )
        info.format = FORMAT
        self.write(info)

    def finish(self, info: RunInfo, model: "nn.Module") -> None:
        """The weights come last, since they mark the run as whole."""
        import safetensors.torch

        last = self.history()[-1]
        measured = {k: v for k, v in last.items() if k not in ("epoch", "seconds") and not k.endswith("loss")}
        info.metrics = {name: value for name, value in measured.items() if math.isfinite(value)}  # JSON has no NaN.
        self.write(info)
        with new_file(self.weights) as draft:
            weights = {name: each.contiguous().clone() for name, each in model.state_dict().items()}
            draft.write_bytes(safetensors.torch.save(weights))
        self.checkpoint.unlink(missing_ok=True)

    def require_finished(self) -> None:
        if not self.weights.exists():
            raise InputError(f"the training in {self.folder} did not finish; repeat its command to resume it")

    def load_weights(self, model: "nn.Module") -> None:
        import safetensors.torch

        self.require_finished()
        try:
            model.load_state_dict(safetensors.torch.load_file(self.weights))
        except (safetensors.SafetensorError, RuntimeError) as error:
            raise InputError(f"{self.weights} is damaged, or is for another model: {error}") from error


def _differences(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """Where two descriptions of a training differ. Fields that an earlier format lacks do not count."""
    changed = []
    for name in [name for name in stored if name not in ("format", "metrics", "stopped", *MACHINE_SETTINGS)]:
        if name != "answers" and isinstance(stored[name], dict) and isinstance(wanted.get(name), dict):
            changed += _differences(stored[name], wanted[name])
        elif stored[name] != wanted.get(name):
            changed.append(name)
    return changed
