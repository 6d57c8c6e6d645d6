"""What an embedding experiment can vary, and its presets."""

import re
from typing import Any, Literal

import msgspec

from kg.errors import InputError
from training.settings import Count, Natural, NonNegative, Positive, Share


class EmbedSettings(msgspec.Struct, frozen=True):
    model: str = "TransE"
    dim: Count = 100  # complex numbers for RotatE and ComplEx
    norm: Literal[1, 2] = 2  # TransE's distance
    loss: Literal["crossentropy", "margin", "adversarial"] = "crossentropy"
    margin: NonNegative = 1.0
    scale: Positive = 1.0  # multiplies scores under a softmax: the inverse of a temperature
    negatives: Count = 32
    chunk: Count = 64  # triples that share their negatives
    frequent_negatives: Share = 0.0  # the share drawn from the training triples rather than uniformly
    self_negative: bool = False  # whether a query's own entity is one of its negatives
    reciprocal: bool = False
    normalise: bool = False  # keep entity vectors at length 1
    dropout: Share = 0.0
    weight_decay: NonNegative = 0.0
    init_scale: Positive = 0.1  # the spread of each number at the start
    learning_rate: Positive = 0.3
    decay: bool = True  # lower the learning rate linearly to zero
    batch_size: Count = 4096
    epochs: Count | None = None  # None: enough to see 40 million triples, from 5 to 60
    validate_every: Natural = 0  # epochs; 0 means a fifth of them
    validation_sample: Count = 1000
    patience: Natural = 2  # validations without a gain before stopping; 0 never stops
    seed: Natural = 0
    model_options: dict[str, Any] = {}  # for the constructor of a PyKEEN model off the fast path

    def __post_init__(self) -> None:
        # With these PyKEEN unpickles a file, and the settings of a saved run must never run code.
        if named := re.search(r"'(path|url)':", repr(self.model_options)):
            raise InputError(f"model_options cannot name a file, as its {named[1]} does")

    def epochs_for(self, triples: int) -> int:
        return self.epochs or min(max(round(40e6 / triples), 5), 60)


PRESETS = {
    "default": EmbedSettings(normalise=True, scale=15, learning_rate=0.05),
    "wn18rr": EmbedSettings(
        dim=256,
        normalise=True,
        scale=7,
        negatives=1536,
        chunk=1024,
        self_negative=True,
        reciprocal=True,
        learning_rate=0.08,
        batch_size=1024,
        epochs=32,
        validation_sample=4000,
        patience=0,
    ),
    "codex-s": EmbedSettings(
        dim=256,
        negatives=512,
        chunk=512,
        reciprocal=True,
        weight_decay=0.01,
        learning_rate=0.1,
        batch_size=512,
        epochs=20,
        validation_sample=4000,
    ),
}
