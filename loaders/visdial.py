"""The VisDial data set: tokens, regions and subgraphs, a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from kg.common.files import PathLike
from kg.common.tables import Table
from kg.dialogs import RoundRecord, VisDialFile, place, read_visdial
from kg.errors import InputError
from kg.subgraphs.labels import with_labels
from loaders.batches import Grounded, padded_regions
from loaders.graphs import GraphBatcher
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
        shape = len(self), max(len(record.dialog) for record in file.dialogs)
        self._questions, self.truths, self.targets = np.full((3, *shape), -1, np.int32)
        self.options = np.full((*shape, 0), -1, np.int32)
        for position, record in enumerate(file.dialogs):
            for number, turn in enumerate(record.dialog):
                at = position, number
                try:
                    options = _checked_options(turn, len(file.answers))
                except (ValueError, msgspec.DecodeError) as error:
                    raise InputError(f"{self.place(position)}, round {number + 1}: {error}") from None
                if (wider := len(options) - self.options.shape[2]) > 0:
                    self.options = np.pad(self.options, ((0, 0), (0, 0), (0, wider)), constant_values=-1)
                self.options[position, number, : len(options)] = options
                self._questions[at] = turn.question
                self.truths[at] = -1 if turn.answer is None else turn.answer
                if turn.gt_index is not None:
                    self.targets[at], self.truths[at] = turn.gt_index, options[turn.gt_index]

    def __len__(self) -> int:
        return len(self.dialogs)

    def __getitems__(self, positions: Sequence[int]) -> DialogBatch:
        index = np.asarray(positions)
        dialogs = [self.grounded[position] for position in index]
        rounds = index, slice(max(len(dialog.questions) for dialog in dialogs))
        questions = self._question_tokens[self._questions[rounds]]
        turns = np.concatenate([questions, self.answer_tokens[self.truths[rounds]]], -1)[:, :-1]
        turns = np.take_along_axis(turns, np.argsort(turns == PAD, -1, kind="stable"), -1)
        region_mask, (regions, boxes, relations) = padded_regions(
            self.regions, self.images[index], self.max_regions, ("values", "boxes", "relations")
        )
        assert regions is not None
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
            graphs=self.graphs(dialogs, self.grounded) if self.graphs else None,
            relations=relations,
        )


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
