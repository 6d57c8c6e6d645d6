"""A trained embedding's other files, its model and its triples, and a run opened again from them."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

from kg.common.files import PathLike, home_folder
from kg.embeddings.files import Embedding, EmbeddingFolder
from kg.errors import InputError
from kg.query.results import Result
from loaders.batches import mapped
from loaders.hub import choose_device
from training.embed.algebra import algebra_of, tables_of
from training.embed.data import SPLITS, Triples
from training.embed.predict import predict
from training.embed.ranking import Ranker
from training.embed.settings import EmbedSettings

if TYPE_CHECKING:
    from pykeen.models import Model

_ENTITIES, _RELATIONS = (f"{kind}_representations.0._embeddings.weight" for kind in ("entity", "relation"))


def weights_of(model: "Model") -> dict[str, torch.Tensor]:
    """The tensors that training changes, each once. Writing to them changes the model."""
    named = (*model.named_parameters(), *model.named_buffers())
    return {name: tensor.data for name, tensor in named if not tensor.is_sparse}


def _other_weights(model: "Model", settings: EmbedSettings) -> dict[str, torch.Tensor]:
    """All but the entity table of a fast model, which is kept once, as the run's vectors."""
    fast = algebra_of(settings.model, settings.norm)
    return {name: tensor for name, tensor in weights_of(model).items() if not (fast and name == _ENTITIES)}


def save_experiment(model: "Model", data: Triples, settings: EmbedSettings, folder: Path) -> None:
    weights = {name: tensor.contiguous() for name, tensor in _other_weights(model, settings).items()}
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    splits = {name: part.astype(np.int32, order="C") for name, part in data.splits.items()}
    safetensors.numpy.save_file(splits, folder / "triples.safetensors")


class Experiment:
    """A saved run, with its triples and its real PyKEEN model."""

    def __init__(self, embedding: Embedding, device: str | None = None) -> None:
        self.embedding, self._device, info = embedding, choose_device(device), embedding.info
        self.settings = msgspec.convert(info.settings, EmbedSettings)
        self._algebra = algebra_of(self.settings.model, self.settings.norm)
        self._weights = self._read("model", safetensors.torch.load_file)
        stored = self._read("triples", safetensors.numpy.load_file)
        splits = {split: stored[split].astype(np.int64) for split in SPLITS}
        self.data = Triples(embedding.entities.keys, embedding.relations.keys, splits, info.data, info.fingerprint)

    def _read(self, name: str, load: Callable[[Path], dict[str, Any]]) -> dict[str, Any]:
        try:
            return load(self.embedding.folder / f"{name}.safetensors")
        except safetensors.SafetensorError as error:
            raise InputError(f"{self.embedding.folder} is damaged: {error}") from error

    @cached_property
    def model(self) -> "Model":
        """Made on first use, since importing PyKEEN and copying the vectors take far longer than a prediction."""
        from training.embed.models import make_model

        model = make_model(self.data, self.settings)
        for key, tensor in _other_weights(model, self.settings).items():
            tensor.copy_(self._weights[key])
        if self._algebra:
            tables_of(model)[0].numpy()[:] = self.embedding.entities.values
        return model.to(self._device).eval()

    def ranker(self, memory_mb: int = 256) -> Ranker:
        return Ranker(self.model, self.data, self.settings, memory_mb)

    def evaluate(self, split: str = "test", *, sample: int | None = None, memory_mb: int = 256) -> dict[str, Any]:
        """Filtered MRR, mean rank and Hits@k: overall, by side and by relation."""
        if split not in SPLITS or (sample is not None and sample < 1):
            raise InputError(f"the split is one of {', '.join(SPLITS)}, and a sample is at least 1")
        return self.ranker(memory_mb).evaluate(split, sample)

    def predict(self, head: str | None, relation: str, tail: str | None = None, *, limit: int = 20) -> Result:
        """The best facts with one end left as None. `known` marks those in train, valid or test."""
        return predict(self.data, self._scores, self.embedding.entities.index, head, relation, tail, limit)

    def _scores(self, given: int, way: int) -> np.ndarray:
        if not (algebra := self._algebra):
            return self.ranker().scores(*torch.tensor([[given], [way]], device=self._device))[0].cpu().numpy()
        entities = mapped(self.embedding.entities)
        relation = algebra.both_ways(self._weights[_RELATIONS], self.settings.reciprocal)[way]
        query = algebra.query(entities[given], relation)
        return torch.cat([algebra.pairs(query, part) for part in entities.split(4096)]).numpy()


def open_experiment(name: str, home: PathLike | None = None, device: str | None = None) -> Experiment:
    embedding = EmbeddingFolder(home_folder(home)).open(name)
    if not (embedding.folder / "model.safetensors").exists():
        raise InputError(f"the embedding {name} holds only vectors: it was imported, or copied from a server")
    return Experiment(embedding, device)
