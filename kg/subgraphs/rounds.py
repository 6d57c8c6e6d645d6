"""Subgraphs as people read them."""

from collections.abc import Sequence

import msgspec

from kg.relations import SYMMETRIC_MERGED
from kg.subgraphs.expand import RoundArrays


class ScoredEdge(msgspec.Struct, frozen=True, gc=False):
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
    arrays: RoundArrays, uris: Sequence[str], relations: Sequence[str], image_id: int | str | None
) -> list[Round]:
    """One dialog's rounds. `uris` has an entry for each node of `arrays`."""
    count, rounds = len(relations), []
    messages = list(
        zip(*arrays.edge_index.tolist(), arrays.edge_type.tolist(), arrays.edge_score.tolist(), strict=True)
    )
    for t in range(len(arrays.node_ptr) - 1):
        edges: dict[ScoredEdge, None] = {}
        for source, target, kind, score in messages[arrays.edge_ptr[t] : arrays.edge_ptr[t + 1]]:
            if kind < 2 * count:
                start, name, end = uris[source], relations[kind % count], uris[target]
                if kind >= count or (start > end and name in SYMMETRIC_MERGED):
                    start, end = end, start
                edges[ScoredEdge(start, name, end, score)] = None
        first = arrays.node_ptr[t]
        seeds = uris[first : first + arrays.is_seed[first : arrays.node_ptr[t + 1]].sum()]
        rounds.append(Round(image_id, t + 1, list(seeds), list(edges)))
    return rounds
