"""Subgraphs as people read them."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from kg.relations import SYMMETRIC_MERGED
from kg.subgraphs.expand import RoundArrays


class ScoredEdge(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    start: str
    relation: str
    end: str
    score: float


class Round(msgspec.Struct):
    image_id: int | str | None
    round: int  # from 1
    seeds: list[str]
    edges: list[ScoredEdge]


def readable(
    arrays: RoundArrays,
    uris_of: Callable[[np.ndarray], list[str]],
    relations: Sequence[str],
    image_id: int | str | None,
) -> list[Round]:
    """One dialog's rounds. Most edges are in several, so each is made once."""
    concepts, node = np.unique(arrays.concept, return_inverse=True)
    uris, count = uris_of(concepts), len(relations)
    source, target = node[arrays.edge_index]
    keys = (source * len(uris) + target) * (2 * count + 1) + arrays.edge_type
    _, first, message = np.unique(keys, return_index=True, return_inverse=True)
    edges: list[ScoredEdge | None] = []
    for a, b, kind, score in zip(
        *(x[first].tolist() for x in (source, target, arrays.edge_type, arrays.edge_score)), strict=True
    ):
        start, name, end = uris[a], relations[kind % count], uris[b]
        if kind >= count or (start > end and name in SYMMETRIC_MERGED):
            start, end = end, start
        edges.append(ScoredEdge(start, name, end, score) if kind < 2 * count else None)
    rounds = []
    for t in range(len(arrays.node_ptr) - 1):
        nodes, messages = slice(*arrays.node_ptr[t : t + 2]), slice(*arrays.edge_ptr[t : t + 2])
        distinct = dict.fromkeys(map(edges.__getitem__, message[messages].tolist()))
        seeds = [uris[n] for n in node[nodes][arrays.is_seed[nodes]].tolist()]
        rounds.append(Round(image_id, t + 1, seeds, [edge for edge in distinct if edge is not None]))
    return rounds
