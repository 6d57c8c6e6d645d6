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
    scratch = np.zeros((4, len(around.uris)), np.int64)
    clock, others = 1, around.other.view(np.uint32)  # numba tests a signed index for being negative at every use.
    for rounds in dialogs:
        seeds = np.array([number[uri] for seeds in rounds for uri in seeds], np.int32)
        seed_starts = np.cumsum([0, *map(len, rounds)])
        nodes, local_seeds, starts, edges, other, kept_in = _cut(
            around.starts, others, strong, seeds, seed_starts, max_edges, scratch, clock
        )
        clock += 2 * len(seeds) + 1
        yield Entry(
            around.ids[nodes],
            local_seeds,
            seed_starts,
            starts,
            other,
            around.edge_type[edges],
            around.score[edges],
            np.ascontiguousarray(kept_in.T),
        )


@numba.njit(cache=True, nogil=True)
def _mark(
    starts: np.ndarray, other: np.ndarray, rows: np.ndarray, seeds: np.ndarray, scratch: np.ndarray, began: int
) -> None:
    """Marks with `began` the seeds, and what two of them reach. Their edges are those of `rows`."""
    touched, bridged, seeded = scratch[0], scratch[1], scratch[2]
    for i in range(len(seeds)):
        seeded[seeds[i]] = began
        for node in other[starts[rows[i]] : starts[rows[i] + 1]]:
            again = (began <= touched[node]) & (touched[node] < began + i)  # Another seed reached it first.
            bridged[node] = max(bridged[node], began * again)  # A branch here would be mispredicted half the time.
            touched[node] = began + i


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
    bridged, seeded, place = scratch[1], scratch[2], scratch[3]
    rounds = len(seed_starts) - 1
    distinct = np.unique(seeds)
    local_seeds = np.searchsorted(distinct, seeds)

    # Most edges lead to a concept that no other seed of the whole dialog reaches. The rounds look only at the rest.
    _mark(starts, other, distinct, distinct, scratch, clock)
    useful = np.empty((starts[distinct + 1] - starts[distinct]).sum(), np.uint32)
    offsets, count = np.zeros(len(distinct) + 1, np.int64), 0
    for n, seed in enumerate(distinct):
        for edge in range(np.uint64(starts[seed]), np.uint64(starts[seed + 1])):
            useful[count] = edge
            count += (bridged[other[edge]] == clock) | (seeded[other[edge]] == clock)
        offsets[n + 1] = count
    ends, passes = other[useful[:count]], strong[useful[:count]]

    kept = np.zeros(count, np.uint8)
    kept_in = np.zeros(((rounds + 7) // 8, count), np.uint8)
    for t in range(rounds):
        these, began = slice(seed_starts[t], seed_starts[t + 1]), clock + len(distinct) + seed_starts[t]
        _mark(offsets, ends, local_seeds[these], seeds[these], scratch, began)
        bits, shift = kept_in[t // 8], t % 8
        for n in local_seeds[these]:
            room = max_edges
            for slot in range(np.uint64(offsets[n]), np.uint64(offsets[n + 1])):
                keep = np.uint8((seeded[ends[slot]] == began) | (passes[slot] & (bridged[ends[slot]] == began)))
                kept[slot] |= keep
                bits[slot] |= keep << shift
                room -= int(keep)
                if room == 0:
                    break

    slots = np.flatnonzero(kept)
    reached = np.concatenate((distinct.astype(np.uint32), ends[slots]))
    nodes, local, count = np.empty_like(reached), np.empty(len(reached), np.int32), 0
    for n, node in enumerate(reached):  # `place` may hold anything: an entry counts only if `nodes` agrees with it.
        if place[node] >= count or nodes[place[node]] != node:
            place[node], nodes[count] = count, node
            count += 1
        local[n] = place[node]
    kept_starts = np.searchsorted(slots, offsets)
    return nodes[:count], local_seeds, kept_starts, useful[slots], local[len(distinct) :], kept_in[:, slots]
