"""The answer to a query as a PyG graph."""

import numpy as np
import torch
from torch_geometric.data import Data

from kg.common.tables import Table
from kg.query.results import Result
from loaders.features.vectors import find_vector


def to_pyg(result: Result, vectors: Table | None = None) -> Data:
    """`edge_index`, `edge_type` and `edge_weight`, with the lists `uris` and `relations` that they point into.

    With `vectors`, also `x`, and `has_vector` to mark the rows that are not zeros for want of one.
    """
    edges = result.facts()
    node = {uri: n for n, uri in enumerate(dict.fromkeys(uri for edge in edges for uri in (edge.start, edge.end)))}
    relations = sorted({edge.relation for edge in edges})
    data = Data(
        edge_index=torch.tensor(
            [[node[edge.start] for edge in edges], [node[edge.end] for edge in edges]], dtype=torch.long
        ),
        edge_type=torch.tensor([relations.index(edge.relation) for edge in edges], dtype=torch.long),
        edge_weight=torch.tensor([edge.weight for edge in edges], dtype=torch.float32),
        num_nodes=len(node),
        uris=list(node),
        relations=relations,
    )
    if vectors:
        found = [find_vector(vectors, uri) for uri in node]
        rows = [np.zeros(vectors.info.dim) if each is None else each for each in found]
        data.x = torch.tensor(np.array(rows, np.float32)).view(-1, vectors.info.dim)
        data.has_vector = torch.tensor([each is not None for each in found], dtype=torch.bool)
    return data
