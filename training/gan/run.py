"""A trained GAN's discriminator as an extractor of regions."""

import msgspec
from torch import Tensor

from encoders.gan.networks import Gan, GanArchitecture
from kg.common.progress import note
from kg.errors import InputError
from loaders.features.extractors import Extractor
from training.runs import Run


class GanExtractor(Extractor):
    """The last convolution's map, as 4 x 4 regions."""

    def __init__(self, folder: str, size: int | None = None, device: str | None = None) -> None:
        run = Run(folder)
        info = run.read("gan")
        gan = Gan(msgspec.convert(info.architecture, GanArchitecture))
        if size not in (None, gan.shape.size):
            raise InputError(f"{folder} was trained at {gan.shape.size} pixels, so leave out --size")
        if info.stopped:
            note(f"{folder} stopped early: {info.stopped}")
        run.load_weights(gan)
        super().__init__(folder, gan, gan.shape.size, device)

    def feature_map(self, images: Tensor) -> Tensor:
        found = self.model.critics[-1].features(self.model.centred(images))
        return found / found.square().mean((1, 2, 3), keepdim=True).sqrt().clamp_min(1e-12)  # Its scale is arbitrary.
