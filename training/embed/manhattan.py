"""Manhattan distances between all queries and all entities of a chunk. No matrix product gives these."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor


def manhattan(queries: Tensor, entities: Tensor) -> Tensor:
    """[chunks, N, D] and [chunks, M, D] -> [chunks, N, M]. On a CPU `torch.cdist` is several times slower."""
    return _Manhattan.apply(queries, entities) if queries.is_cpu else torch.cdist(queries, entities, 1)


class _Manhattan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, entities: Tensor) -> Tensor:
        ctx.save_for_backward(queries, entities)
        distances = queries.new_empty(*queries.shape[:2], entities.shape[1])
        _each_chunk(_distances, queries, entities, distances)
        return distances

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        gradients = tuple(x.new_zeros(x.shape) for x in ctx.saved_tensors)
        _each_chunk(_gradients, *ctx.saved_tensors, grad, *gradients)
        return gradients


def _each_chunk(kernel: Callable[..., None], *tensors: Tensor) -> None:
    # numba's own threads would reset the thread count of the OpenMP that they share with torch.
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(kernel, *(x.detach().contiguous().numpy() for x in tensors)))


@numba.njit(nogil=True, fastmath=True, cache=True)
def _distances(queries: np.ndarray, entities: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(queries)):
        for column in range(len(entities)):
            total = np.float32(0)
            for d in range(queries.shape[1]):
                total += abs(queries[row, d] - entities[column, d])
            out[row, column] = total


@numba.njit(nogil=True, fastmath=True, cache=True)
def _gradients(
    queries: np.ndarray, entities: np.ndarray, grad: np.ndarray, of_queries: np.ndarray, of_entities: np.ndarray
) -> None:
    for row in range(len(queries)):
        for column in range(len(entities)):
            weight = grad[row, column]
            for d in range(queries.shape[1]):
                step = weight if queries[row, d] > entities[column, d] else -weight
                of_queries[row, d] += step
                of_entities[column, d] -= step
