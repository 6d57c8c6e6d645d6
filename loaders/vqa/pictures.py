"""Questions with the pixels of their images, for the GANs."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from kg.common.files import PathLike, read_json
from kg.common.progress import progress
from kg.common.tables import Table, write_table
from kg.errors import InputError
from kg.questions import Question
from loaders.batches import Batches
from loaders.features.photographs import Photographs
from loaders.vqa.dataset import MAX_WORDS, vocabulary_of


@dataclass
class PictureBatch:
    index: Tensor  # [B]
    question: Tensor  # [B, 14]
    image: Tensor  # [B, 3, size, size] in [0, 1]
    complement: Tensor  # [complements, 3, size, size]: images on which a question has another answer
    has_complement: Tensor  # [B]


class Pictures(Batches[PictureBatch]):
    """Each image is read and resized once, into a table under `scratch`. `pairs` is VQA v2's file of question ids."""

    def __init__(
        self, questions: Sequence[Question], images: PathLike, size: int, scratch: Path, pairs: PathLike | None = None
    ) -> None:
        self.questions, self.size, photographs = questions, size, Photographs(images)
        found = photographs.find(each.image_id for each in questions)
        if len(absent := np.flatnonzero(found < 0)):
            first = questions[absent[0]]
            raise InputError(
                f"{first.place}: {images} has no image {first.image_id} ({len(absent)} questions lack one)"
            )
        used, self.images = np.unique(found, return_inverse=True)
        self.vocabulary = vocabulary_of(texts := [each.question for each in questions])
        self.tokens = self.vocabulary.encode(texts, MAX_WORDS)
        self._complements = np.full(len(found), -1)
        if pairs:
            self._pair(pairs)

        def read(position: int) -> np.ndarray:
            return np.asarray(photographs.read(position, size).resize((size, size), Image.Resampling.BILINEAR))

        with (
            write_table(scratch / "pixels", "pixels", str(images)) as writer,
            progress("reading images", len(used)) as advance,
            ThreadPoolExecutor(8) as pool,
        ):
            for part in np.array_split(used, len(used) // 256 + 1):
                writer.append(list(map(str, part)), values=np.stack(list(pool.map(read, part))))
                advance(len(part))
        self.pixels = Table(scratch / "pixels")

    def _pair(self, pairs: PathLike) -> None:
        image = {str(each.question_id): n for each, n in zip(self.questions, self.images, strict=True)}
        other = {
            str(a): str(b)
            for pair in read_json(pairs, list[tuple[int | str, int | str]])
            for a, b in (pair, pair[::-1])
        }
        self._complements[:] = [image.get(other.get(name, ""), -1) for name in image]
        if (self._complements < 0).all():
            raise InputError(f"{pairs} pairs none of these questions; is it of the same split?")

    def __len__(self) -> int:
        return len(self.questions)

    def _images(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(self.pixels.values[rows]).permute(0, 3, 1, 2) / 255

    def __getitems__(self, positions: Sequence[int]) -> PictureBatch:
        index = np.asarray(positions)
        complements = self._complements[index]
        return PictureBatch(
            index=torch.from_numpy(index),
            question=torch.from_numpy(self.tokens[index]).long(),
            image=self._images(self.images[index]),
            complement=self._images(complements[complements >= 0]),
            has_complement=torch.from_numpy(complements >= 0),
        )
