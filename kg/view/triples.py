"""A merged edge as one integer: 26 bits of head, 26 of tail and 11 of relation."""

import numpy as np

MAX_CONCEPTS, MAX_RELATIONS = 1 << 26, 1 << 11


def pack(head: np.ndarray, relation: np.ndarray, tail: np.ndarray) -> np.ndarray:
    return head.astype(np.int64) << 37 | tail.astype(np.int64) << 11 | relation


def unpack(triples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Head, relation and tail.

    >>> [int(part[0]) for part in unpack(pack(np.array([7]), np.array([2]), np.array([MAX_CONCEPTS - 1])))]
    [7, 2, 67108863]
    """
    return triples >> 37, triples & (MAX_RELATIONS - 1), triples >> 11 & (MAX_CONCEPTS - 1)
