"""The official VisDial metrics."""

import numpy as np


def ranks_of(scores: np.ndarray) -> np.ndarray:
    """The rank of each option, from 1. Ties go by position, so that equal scores never flatter a model.

    >>> ranks_of(np.array([0.1, 0.7, 0.1])).tolist()
    [2, 1, 3]
    """
    return np.argsort(np.argsort(-scores, axis=-1, kind="stable"), axis=-1) + 1


def retrieval_metrics(ranks: np.ndarray) -> dict[str, float]:
    """From the ranks of the true answers."""
    recalls = {f"r@{k}": float((ranks <= k).mean()) for k in (1, 5, 10)}
    return {"mrr": float((1 / ranks).mean()), **recalls, "mean_rank": float(ranks.mean())}


def ndcg(ranks: np.ndarray, relevance: np.ndarray) -> float:
    """One round's NDCG: linear gain and a log2 discount, cut at the number of relevant options."""
    cut = np.count_nonzero(relevance)
    discount = 1 / np.log2(np.arange(cut) + 2)
    return float(relevance[np.argsort(ranks)][:cut] @ discount / (np.sort(relevance)[::-1][:cut] @ discount))
