"""`kg train dialog`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import torch
from torch.utils.data import DistributedSampler

from encoders.dialog import MODELS, Architecture, DialogModel
from kg.common.files import PathLike
from kg.common.progress import note
from kg.common.tables import Table
from kg.errors import InputError, unknown
from kg.subgraphs.bundle import open_bundle
from kg.subgraphs.service import Subgraphs
from loaders.graphs import GraphBatcher
from loaders.store import FeatureStore
from loaders.visdial import VisDial
from loaders.vocabulary import PAD, Vocabulary
from training.dialog.evaluate import measure, message_types, require_answers
from training.dialog.settings import PRESETS, DialogSettings
from training.dialog.task import DialogTask
from training.loop import fit
from training.runs import Run, RunInfo, TablePin
from training.settings import from_preset

if TYPE_CHECKING:
    from kg.graph import Graph

WORD_SPREAD = 0.3  # of the numbers in a word's starting vector


def train_dialog(
    train: PathLike,
    val: PathLike,
    features: str,
    out: PathLike,
    *,
    preset: str = "thesis",
    words: str | Sequence[str] = (),
    concepts: str | None = None,
    subgraph_options: Mapping[str, Any] | None = None,
    bundle: PathLike | None = None,
    graph: "Graph | None" = None,
    **overrides: Any,
) -> dict[str, float]:
    """Train a model into the folder `out`, and return its metrics on `val` after the last epoch.

    Subgraphs are asked for as training goes, from the graph or from a `bundle`. Any field of `DialogSettings` may
    be given to change the preset. An interrupted training goes on from its last epoch when the call is repeated.
    """
    settings, run = from_preset(PRESETS, preset, overrides), Run(out)
    if settings.model not in MODELS:
        raise unknown("model", settings.model, MODELS)
    run.check_usable()
    store = FeatureStore(graph.home if graph else None)
    regions = store.open(features, "regions")
    word_tables = {name: store.vectors(name) for name in ([words] if isinstance(words, str) else words)}
    subgraphs = vectors = None
    if MODELS[settings.model]:
        subgraphs = _subgraphs(graph, bundle, subgraph_options or {})
        vectors = store.vectors(concepts) if concepts else subgraphs.vectors()
    elif concepts or subgraph_options or bundle:
        note(f"{settings.model} uses no graph, so the options for concepts and subgraphs have no effect")

    training = VisDial(train, regions, max_regions=settings.max_regions)
    validation = VisDial(val, regions, vocabulary=training.vocabulary, max_regions=settings.max_regions)
    require_answers(training)
    require_answers(validation)
    if subgraphs and bundle:  # A bundle can build nothing, so this refuses a miss before the first step.
        subgraphs.warm([*training.dialogs, *validation.dialogs])
    shape = Architecture(
        model=settings.model,
        words=len(training.vocabulary),
        word_width=sum(table.info.dim for table in word_tables.values()) or settings.word_width,
        region_width=regions.info.dim,
        concept_width=vectors.info.dim if vectors else 0,
        width=settings.width,
        layers=settings.layers,
        dropout=settings.dropout,
        knowledge_dropout=settings.knowledge_dropout,
        word_dropout=settings.word_dropout,
        residual=settings.residual,
        boxes="boxes" in regions.columns,
        edge_types=message_types(subgraphs.pin, settings.gnn_relations) if subgraphs else None,
    )
    info = RunInfo(
        task="dialog",
        settings=msgspec.to_builtins(settings),
        architecture=asdict(shape),
        files={"train": str(Path(train).resolve()), "val": str(Path(val).resolve())},
        regions=TablePin.of(features, regions),
        words=[TablePin.of(*item) for item in word_tables.items()],
        concepts=TablePin.of(concepts or vectors.info.source, vectors) if vectors else None,
        pin=subgraphs.pin if subgraphs else None,
        bundle=str(Path(bundle).resolve()) if bundle else None,
        vocabulary=training.vocabulary.words,
    )
    torch.manual_seed(settings.seed)
    model = DialogModel(shape)
    _start_words(model, training.vocabulary, word_tables)
    with run.training(info):
        if subgraphs and vectors:
            kept = vectors.copy_to(run.concepts.resolve())
            training.graphs, validation.graphs = GraphBatcher(subgraphs, kept), GraphBatcher(subgraphs, kept)
        info.metrics = _fit(model, settings, training, validation, run)
        run.save_weights(model)
        run.write(info)
    if validation.graphs:
        note(f"{validation.graphs.coverage():.1%} of validation's concepts have their own or their words' vectors")
    return info.metrics


def _fit(
    model: DialogModel, settings: DialogSettings, training: VisDial, validation: VisDial, run: Run
) -> dict[str, float]:
    loader = training.loader(
        settings.batch_size,
        sampler=DistributedSampler(training, 1, 0, seed=settings.seed),  # Its order depends only on the epoch.
        num_workers=settings.workers,
        persistent_workers=settings.workers > 0,
        generator=torch.Generator(),
    )
    task = DialogTask(model, settings, training)
    last = fit(task, loader, run, settings.epochs, settings.seed, lambda: measure(model, validation))
    return {name: value for name, value in last.items() if name not in ("epoch", "loss", "seconds")}


def _subgraphs(graph: "Graph | None", bundle: PathLike | None, options: Mapping[str, Any]) -> Subgraphs:
    if bundle and options:
        raise InputError("a bundle's subgraph options were fixed when it was exported")
    if bundle:
        return open_bundle(bundle)
    from kg.graph import connect

    return (graph or connect()).pin(**options)


@torch.no_grad()
def _start_words(model: DialogModel, vocabulary: Vocabulary, tables: Mapping[str, Table]) -> None:
    """Tables lie side by side, each scaled to one spread. A word that a table lacks starts at random there."""
    weight, column = model.words.weight.normal_(0, WORD_SPREAD), 0
    for name, table in tables.items():
        rows, vectors = map(torch.from_numpy, vocabulary.vectors(table))
        if not len(rows):
            raise InputError(f"the table {name!r} holds none of the dialogs' words")
        weight[rows, column : column + table.info.dim] = vectors * (WORD_SPREAD / vectors.std().clamp_min(1e-9))
        column += table.info.dim
        note(f"{name} has {len(rows):,} of {len(vocabulary):,} words")
    weight[PAD] = 0
