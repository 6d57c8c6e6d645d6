"""Lays cached dialogs out as the joined arrays of a batch of graphs, in compiled code."""

from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np

from kg.subgraphs.entry import Entry


class RoundArrays(NamedTuple):
    """A graph a round. In each, seeds come first, then bridges as their best edges meet them."""

    concept: np.ndarray
    is_seed: np.ndarray
    node_ptr: np.ndarray
    edge_index: np.ndarray  # [2, messages], from and into, numbered across the batch
    edge_type: np.ndarray
    edge_score: np.ndarray  # 1 for a node's message to itself
    edge_ptr: np.ndarray


def expand(entries: Sequence[Entry], inverses: Sequence[int], reverse: bool) -> RoundArrays:
    """With `reverse`, every kept edge carries a message both ways, and bridges too have their own."""
    most = sum(int(np.bitwise_count(entry.kept_in).sum()) + len(entry.seeds) for entry in entries)
    room = 3 * most if reverse else most
    node_ptr, edge_ptr = np.zeros((2, sum(entry.rounds for entry in entries) + 1), np.int64)
    concept, is_seed = np.empty(most, np.int64), np.zeros(most, bool)
    edge_index, edge_type, score = np.empty((2, room), np.int64), np.empty(room, np.int64), np.empty(room, np.float32)
    inverse, done = np.array(inverses), 0
    for entry in entries:
        _expand(
            *entry, inverse, reverse, concept, is_seed, node_ptr[done:], edge_index, edge_type, score, edge_ptr[done:]
        )
        done += entry.rounds
    nodes, edges = slice(node_ptr[-1]), slice(edge_ptr[-1])
    edge_index = np.ascontiguousarray(edge_index[:, edges])
    return RoundArrays(concept[nodes], is_seed[nodes], node_ptr, edge_index, edge_type[edges], score[edges], edge_ptr)


@numba.njit(cache=True, nogil=True, boundscheck=True)  # Entries may come from someone else's bundle.
def _expand(
    concept: np.ndarray,
    seeds: np.ndarray,
    seed_starts: np.ndarray,
    starts: np.ndarray,
    other: np.ndarray,
    edge_type: np.ndarray,
    score: np.ndarray,
    kept_in: np.ndarray,
    inverse: np.ndarray,
    reverse: bool,
    out_concept: np.ndarray,
    out_is_seed: np.ndarray,
    node_ptr: np.ndarray,
    out_index: np.ndarray,
    out_type: np.ndarray,
    out_score: np.ndarray,
    edge_ptr: np.ndarray,
) -> None:
    def put(at: int, source: int, target: int, kind: int, value: float) -> int:
        out_index[0, at], out_index[1, at], out_type[at], out_score[at] = source, target, kind, value
        return at + 1

    place = np.full(len(concept), -1)  # A place before the round's first node is left from an earlier round.
    own = len(inverse) - 1
    for t in range(len(seed_starts) - 1):
        first = nodes = node_ptr[t]
        edges = edge_ptr[t]
        these = seeds[seed_starts[t] : seed_starts[t + 1]]
        kept = kept_in[:, t // 8] & (1 << (t % 8))
        for seed in these:
            place[seed], out_concept[nodes], out_is_seed[nodes] = nodes, concept[seed], True
            nodes += 1
        for seed in these:
            edges = put(edges, place[seed], place[seed], own, 1.0)
            for m in range(starts[seed], starts[seed + 1]):
                if not kept[m]:
                    continue
                node = other[m]
                if place[node] < first:
                    place[node], out_concept[nodes] = nodes, concept[node]
                    if reverse:
                        edges = put(edges, nodes, nodes, own, 1.0)
                    nodes += 1
                edges = put(edges, place[node], place[seed], edge_type[m], score[m])
                if reverse:
                    back, has_it = inverse[edge_type[m]], False
                    if out_is_seed[place[node]]:
                        for k in range(starts[node], starts[node + 1]):
                            has_it |= kept[k] != 0 and other[k] == seed and edge_type[k] == back
                    if not has_it:
                        edges = put(edges, place[seed], place[node], back, score[m])
        node_ptr[t + 1], edge_ptr[t + 1] = nodes, edges
