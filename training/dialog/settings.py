"""What a Visual Dialog training can vary, and its presets."""

from typing import Literal

import msgspec

from training.settings import Count, Natural, NonNegative, Positive, Share


class DialogSettings(msgspec.Struct, frozen=True):
    """The defaults are the thesis's (its section 7.1)."""

    model: str = "kbgn-gcn"
    decoder: Literal["disc"] = "disc"
    width: Count = 512
    word_width: Count = 300  # where no word table gives it
    layers: Count = 2
    dropout: Share = 0.5
    knowledge_dropout: Share = 0.1
    word_dropout: Share = 0.0  # of the history
    residual: bool = True
    gnn_relations: str = "relatedto"  # the subgraph's relations that the GNN sees: all, common or a list
    max_regions: Count = 36
    option_share: Positive = 1.0  # see `sample_options`
    epochs: Count = 16
    batch_size: Count = 4
    learning_rate: Positive = 1e-3
    warmup_epochs: NonNegative = 2.0
    warmup_factor: Positive = 0.2
    final_factor: NonNegative = 0.34  # the share of the learning rate at which the cosine ends
    weight_decay: NonNegative = 0.0
    seed: Natural = 0
    workers: Natural = 0


PRESETS = {
    "thesis": DialogSettings(),
    "small": DialogSettings(
        width=128,
        word_width=128,
        layers=1,
        dropout=0.1,
        gnn_relations="all",
        max_regions=12,
        option_share=0.1,
        epochs=5,
        batch_size=32,
        learning_rate=4e-3,
        warmup_epochs=0.5,
        warmup_factor=0.05,
        final_factor=0.0,
        weight_decay=0.1,
    ),
}
