"""What a Visual Dialog training can vary, and its presets."""

from typing import Literal

import msgspec

from loaders.vocabulary import WORD_ENCODER
from training.settings import Count, NonNegative, Positive, Share, SupervisedSettings


class DialogSettings(SupervisedSettings, frozen=True, kw_only=True):
    """The defaults are the thesis's (its section 7.1)."""

    model: str = "kbgn-gcn"
    decoder: Literal["disc", "gen"] = "disc"
    layers: Count = 2
    word_dropout: Share = 0.0  # of the history
    embedding_dropout: Share = 0.0
    residual: bool = True
    gnn_relations: str = "thesis"
    option_share: Positive = 1.0  # see `sample_options`
    steps: Count = 1  # of reasoning
    echo: bool = False
    text_encoder: str | None = None  # takes the place of the words and the LSTMs
    tune_text: bool = False
    warmup_epochs: NonNegative = 2.0
    final_factor: NonNegative = 0.34

    def gnn_name(self) -> str | None:
        family, _, name = self.model.partition("-")
        return name if family == "kbgn" and name not in ("", "numberbatch") else None

    def resolved(self) -> "DialogSettings":
        """The thesis shows GNNs that tell relations apart its 11 common ones, and the others only `relatedto`."""
        if self.gnn_relations != "thesis":
            return self
        typed = self.gnn_name() in ("rgcn", "transe")
        return msgspec.structs.replace(self, gnn_relations="common" if typed else "relatedto")


_SMALL = DialogSettings(
    width=96,
    word_width=96,
    layers=1,
    dropout=0.05,
    knowledge_dropout=0.0,
    gnn_relations="all",
    heads=2,
    max_regions=12,
    option_share=0.07,
    epochs=3,
    batch_size=32,
    learning_rate=6e-3,
    warmup_epochs=0.3,
    warmup_factor=0.05,
    final_factor=0.0,
    weight_decay=0.1,
)
PRESETS = {
    "thesis": DialogSettings(),
    "small": _SMALL,
    "best": msgspec.structs.replace(
        _SMALL,
        model="kbgn",
        width=128,
        word_width=128,
        word_encoder=WORD_ENCODER,
        echo=True,
        dropout=0.1,
        embedding_dropout=0.3,
        option_share=0.1,
        epochs=6,
        learning_rate=4e-3,
    ),
}
