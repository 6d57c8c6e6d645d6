"""An embedding experiment from triples to a saved, evaluated run."""

from functools import partial
from typing import Any

import msgspec
import numpy as np
import torch
import xxhash
from pykeen.models import Model

from kg.common.catalog import Catalog
from kg.common.progress import note
from kg.common.tables import Table
from kg.embeddings.files import Embedding, EmbeddingInfo
from kg.errors import InputError
from kg.graph import Graph, connect
from training.embed.algebra import algebra_of, tables_of
from training.embed.data import SPLITS, Triples, triples_from_graph
from training.embed.fit import Fit
from training.embed.models import model_name, vectors_of
from training.embed.saved import save_experiment
from training.embed.settings import PRESETS, EmbedSettings
from training.settings import from_preset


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
        partial(save_experiment, fit.model, data, settings),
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
