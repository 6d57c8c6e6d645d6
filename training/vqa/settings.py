"""What a VQA training can vary, and its presets."""

from typing import Literal

from loaders.vocabulary import WORD_ENCODER
from training.settings import Count, Positive, Share, SupervisedSettings


class VqaSettings(SupervisedSettings, frozen=True, kw_only=True):
    """The defaults are the thesis's, with Fukui et al.'s sizes for the pooling."""

    model: str = "mcb"
    fusion: Literal["product", "mcb"] = "product"
    sketch: Count = 16_000
    glimpses: Count = 2
    pooling_dropout: Share = 0.1
    counting: bool = False
    scene: bool = False
    normalise: bool = False  # the regions' features and the question
    loss: Literal["binary", "softmax"] = "binary"
    optimizer: Literal["adamax", "adamw"] = "adamax"
    blind: bool = False  # a control that is shown no image
    least_answer_count: Count = 9
    knowledge: bool = False
    gnn: str = "gcn"
    label_seeds: bool = True
    epochs: Count = 30
    batch_size: Count = 512
    learning_rate: Positive = 2e-3
    clip: Positive = 0.25

    def gnn_name(self) -> str | None:
        return self.gnn if self.knowledge else None


PRESETS = {
    "thesis": VqaSettings(),
    "small": VqaSettings(
        width=128,
        word_width=128,
        word_encoder=WORD_ENCODER,
        sketch=512,
        dropout=0.3,
        knowledge_dropout=0.3,
        counting=True,
        scene=True,
        normalise=True,
        loss="softmax",
        optimizer="adamw",
        weight_decay=0.1,
        heads=2,
        epochs=10,
        batch_size=128,
        learning_rate=4e-3,
        warmup_epochs=0.5,
        warmup_factor=0.05,
        final_factor=0.0,
    ),
}
