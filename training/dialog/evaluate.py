"""`kg evaluate`: a trained run, opened again and measured."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import torch

from encoders.dialog import Architecture, DialogModel
from kg.common.files import PathLike, read_json
from kg.common.progress import note
from kg.common.tables import Table
from kg.dialogs import Dialog
from kg.errors import InputError, NotFound
from kg.relations import choose_merged
from kg.subgraphs.bundle import Offline, open_bundle
from kg.subgraphs.cache import Cache
from kg.subgraphs.options import Pin
from kg.subgraphs.service import Subgraphs
from loaders.graphs import GraphBatcher
from loaders.regions import image_key
from loaders.store import FeatureStore
from loaders.visdial import VisDial
from loaders.vocabulary import Vocabulary
from training.dialog.metrics import ndcg, ranks_of, retrieval_metrics
from training.dialog.settings import DialogSettings
from training.dialog.task import score_options
from training.runs import Run, RunInfo

if TYPE_CHECKING:
    from kg.graph import Graph


class _Dense(msgspec.Struct):
    image_id: int | str
    round_id: int
    gt_relevance: list[float] = []
    relevance: list[float] = []  # its name in the training split's file


def message_types(pin: Pin, relations: str) -> tuple[int, ...] | None:
    """The edge types of these relations, both ways, and `self`."""
    chosen = choose_merged(relations, pin.relations)
    if chosen == pin.relations:
        return None
    return tuple(n for n, name in enumerate(pin.edge_types()) if name.removeprefix("inv_") in (*chosen, "self"))


def require_answers(data: VisDial) -> None:
    if not (data.targets >= 0).any():
        raise InputError(f"{data.path} has no round with answer_options and a gt_index, as train and val files do")


def read_dense(path: PathLike, data: VisDial) -> dict[tuple[int, int], np.ndarray]:
    """Relevances by the position of the dialog and of the round."""
    positions = {image_key(dialog.image_id): n for n, dialog in enumerate(data.dialogs)}
    entries, found = read_json(path, list[_Dense]), {}
    for number, entry in enumerate(entries, 1):
        if (position := positions.get(image_key(entry.image_id))) is None:
            continue
        relevance, at = np.array(entry.gt_relevance or entry.relevance), (position, entry.round_id - 1)
        options = (data.options[at] >= 0).sum() if 1 <= entry.round_id <= data.options.shape[1] else 0
        if len(relevance) != options or not relevance.any():
            raise InputError(
                f"{path}, entry {number} (image {entry.image_id}): {len(relevance)} relevances, "
                f"{np.count_nonzero(relevance)} above zero, for the {options} options of round {entry.round_id}"
            )
        found[at] = relevance
    if not found:
        raise InputError(f"{path} annotates none of the images of {data.path}")
    if len(found) < len(entries):
        note(f"NDCG is over {len(found)} of the {len(entries)} annotations; the rest are for other images")
    return found


def measure(model: DialogModel, data: VisDial, dense: PathLike | None = None) -> dict[str, float]:
    relevances = read_dense(dense, data) if dense else {}
    ranks = ranks_of(score_options(model, data))
    metrics = retrieval_metrics(np.take_along_axis(ranks, data.targets[..., None], -1)[data.targets >= 0])
    if relevances:
        metrics["ndcg"] = float(np.mean([ndcg(ranks[at][: len(each)], each) for at, each in relevances.items()]))
    return metrics


def open_dialog_run(
    folder: PathLike,
    data: PathLike | None = None,
    *,
    features: str | None = None,
    bundle: PathLike | None = None,
    graph: "Graph | None" = None,
) -> tuple[DialogModel, VisDial]:
    """A run's model, and a file (by default its validation file) read as the run reads it."""
    run = Run(folder)
    info = run.read()
    settings, shape = msgspec.convert(info.settings, DialogSettings), msgspec.convert(info.architecture, Architecture)
    store = FeatureStore(graph.home if graph else None)
    regions = store.open(features or info.regions.name, "regions")
    if regions.info.id != info.regions.id:
        raise InputError(
            f"the table {regions.path.name!r} is not the one that {folder} was trained on; import that again"
        )
    dialogs = VisDial(
        data or info.files["val"], regions, vocabulary=Vocabulary(info.vocabulary), max_regions=settings.max_regions
    )
    if info.pin and info.concepts:
        if bundle:
            subgraphs = open_bundle(bundle)
        else:
            subgraphs = _kept(run, info, Cache.of_home(store.home), dialogs.dialogs) or _present(info.pin, graph)
        if differences := [
            name for name in Pin.__struct_fields__[:4] if getattr(subgraphs.pin, name) != getattr(info.pin, name)
        ]:
            note(f"these subgraphs differ from those that the run was trained on, in: {', '.join(differences)}")
        dialogs.graphs = GraphBatcher(subgraphs, Table(run.concepts.resolve(), info.concepts.id))
        shape = replace(shape, edge_types=message_types(subgraphs.pin, settings.gnn_relations))
    model = DialogModel(shape)
    run.load_weights(model)
    return model.to("cuda" if torch.cuda.is_available() else "cpu").eval(), dialogs


def _kept(run: Run, info: RunInfo, cache: Cache, dialogs: Sequence[Dialog]) -> Subgraphs | None:
    """The run's own subgraphs, if the cache or its bundle still holds them all. These need no server."""
    assert info.pin is not None
    for each in (cache, *([Cache(Path(info.bundle))] if info.bundle else [])):
        subgraphs = Subgraphs(info.pin, each, Offline("the cache", run.concepts))
        if each.path.exists() and not any(subgraphs.missing(dialogs)):
            return subgraphs
    return None


def _present(pin: Pin, graph: "Graph | None") -> Subgraphs:
    from kg.graph import connect

    graph, options = graph or connect(), msgspec.structs.asdict(pin.options)
    state = graph.state()
    options["relations"] = [name for name in pin.options.relations if name in state.facts.relations]
    if state.fingerprint == pin.fingerprint:
        try:
            return graph.pin(**options)
        except NotFound:  # The run was brought here without its embedding.
            pass
    return graph.pin(**options | {"embedding": None, "threshold": None})


def evaluate_dialog(
    folder: PathLike,
    data: PathLike | None = None,
    *,
    dense: PathLike | None = None,
    features: str | None = None,
    bundle: PathLike | None = None,
    graph: "Graph | None" = None,
) -> dict[str, float]:
    """The official metrics of a run, with NDCG if `dense` annotations are given."""
    model, dialogs = open_dialog_run(folder, data, features=features, bundle=bundle, graph=graph)
    require_answers(dialogs)
    return measure(model, dialogs, dense)
