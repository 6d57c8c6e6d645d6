"""Cuts each round's subgraph out of a neighbourhood, in compiled code."""

from collections.abc import Iterator, Sequence

import numba
import numpy as np

from kg.subgraphs.entry import Entry
from kg.subgraphs.fetch import Neighbourhood


def cut(
    around: Neighbourhood, dialogs: Sequence[Sequence[Sequence[str]]], threshold: float, max_edges: int
) -> Iterator[Entry]:
    """Each dialog is given as the URIs of each round's seeds."""
    number = {uri: n for n, uri in enumerate(around.uris)}
    strong = around.score.astype(np.float64) > threshold
    scratch = np.zeros((3, len(around.uris)), np.int64)
    clock = 1
    for rounds in dialogs:
        seeds = np.array([number[uri] for seeds in rounds for uri in seeds], np.int32)
        seed_starts = np.cumsum([0, *map(len, rounds)])
        nodes, local_seeds, starts, edges, other, kept_in = _cut(
            around.starts, around.other, strong, seeds, seed_starts, max_edges, scratch, clock
        )
        clock += len(seeds) + 1
        yield Entry(
            around.ids[nodes],
            local_seeds,
            seed_starts,
            starts,
            other,
            around.edge_type[edges],
            around.score[edges],
            kept_in,
        )


@numba.njit(cache=True, nogil=True)
def _cut(
    starts: np.ndarray,
    other: np.ndarray,
    strong: np.ndarray,
    seeds: np.ndarray,
    seed_starts: np.ndarray,
    max_edges: int,
    scratch: np.ndarray,
    clock: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    # Marks in `scratch` are times on a clock that only goes forward, so they never need clearing.
    touched, bridged, seeded = scratch[0], scratch[1], scratch[2]
    rounds = len(seed_starts) - 1
    distinct = np.unique(seeds)
    local_seeds = np.searchsorted(distinct, seeds)
    offsets = np.zeros(len(distinct) + 1, np.int64)
    offsets[1:] = np.cumsum(starts[distinct + 1] - starts[distinct])
    kept = np.zeros(offsets[-1], np.bool_)
    kept_in = np.zeros((offsets[-1], (rounds + 7) // 8), np.uint8)

    for t in range(rounds):
        began = clock + seed_starts[t]
        for i in range(seed_starts[t], seed_starts[t + 1]):
            seeded[seeds[i]] = began
            for edge in range(starts[seeds[i]], starts[seeds[i] + 1]):
                node = other[edge]
                if began <= touched[node] < clock + i:  # Another seed of this round reached it first.
                    bridged[node] = began
                touched[node] = clock + i
        for i in range(seed_starts[t], seed_starts[t + 1]):
            room = max_edges
            for edge in range(starts[seeds[i]], starts[seeds[i] + 1]):
                if seeded[other[edge]] == began or (strong[edge] and bridged[other[edge]] == began):
                    slot = offsets[local_seeds[i]] + edge - starts[seeds[i]]
                    kept[slot] = True
                    kept_in[slot, t // 8] |= 1 << (t % 8)
                    room -= 1
                    if room == 0:
                        break

    slots = np.flatnonzero(kept)
    kept_starts = np.searchsorted(slots, offsets)
    edges = slots.copy()
    local = {np.int64(0): 0 for _ in range(0)}  # empty, with types for numba
    for n in range(len(distinct)):
        local[np.int64(distinct[n])] = n
        edges[kept_starts[n] : kept_starts[n + 1]] += starts[distinct[n]] - offsets[n]
    local_other = np.empty(len(edges), np.int64)
    for n in range(len(edges)):
        local_other[n] = local.setdefault(np.int64(other[edges[n]]), len(local))
    return np.array(list(local.keys())), local_seeds, kept_starts, edges, local_other, kept_in[slots]
