"""A GAN's samples: a grid to look at, and their distance from the real images."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from encoders.gan.networks import NOISE, Gan
from kg.common.files import new_file, write_json
from loaders.features.extractors import Grid
from loaders.vqa.pictures import Pictures
from training.gan.settings import GanSettings
from training.inference import evaluating
from training.runs import Row, Run

_MEASURED, _ROWS, _COLUMNS = 500, 8, 8


def _bytes(images: Tensor) -> Tensor:
    return (images.float().nan_to_num() * 255).round().byte().permute(0, 2, 3, 1).cpu()


class Sampler:
    """The questions and the noise are fixed, so that epochs can be compared."""

    def __init__(self, data: Pictures, settings: GanSettings, untrained: Gan) -> None:
        one_each = np.unique(data.images, return_index=True)[1]
        chosen = np.random.default_rng(0).permutation(one_each)[:_MEASURED]
        batch = data.__getitems__(chosen.tolist())
        self.questions, self.tokens = [data.questions[n].question for n in chosen[:_ROWS]], batch.question
        self.real = _bytes(batch.image)
        self.noise = torch.randn(_MEASURED, NOISE, generator=torch.Generator().manual_seed(0))
        self.backbone, self.start = None, {}
        if settings.backbone and len(chosen) > 1:
            self.backbone = Grid(settings.backbone, max(settings.size, 64))
            self.real_features = self._features(self.real)
            self.start = {"kid at start": self._distance(untrained)}

    def _draw(self, model: Gan, tokens: Tensor) -> Tensor:
        with evaluating(model) as device:
            parts = zip(tokens.split(100), self.noise[: len(tokens)].split(100), strict=True)
            return torch.cat([_bytes(model.sample(each.to(device), noise.to(device))) for each, noise in parts])

    def _features(self, images: Tensor) -> Tensor:
        assert self.backbone is not None
        found = [image["values"].mean(0) for part in images.split(50) for image in self.backbone(part)]
        return torch.from_numpy(np.stack(found)).double()

    def _distance(self, model: Gan) -> float:
        from torchmetrics.image.kid import poly_mmd

        return float(poly_mmd(self.real_features, self._features(self._draw(model, self.tokens))))

    def measure(self, model: Gan, run: Run) -> Row:
        """Each row of the picture is a question's real image, and then samples."""
        rows = len(self.questions)
        drawn = self._draw(model, self.tokens[:rows].repeat_interleave(_COLUMNS, 0)).unflatten(0, (rows, _COLUMNS))
        grid = torch.cat([self.real[:rows, None], drawn], 1).transpose(1, 2).flatten(2, 3).flatten(0, 1)
        write_json(run.folder / "samples.json", self.questions)
        with new_file(run.folder / "samples.png") as draft:
            Image.fromarray(grid.numpy()).save(draft, "PNG")
        return {"kid": self._distance(model), **self.start} if self.backbone else {}
