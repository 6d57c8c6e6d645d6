"""What a model attended to, in the terms of the data: regions with their boxes, and facts by name."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from kg.common.tables import Table
from kg.dialogs import Dialog
from loaders.batches import Grounded
from loaders.graphs import GraphBatcher
from training.results import Fact, Region

if TYPE_CHECKING:
    from torch_geometric.data import Batch

_REGIONS, _SEEDS, _FACTS_A_SEED = 5, 4, 2


def attended_regions(table: Table, image: int, weights: Tensor) -> list[Region]:
    boxes = table.columns["boxes"][table.rows(image)] if "boxes" in table.columns else None
    labels = table.labels(image) if table.info.labels else None
    best = weights.float().topk(min(_REGIONS, len(weights)))
    return [
        Region(n + 1, weight, None if boxes is None else boxes[n].tolist(), labels[n] if labels else "")
        for weight, n in zip(best.values.tolist(), best.indices.tolist(), strict=True)
        if weight > 0
    ]


def attended_facts(
    source: GraphBatcher | None,
    graphs: "Batch | None",
    number: int,
    weights: Tensor | None,
    seen: tuple[int, ...] | None,
) -> list[Fact]:
    """The best-scored facts that the GNN saw about the seeds with most attention. A shuffled graph holds no facts."""
    if source is None or graphs is None or weights is None or source.shuffle is not None:
        return []
    graph = graphs.get_example(number).cpu()
    uris, seeds = source.subgraphs.uris(graph.concept.numpy()), graph.is_seed.nonzero()[:, 0]
    start, end = graph.edge_index
    usable = (start != end) & (torch.isin(graph.edge_type, torch.tensor(seen)) if seen else True)
    facts = []
    for row in weights[: len(seeds)].argsort(descending=True)[:_SEEDS].tolist():
        messages = (usable & (end == seeds[row])).nonzero()[:, 0]
        for n in messages[graph.edge_score[messages].argsort(descending=True, stable=True)[:_FACTS_A_SEED]]:
            name, ends = source.edge_types[graph.edge_type[n]], (uris[start[n]], uris[end[n]])
            a, b = ends[::-1] if name.startswith("inv_") else ends
            facts.append(Fact(a, name.removeprefix("inv_"), b, float(weights[row])))
    return facts


def relation_counts(**splits: Grounded[Any]) -> dict[str, dict[str, int]]:
    """The messages of each relation in the subgraphs of each split's first thousand items."""
    return {name: _counts(data.graphs, data.grounded) for name, data in splits.items() if data.graphs}


def _counts(source: GraphBatcher, dialogs: Sequence[Dialog]) -> dict[str, int]:
    names = source.subgraphs.pin.relations
    counts = np.zeros(2 * len(names) + 1, np.int64)
    for start in range(0, min(len(dialogs), 1000), 100):
        counts += np.bincount(source.subgraphs.arrays(dialogs[start : start + 100]).edge_type, minlength=len(counts))
    return dict(zip(names, counts[:-1].reshape(2, -1).sum(0).tolist(), strict=True))
