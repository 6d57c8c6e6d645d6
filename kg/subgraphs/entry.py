"""A dialog's subgraphs as the cache keeps them: each message once, with the rounds that hold it."""

from typing import NamedTuple

import numpy as np
import safetensors.numpy

_WHOLE_NUMBERS = "concept", "seeds", "seed_starts", "starts", "other", "edge_type"


class Entry(NamedTuple):
    """Nodes are numbered within the dialog, and those that are ever seeds come first."""

    concept: np.ndarray  # each node's id in the graph
    seeds: np.ndarray  # round t's are seeds[seed_starts[t]:seed_starts[t + 1]], least recently mentioned first
    seed_starts: np.ndarray
    starts: np.ndarray  # the messages into seed n are starts[n]:starts[n + 1], best first
    other: np.ndarray  # where each message comes from
    edge_type: np.ndarray
    score: np.ndarray
    kept_in: np.ndarray  # [messages, bytes], a bit a round

    @property
    def rounds(self) -> int:
        return len(self.seed_starts) - 1

    def to_bytes(self) -> bytes:
        arrays = self._asdict()
        for name in _WHOLE_NUMBERS:
            arrays[name] = arrays[name].astype(np.min_scalar_type(arrays[name].max(initial=0)))
        return safetensors.numpy.save(arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Entry":
        arrays = safetensors.numpy.load(data)
        return cls(**arrays | {name: arrays[name].astype(np.int32) for name in _WHOLE_NUMBERS})
