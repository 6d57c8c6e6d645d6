"""Networks that turn a photograph into regions: a detector, any backbone's grid, or one that another package adds."""

import inspect
import math
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
import xxhash
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from kg.common.files import read_json
from kg.errors import InputError, within
from loaders.features.regions import Columns
from loaders.hub import choose_device, pretrained

DEFAULT_ENCODER = "facebook/detr-resnet-50"
MAX_REGIONS = 36
_LEAST_REGIONS, _WORTH_KEEPING, _SURE = 10, 0.05, 0.5


class Extractor:
    """A subclass gives `feature_map`, which is pooled to a grid of regions, or else all of `regions`."""

    def __init__(self, encoder: str, model: nn.Module, size: int, device: str | None) -> None:
        self.size, self.device = size, choose_device(device)
        self.labels: list[str] = []
        self.spec = {"encoder": encoder, "size": size}  # what `open_extractor` needs to make it again
        weights = xxhash.xxh3_64()
        for tensor in model.state_dict().values():
            weights.update(tensor.detach().cpu().contiguous().numpy().reshape(-1).data)
        self.name = f"{type(self).__name__.lower()} {weights.hexdigest()[:12]} at {size} pixels"
        self.model: Any = model.to(self.device).eval()

    def shape_for(self, image: Image.Image) -> tuple[int, int]:
        return self.size, self.size

    def pixels(self, image: Image.Image) -> Tensor:
        """Bytes, [height, width, 3]. Images of one shape are batched, so padding never changes their features."""
        return torch.from_numpy(np.array(image.resize(self.shape_for(image), Image.Resampling.BILINEAR)))

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> list[Columns]:
        found = self.regions(pixels.to(self.device).permute(0, 3, 1, 2) / 255)
        return [{name: each.cpu().numpy() for name, each in image.items()} for image in found]

    def feature_map(self, images: Tensor) -> Tensor:
        """[B, 3, H, W] in [0, 1] -> [B, features, rows, columns]"""
        raise NotImplementedError

    def regions(self, images: Tensor) -> list[dict[str, Tensor]]:
        found = self.feature_map(images)
        side = min(*found.shape[2:], math.isqrt(MAX_REGIONS))
        corners = torch.cartesian_prod(*[torch.arange(side) / side] * 2).flip(1)
        boxes = torch.cat([corners, corners + 1 / side], 1)
        return [{"values": each, "boxes": boxes} for each in F.adaptive_avg_pool2d(found, side).flatten(2).mT]


class _Pretrained(Extractor):
    def __init__(self, encoder: str, kind: str, size: int, device: str | None) -> None:
        model = pretrained(kind, encoder, dtype=torch.float32)
        super().__init__(encoder, getattr(model, "vision_model", model), size, device)  # CLIP also reads text.
        if "pixel_values" not in inspect.signature(self.model.forward).parameters:
            raise InputError(f"{encoder} does not read images; for a table of words, pass --words")
        processor = pretrained("AutoImageProcessor", encoder)
        known = getattr(processor, "data_config", None) or {"mean": processor.image_mean, "std": processor.image_std}
        if not getattr(processor, "do_normalize", True):
            known = {"mean": [0.0], "std": [1.0]}
        self.mean, self.spread = (torch.tensor(known[k], device=self.device)[:, None, None] for k in ("mean", "std"))

    def _run(self, images: Tensor) -> Any:
        resizable = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        options = {"interpolate_pos_encoding": True} if resizable else {}
        return self.model(pixel_values=(images - self.mean) / self.spread, **options)


class Grid(_Pretrained):
    def __init__(self, encoder: str, size: int | None = None, device: str | None = None) -> None:
        super().__init__(encoder, "AutoModel", size or 224, device)

    def feature_map(self, images: Tensor) -> Tensor:
        states = self._run(images).last_hidden_state
        if states.ndim == 4:
            return states
        side = math.isqrt(states.shape[1])  # A transformer's patches follow its few special tokens.
        return states[:, -side * side :].mT.unflatten(2, (side, side))


