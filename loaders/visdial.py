"""The VisDial data set: tokens, regions and subgraphs, a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torch_geometric.data import Batch

from kg.common.files import PathLike
from kg.common.tables import Table
from kg.dialogs import RoundRecord, VisDialFile, place, read_visdial
from kg.errors import InputError
from loaders.graphs import GraphBatcher
from loaders.regions import image_key
from loaders.vocabulary import PAD, Vocabulary

MAX_WORDS = 20  # of a question or an answer; a caption may have twice as many
_OPTIONS = msgspec.json.Decoder(list[int] | None, strict=False)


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
    graphs: Batch | None  # a graph for each true entry of `round_mask`, in order


class VisDial(Dataset[DialogBatch]):
    """One VisDial v1.0 file, checked whole before the first batch. Images are joined by id.

    Without a `vocabulary`, one is made from this file: pass the training set's to every other split.
    """

    def __init__(
        self,
        path: PathLike,
        regions: Table,
        *,
        vocabulary: Vocabulary | None = None,
        graphs: GraphBatcher | None = None,
        max_regions: int | None = None,
    ) -> None:
        self.path, self.regions, self.graphs, self.max_regions = path, regions, graphs, max_regions
        file, self.dialogs = read_visdial(path)
        self._images = regions.positions(image_key(dialog.image_id) for dialog in self.dialogs)
        if len(absent := np.flatnonzero(self._images < 0)):
            raise InputError(
                f"{self._place(absent[0])}: the table {regions.path.name!r} has no regions for this image "
                f"({len(absent)} of {len(self)} dialogs lack them)"
            )
        self._index_rounds(file)
        self.vocabulary = vocabulary or Vocabulary.from_texts(
            text for dialog in self.dialogs for text in (dialog.caption, *dialog.questions, *dialog.answers)
        )
        # The empty text at the end of each list is what the index -1 finds.
        self._question_tokens = self.vocabulary.encode([*file.questions, ""], MAX_WORDS)
        self.answer_tokens = self.vocabulary.encode([*file.answers, ""], MAX_WORDS)
        self._caption_tokens = self.vocabulary.encode([dialog.caption for dialog in self.dialogs], 2 * MAX_WORDS)
        self.answers = file.answers

    def _place(self, position: int) -> str:
        return place(self.path, position, self.dialogs[position].image_id)

    def _index_rounds(self, file: VisDialFile) -> None:
        shape = len(self), max(len(record.dialog) for record in file.dialogs)
        self._questions, self._answers, self.targets = np.full((3, *shape), -1, np.int32)
        self.options = np.full((*shape, 0), -1, np.int32)
        for position, record in enumerate(file.dialogs):
            for number, turn in enumerate(record.dialog):
                at = position, number
                try:
                    options = _checked_options(turn, len(file.answers))
                except (ValueError, msgspec.DecodeError) as error:
                    raise InputError(f"{self._place(position)}, round {number + 1}: {error}") from None
                if (wider := len(options) - self.options.shape[2]) > 0:
                    self.options = np.pad(self.options, ((0, 0), (0, 0), (0, wider)), constant_values=-1)
                self.options[position, number, : len(options)] = options
                self._questions[at] = turn.question
                self._answers[at] = -1 if turn.answer is None else turn.answer
                self.targets[at] = -1 if turn.gt_index is None else turn.gt_index

    def __len__(self) -> int:
        return len(self.dialogs)

    def __getitem__(self, position: int) -> DialogBatch:
        return self.__getitems__([position])

    def __getitems__(self, positions: Sequence[int]) -> DialogBatch:
        index = np.asarray(positions)
        dialogs = [self.dialogs[position] for position in index]
        rounds = index, slice(max(len(dialog.questions) for dialog in dialogs))
        questions = self._question_tokens[self._questions[rounds]]
        turns = np.concatenate([questions, self.answer_tokens[self._answers[rounds]]], -1)[:, :-1]
        turns = np.take_along_axis(turns, np.argsort(turns == PAD, -1, kind="stable"), -1)
        regions, region_mask, boxes = self._padded_regions(index)
        return DialogBatch(
            index=torch.from_numpy(index),
            questions=torch.from_numpy(questions).long(),
            history=torch.from_numpy(np.concatenate([self._caption_tokens[index, None], turns], 1)).long(),
            round_mask=torch.from_numpy(self._questions[rounds] >= 0),
            regions=regions,
            region_mask=region_mask,
            boxes=boxes,
            options=torch.from_numpy(self.options[rounds]).long(),
            target=torch.from_numpy(self.targets[rounds]).long(),
            graphs=self.graphs(dialogs, self.dialogs) if self.graphs else None,
        )

    def _padded_regions(self, index: np.ndarray) -> tuple[Tensor, Tensor, Tensor | None]:
        spans = [self.regions.rows(image) for image in self._images[index]]

        def padded(column: np.ndarray) -> Tensor:
            rows = [torch.tensor(column[span][: self.max_regions]) for span in spans]
            return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).float()

        values, boxes = padded(self.regions.values), self.regions.columns.get("boxes")
        mask = torch.arange(values.shape[1]) < torch.tensor([span.stop - span.start for span in spans])[:, None]
        return values, mask, None if boxes is None else padded(boxes)

    def loader(self, batch_size: int, **options: Any) -> DataLoader[DialogBatch]:
        """A `DataLoader` of `DialogBatch`. Options such as `shuffle` and `num_workers` go to it."""
        return DataLoader(self, batch_size, collate_fn=_as_is, **options)


def _as_is(batch: Any) -> Any:
    return batch


def _checked_options(turn: RoundRecord, answers: int) -> list[int]:
    options = _OPTIONS.decode(turn.answer_options) or []
    if len(options) > 1000:
        raise ValueError(f"{len(options)} answer options, and the limit is 1000")
    if options and not 0 <= min(options) <= max(options) < answers:
        raise ValueError(f"an answer option is out of range: the file has {answers} answers")
    if turn.gt_index is not None:
        if not 0 <= turn.gt_index < len(options):
            raise ValueError(f"gt_index {turn.gt_index} is out of range: the round has {len(options)} options")
        if turn.answer not in (None, options[turn.gt_index]):
            raise ValueError(f"gt_index {turn.gt_index} points at option {options[turn.gt_index]}, not the answer")
    return options
