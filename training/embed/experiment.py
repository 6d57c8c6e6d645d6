"""An embedding experiment from triples to a saved, evaluated run, and that run opened again."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
import xxhash
from pykeen.models import Model

from kg.common.catalog import Catalog
from kg.common.files import PathLike, home_folder
from kg.common.progress import note
from kg.common.tables import Table
from kg.embeddings.files import Embedding, EmbeddingFolder, EmbeddingInfo
from kg.errors import InputError
from kg.graph import Graph, connect
from kg.query.results import Result
from loaders.hub import choose_device
from training.embed.algebra import algebra_of
from training.embed.data import SPLITS, Triples, triples_from_graph
from training.embed.fit import Fit, weights_of
from training.embed.models import make_model, model_name, tables_of, vectors_of
from training.embed.predict import predict
from training.embed.ranking import Ranker
from training.embed.settings import PRESETS, EmbedSettings
from training.settings import from_preset

_ENTITIES = "entity_representations.0._embeddings.weight"


def embed_settings(preset: str, overrides: dict[str, Any]) -> EmbedSettings:
    settings = from_preset(PRESETS, preset, overrides)
    return msgspec.structs.replace(settings, model=model_name(settings.model))


def train_embedding(
    data: Triples | None = None,
    *,
    graph: Graph | None = None,
    preset: str = "default",
    name: str | None = None,
    init: str | None = None,
    device: str | None = None,
    **overrides: Any,
) -> Embedding:
    """Train, save, then evaluate on test. Without `data`, the triples are the graph's merged view.

    `init` names an embedding or a vector table to start from. The first embedding of a graph becomes its default.
    An interrupted training goes on from its last checkpoint when the same call is made again.
    """
    graph = graph or connect()
    settings = embed_settings(preset, overrides)
    graph.embeddings.check_free(name)
    start = Catalog(graph.home).vectors(init) if init else None
    data = data or triples_from_graph(graph)
    described: dict[str, Any] = data.describe() | {"init": init}
    sizes = ", ".join(f"{described[key]:,} {key}" for key in ("entities", *SPLITS))
    note(f"training {settings.model}: {sizes}")
    for split, count in described["unseen"].items():
        if count:
            note(f"{count} {split} triples hold an entity or relation that training lacks, and are ranked too")

    identity = xxhash.xxh3_64(msgspec.json.encode([settings, described, data.fingerprint, start and start.info.id]))
    identity.update(np.ascontiguousarray(data.splits["train"]).data)
    checkpoint = graph.embeddings.folder / ".unfinished" / f"{identity.hexdigest()}.safetensors"
    if checkpoint.exists():
        note("resuming an interrupted training")
    fit = Fit(data, settings, checkpoint, device)
    if start:
        _warm_start(fit.model, data, settings, start)
    for record in fit:
        if "valid_mrr" in record:
            note("epoch {epoch} of {0}: loss {loss:.4f}, validation MRR {valid_mrr:.4f}".format(fit.epochs, **record))

    info = EmbeddingInfo(
        name=name,
        model=settings.model,
        fingerprint=data.fingerprint,
        data=described,
        settings=msgspec.to_builtins(settings),
        history=fit.history,
    )
    entities, relations = vectors_of(fit.model, settings.reciprocal)
    embedding = graph.embeddings.save(
        info,
        (data.entities, entities.numpy()),
        (data.relations, relations.numpy()),
        partial(_save_rest, fit),
    )
    checkpoint.unlink(missing_ok=True)
    embedding.record_metrics(fit.ranker.evaluate("test"))
    del fit, entities
    if data.fingerprint and (state := graph.state()).fingerprint == data.fingerprint and state.embedding is None:
        note(f"putting {embedding.info.id} to use in Neo4j")
        graph.use_embedding(embedding.info.id)
    return embedding


def _warm_start(model: Model, data: Triples, settings: EmbedSettings, table: Table) -> None:
    if not algebra_of(settings.model, settings.norm):
        raise InputError(f"a warm start needs TransE, RotatE, DistMult or ComplEx, not {settings.model}")
    entities = tables_of(model)[0]
    if table.info.dim != entities.shape[1]:
        raise InputError(f"{table.path} has {table.info.dim} numbers a vector, and the model has {entities.shape[1]}")
    rows = table.concept_rows(data.entities)
    if not (found := rows >= 0).any():
        raise InputError(f"{table.path} holds none of the entities, such as {data.entities[0]!r}")
    entities[torch.from_numpy(found)] = torch.from_numpy(table.values[rows[found]]).to(entities)
    note(
        f"warm start: {found.sum():,} of {len(rows):,} entities. Vectors that saw the test triples flatter the metrics"
    )


def _other_weights(model: Model, settings: EmbedSettings) -> dict[str, torch.Tensor]:
    """All but the entity table of a fast model, which is kept once, as the run's vectors."""
    fast = algebra_of(settings.model, settings.norm)
    return {name: tensor for name, tensor in weights_of(model).items() if not (fast and name == _ENTITIES)}


def _save_rest(fit: Fit, folder: Path) -> None:
    weights = {name: tensor.contiguous() for name, tensor in _other_weights(fit.model, fit.settings).items()}
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    splits = {name: part.astype(np.int32, order="C") for name, part in fit.data.splits.items()}
    safetensors.numpy.save_file(splits, folder / "triples.safetensors")


@dataclass
class Experiment:
    """A saved run, with its triples and its real PyKEEN model."""

    embedding: Embedding
    data: Triples
    settings: EmbedSettings
    model: Model

    def ranker(self, memory_mb: int = 256) -> Ranker:
        return Ranker(self.model, self.data, self.settings, memory_mb)

    def evaluate(self, split: str = "test", *, sample: int | None = None, memory_mb: int = 256) -> dict[str, Any]:
        """Filtered MRR, mean rank and Hits@k: overall, by side and by relation."""
        if split not in SPLITS or (sample is not None and sample < 1):
            raise InputError(f"the split is one of {', '.join(SPLITS)}, and a sample is at least 1")
        return self.ranker(memory_mb).evaluate(split, sample)

    def predict(self, head: str | None, relation: str, tail: str | None = None, *, limit: int = 20) -> Result:
        """The best facts with one end left as None. `known` marks those in train, valid or test."""
        return predict(self.ranker(), self.embedding.entities.index, head, relation, tail, limit)


def open_experiment(name: str, home: PathLike | None = None, device: str | None = None) -> Experiment:
    embedding = EmbeddingFolder(home_folder(home)).open(name)
    folder, info = embedding.folder, embedding.info
    if not (folder / "model.safetensors").exists():
        raise InputError(f"the embedding {name} holds only vectors: it was imported, or copied from a server")
    settings = msgspec.convert(info.settings, EmbedSettings)
    try:
        stored = safetensors.numpy.load_file(folder / "triples.safetensors")
        weights = safetensors.torch.load_file(folder / "model.safetensors")
    except safetensors.SafetensorError as error:
        raise InputError(f"{folder} is damaged: {error}") from error
    splits = {split: stored[split].astype(np.int64) for split in SPLITS}
    data = Triples(embedding.entities.keys, embedding.relations.keys, splits, info.data, info.fingerprint)
    model = make_model(data, settings)
    for key, tensor in _other_weights(model, settings).items():
        tensor.copy_(weights[key])
    if algebra_of(settings.model, settings.norm):
        tables_of(model)[0].numpy()[:] = embedding.entities.values
    return Experiment(embedding, data, settings, model.to(choose_device(device)).eval())
