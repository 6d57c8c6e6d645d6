"""The VisDial data set: tokens, regions and subgraphs, a batch at a time."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import numpy as np
from torch import Tensor

from kg.common.files import PathLike
from kg.common.tables import Table
from kg.dialogs import RoundRecord, VisDialFile, place, read_visdial
from kg.errors import InputError
from kg.subgraphs.labels import with_labels
from loaders.batches import Grounded, as_tensors, padded_regions
from loaders.graphs import GraphBatcher
from loaders.vocabulary import PAD, Vocabulary

if TYPE_CHECKING:
    from torch_geometric.data import Batch

MAX_WORDS = 20  # of a question or an answer; a caption may have twice as many
MAX_OPTIONS = 1000


@dataclass
class DialogBatch:
    """B dialogs, padded to R rounds, N regions and K options. Tokens are padded with 0."""

    index: Tensor  # [B], positions in the data set
    questions: Tensor  # [B, R, words]
    history: Tensor  # [B, R, words]: the caption, then each round's question and answer, up to the last but one
    round_mask: Tensor  # [B, R]
    regions: Tensor  # [B, N, features]
    region_mask: Tensor  # [B, N]
    boxes: Tensor | None  # [B, N, 4], corners in [0, 1]
    options: Tensor  # [B, R, K], rows of the data set's `answer_tokens`; -1 where there is none
    target: Tensor  # [B, R], the position of the true option; -1 where it is not known
    graphs: "Batch | None"  # a graph for each true entry of `round_mask`, in order
    relations: Tensor | None = None  # [B, N, N, features], where the table has relation features


class VisDial(Grounded[DialogBatch]):
    """One VisDial v1.0 file, checked whole before the first batch. Images are joined by id.

    Without a `vocabulary`, one is made from this file: pass the training set's to every other split. With
    `label_seeds`, the labels of an image's regions are seeds of its subgraphs too. `content` stands for the file's.
    """

    def __init__(
        self,
        path: PathLike,
        regions: Table,
        *,
        vocabulary: Vocabulary | None = None,
        graphs: GraphBatcher | None = None,
        max_regions: int | None = None,
        label_seeds: bool = False,
        content: VisDialFile | None = None,
    ) -> None:
        self.path, self.regions, self.graphs, self.max_regions = path, regions, graphs, max_regions
        file, self.dialogs = (content, list(map(content.text, content.dialogs))) if content else read_visdial(path)
        self.images = regions.require_images([dialog.image_id for dialog in self.dialogs], self.place)
        self.grounded = with_labels(self.dialogs, regions) if label_seeds else self.dialogs
        self._index_rounds(file)
        self.vocabulary = vocabulary or Vocabulary.from_texts(
            text for dialog in self.dialogs for text in (dialog.caption, *dialog.questions, *dialog.answers)
        )
        # The empty text at the end of each list is what the index -1 finds.
        self._question_tokens = self.vocabulary.encode([*file.questions, ""], MAX_WORDS)
        self.answer_tokens = self.vocabulary.encode([*file.answers, ""], MAX_WORDS)
        self._caption_tokens = self.vocabulary.encode([dialog.caption for dialog in self.dialogs], 2 * MAX_WORDS)
        self.answers = file.answers

    def place(self, position: int) -> str:
        return place(self.path, position, self.dialogs[position].image_id)

    def _index_rounds(self, file: VisDialFile) -> None:
        lengths, read = np.array([len(record.dialog) for record in file.dialogs]), _option_reader(len(file.answers))
        rounds, width, numbers = int(lengths.max()), 0, list[int]()
        self.options = np.full((len(self), rounds, width), -1, np.int32)
        for position, record in enumerate(file.dialogs):
            for number, turn in enumerate(record.dialog):
                try:
                    options = read(turn)
                except ValueError as error:
                    raise InputError(f"{self.place(position)}, round {number + 1}: {error}") from None
                if (wider := len(options) - width) > 0:
                    self.options = np.pad(self.options, ((0, 0), (0, 0), (0, wider)), constant_values=-1)
                    width += wider
                # NumPy takes several times as long to read a list.
                struct.pack_into(
                    f"{len(options)}i", self.options.data, 4 * width * (position * rounds + number), *options
                )
                if turn.gt_index is None:
                    numbers += turn.question, -1 if turn.answer is None else turn.answer, -1
                else:
                    numbers += turn.question, options[turn.gt_index], turn.gt_index
        self._questions, self.truths, self.targets = table = np.full((3, len(self), rounds), -1, np.int32)
        table[:, np.arange(rounds) < lengths[:, None]] = np.reshape(numbers, (-1, 3)).T

    def __len__(self) -> int:
        return len(self.dialogs)

    def text_fields(self, index: np.ndarray) -> dict[str, Any]:
        dialogs = [self.grounded[position] for position in index]
        rounds = index, slice(max(len(dialog.questions) for dialog in dialogs))
        questions = self._question_tokens[self._questions[rounds]]
        turns = np.concatenate([questions, self.answer_tokens[self.truths[rounds]]], -1)[:, :-1]
        turns = np.take_along_axis(turns, np.argsort(turns == PAD, -1, kind="stable"), -1)
        return {
            "index": index,
            "questions": questions,
            "history": np.concatenate([self._caption_tokens[index, None], turns], 1),
            "round_mask": self._questions[rounds] >= 0,
            "options": self.options[rounds],
            "target": self.targets[rounds],
            "graphs": self.graphs(dialogs, self.grounded) if self.graphs else None,
        }

    def with_regions(self, fields: dict[str, Any]) -> DialogBatch:
        images, columns = self.images[fields["index"]], ("values", "boxes", "relations")
        mask, (regions, boxes, relations) = padded_regions(self.regions, images, self.max_regions, columns)
        assert regions is not None
        return DialogBatch(**as_tensors(fields), regions=regions, region_mask=mask, boxes=boxes, relations=relations)


def _option_reader(answers: int) -> Callable[[RoundRecord], list[int]]:
    option: Any = Annotated[int, msgspec.Meta(ge=0, lt=answers)]
    listed: Any = Annotated[list[option], msgspec.Meta(max_length=MAX_OPTIONS)]
    decode = msgspec.json.Decoder(listed | None, strict=False).decode

    def read(turn: RoundRecord) -> list[int]:
        try:
            options = decode(turn.answer_options) or []
        except msgspec.DecodeError as error:
            raise ValueError(
                f"an answer option is out of range of the file's {answers} answers, or there are more than "
                f"{MAX_OPTIONS:,}, the limit ({error})"
            ) from None
        if turn.gt_index is not None:
            if not 0 <= turn.gt_index < len(options):
                raise ValueError(f"gt_index {turn.gt_index} is out of range: the round has {len(options)} options")
            if turn.answer not in (None, options[turn.gt_index]):
                raise ValueError(f"gt_index {turn.gt_index} points at option {options[turn.gt_index]}, not the answer")
        return options

    return read
