"""What a GAN's training can vary, and its presets, which differ by model."""

from typing import Annotated, Any, Literal

import msgspec

from training.settings import Count, Natural, NonNegative, Positive, Share, TrainSettings


class GanSettings(TrainSettings, frozen=True, kw_only=True):
    model: Literal["dcgan", "lsgan", "wgan", "attngan"] = "dcgan"
    size: Literal[32, 64, 128, 256] = 64
    channels: Count = 48
    stages: Annotated[int, msgspec.Meta(ge=1, le=3)] = 2  # of attngan
    epochs: Natural = 100  # An epoch draws as many questions as there are images. 0 keeps the untrained network.
    batch_size: Annotated[int, msgspec.Meta(ge=2)] = 32
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: Positive = 1e-3  # of both networks
    decay: bool = True  # lower it towards zero over the last third of the epochs
    beta1: Share = 0.0
    critic_steps: Count = 1  # of the discriminator, for each of the generator
    spectral_norm: bool = True  # wgan has its own bound instead
    matching: NonNegative = 0.5  # the weight of telling a question's image from another
    augment: bool = True
    average: Share = 0.99  # the decay of the generator's running mean, which draws the samples
    least_squares: bool = False  # for lsgan, in the place of the triplet loss
    margin: Positive = 1.0
    penalty: NonNegative = 10.0  # the weight of wgan's gradient penalty
    weight_clip: Positive | None = None  # bounds wgan's weights, in the place of that penalty
    damsm_epochs: Natural = 3  # attngan's first, which train only its DAMSM
    damsm_weight: NonNegative = 0.02
    backbone: str | None = "timm/resnet18.a1_in1k"  # on whose features the distance is measured
    validate_every: Natural = 10


_AS_IN_THE_THESIS: dict[str, dict[str, Any]] = {
    "dcgan": {"optimizer": "sgd", "learning_rate": 1e-3, "epochs": 5},
    "lsgan": {"optimizer": "sgd", "learning_rate": 1e-3, "epochs": 10},
    "wgan": {"learning_rate": 2e-4, "batch_size": 128, "epochs": 30},
    "attngan": {"learning_rate": 2e-4, "batch_size": 16, "epochs": 10, "stages": 3, "damsm_weight": 5.0},
}


def presets(model: str) -> dict[str, GanSettings]:
    plain: dict[str, Any] = {"spectral_norm": False, "matching": 0.0, "augment": False, "average": 0.0, "decay": False}
    return {
        "default": GanSettings(),
        "small": GanSettings(channels=16, epochs=30),
        "thesis": GanSettings(**plain | _AS_IN_THE_THESIS[model], beta1=0.5, validate_every=1),
    }


PRESETS = presets("dcgan")
