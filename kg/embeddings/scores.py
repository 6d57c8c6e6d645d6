"""The scores that prune subgraphs."""

from collections.abc import Sequence

import numpy as np

from kg.common.tables import Table
from kg.relations import SYMMETRIC_MERGED
from kg.view.triples import unpack

DROPPED_SHARE = 0.25  # The default threshold is this quantile of an embedding's scores.


def aligned(table: Table, keys: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The table's vectors in the order of `keys`, zero where it has none, and which it has."""
    if table.keys == keys:
        return table.values, np.ones(len(keys), bool)
    rows = table.positions(keys)
    vectors = table.values[rows]
    vectors[rows < 0] = 0
    return vectors, rows >= 0


def concept_vectors(table: Table, uris: Sequence[str], triples: np.ndarray) -> np.ndarray:
    """A vector for each concept. One that the table lacks takes its known neighbours' mean, else zeros."""
    vectors, known = aligned(table, uris)
    if known.all():
        return vectors
    from scipy.sparse import csr_array

    head, _, tail = unpack(triples)
    across = known[head] != known[tail]
    head, tail = head[across], tail[across]
    lacking, neighbour = np.where(known[head], tail, head), np.where(known[head], head, tail)
    links = csr_array((np.ones(len(head), bool), (lacking, neighbour)), (len(uris), len(uris)))
    for start in range(0, len(uris), 100_000):  # An English embedding lacks ten million concepts of all languages.
        part = links[start : start + 100_000].astype(np.float32)
        vectors[start : start + 100_000] += part @ vectors / part.sum(1).clip(1)[:, None]
    return vectors


def _cosine(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", a, a) * np.einsum("ij,ij->i", b, b))
    return np.divide(np.einsum("ij,ij->i", a, b), lengths, out=np.zeros_like(lengths), where=lengths > 0).clip(-1, 1)


def edge_scores(
    vectors: np.ndarray, triples: np.ndarray, relations: Sequence[str], translations: np.ndarray | None = None
) -> np.ndarray:
    """Float32 scores: (1 + cos(h, t)) / 2, or with `translations` (1 + cos(r, t - h)) / 2. No vector gives 0.5."""
    symmetric = np.isin(relations, SYMMETRIC_MERGED)
    scores = np.empty(len(triples), np.float32)
    for start in range(0, len(triples), 4096):
        part = slice(start, start + 4096)
        head, relation, tail = unpack(triples[part])
        h, t = vectors[head], vectors[tail]
        if translations is None:
            cosine = _cosine(h, t)
        else:
            cosine = _cosine(translations[relation], t - h) * (h.any(1) & t.any(1))
            cosine = np.where(symmetric[relation], np.abs(cosine), cosine)  # the better direction
        scores[part] = (1 + cosine) / 2
    return scores