class Detector(_Pretrained):
    """A region's features are the detector's state for it, and the backbone's last map averaged over its box.

    The state knows the class. The backbone keeps colour and texture, which a detector learns to ignore.
    """

    def __init__(self, encoder: str, size: int | None = None, device: str | None = None) -> None:
        super().__init__(encoder, "AutoModelForObjectDetection", size or 480, device)
        names = self.model.config.id2label
        self.labels = [names[n].replace("N/A", "") for n in range(len(names))]
        self._maps: list[Tensor] = []
        backbones = (each for name, each in self.model.named_modules() if name.endswith("backbone"))
        if (backbone := next(backbones, None)) is not None:
            backbone.register_forward_hook(lambda _, __, output: self._maps.extend(_feature_maps(output)))

    def shape_for(self, image: Image.Image) -> tuple[int, int]:
        """The shorter side is `size`, and the longer is rounded to a sixth of that, so that few shapes occur."""
        longer = round(min(max(image.size) / min(image.size), 2) * 6) * self.size // 6
        return (longer, self.size) if image.width > image.height else (self.size, longer)

    def regions(self, images: Tensor) -> list[dict[str, Tensor]]:
        from torchvision.ops import box_convert, roi_align

        self._maps.clear()
        output, count = self._run(images), len(self.labels)
        chances = output.logits.softmax(-1)[..., :count] if output.logits.shape[-1] > count else output.logits.sigmoid()
        states = output.last_hidden_state[:, -chances.shape[1] :]
        deepest, found = min(self._maps, key=lambda each: each.shape[2], default=None), []
        for n, (scores, labels) in enumerate(zip(*chances.max(-1), strict=True)):
            wanted = min(max(int((scores > _WORTH_KEEPING).sum()), _LEAST_REGIONS), MAX_REGIONS)
            best = scores.argsort(descending=True, stable=True)[:wanted]
            boxes = box_convert(output.pred_boxes[n, best], "cxcywh", "xyxy").clamp(0, 1)
            values = states[n, best]
            if deepest is not None:
                scale = boxes.new_tensor(deepest.shape[:1:-1]).repeat(2)
                pooled = roi_align(deepest[n : n + 1], [boxes * scale], 1, aligned=True).flatten(1)
                values = torch.cat([F.normalize(each) * each.shape[1] ** 0.5 for each in (values, pooled)], 1)
            found.append({"values": values, "boxes": boxes, "labels": labels[best].where(scores[best] > _SURE, -1)})
        return found


def _feature_maps(output: Any) -> list[Tensor]:
    if isinstance(output, Tensor):
        return [output] if output.ndim == 4 else []
    parts = output.values() if isinstance(output, dict) else output if isinstance(output, list | tuple) else ()
    return [each for part in parts for each in _feature_maps(part)]


class _RunFolder(msgspec.Struct):
    task: str


def open_extractor(encoder: str = DEFAULT_ENCODER, size: int | None = None, device: str | None = None) -> Extractor:
    """`encoder` is a detector or a backbone, on the hub or in a folder, or the folder of a trained GAN."""
    if size is not None:
        within("size", size, 32, 2048)
    if Path(encoder).is_dir():
        encoder = str(Path(encoder).resolve())
    if (manifest := Path(encoder, "run.json")).exists():
        task = read_json(manifest, _RunFolder).task
        if not (added := tuple(entry_points(group="conceptdialog.extractors", name=task))):
            raise InputError(f"{encoder} is a {task} run, which cannot encode images")
        return added[0].load()(encoder, size, device)
    detects = any(name.endswith("ObjectDetection") for name in pretrained("AutoConfig", encoder).architectures or ())
    extractor = (Detector if detects else Grid)(encoder, size, device)
    try:
        extractor(torch.zeros(1, extractor.size, extractor.size, 3, dtype=torch.uint8))
    except (ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(f"{encoder} cannot encode an image of {extractor.size} pixels alone: {error}") from error
    return extractor
