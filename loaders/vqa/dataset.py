"""Questions about images, a batch at a time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from kg.common.tables import Table
from kg.errors import InputError
from kg.questions import Question
from kg.subgraphs.labels import with_labels
from loaders.batches import Grounded, as_tensors, padded_regions
from loaders.graphs import GraphBatcher
from loaders.vocabulary import Vocabulary
from loaders.vqa.answers import normalise, soft_scores

if TYPE_CHECKING:
    from torch_geometric.data import Batch

MAX_WORDS = 14


@dataclass
class VqaBatch:
    """B questions, with their images padded to N regions."""

    index: Tensor  # [B], positions in the data set
    question: Tensor  # [B, 14], padded with 0
    regions: Tensor  # [B, N, features]
    region_mask: Tensor  # [B, N]
    target: Tensor  # [B, answers], the accuracy that each would earn
    graphs: "Batch | None"  # a graph a question


def common_answers(questions: Sequence[Question], least: int) -> dict[str, int]:
    """The answers that are the most given one for at least `least` questions, with those counts, commonest first.

    Where that leaves out over half the questions, as in a small data set, every answer is kept.
    """
    counts = Counter(Counter(map(normalise, each.answers)).most_common(1)[0][0] for each in questions)
    if len(counts) < 2:
        raise InputError(f"{questions[0].place}: every question has the same answer, so there is nothing to learn")
    kept = {answer: n for answer, n in counts.most_common() if n >= least}
    if 2 * sum(kept.values()) < len(questions) or len(kept) < 2:
        kept = dict(counts.most_common())
    # The official accuracy compares spellings where all the human answers agree, so each takes its commonest.
    said = Counter(answer for each in questions for answer in each.answers)
    spelling = {normalise(answer): answer for answer, _ in reversed(said.most_common())}
    return {spelling[answer]: n for answer, n in kept.items()}


def vocabulary_of(questions: Sequence[str]) -> Vocabulary:
    """A small data set keeps even the words that it uses once."""
    return Vocabulary.from_texts(questions, 2 if len(questions) > 5000 else 1)


class VQA(Grounded[VqaBatch]):
    """Questions from `read_questions`, joined to their images by id. `answers` are the columns of `target`.

    Without a `vocabulary`, one is made from these questions: pass the training set's to every other split.
    """

    def __init__(
        self,
        questions: Sequence[Question],
        regions: Table,
        answers: Sequence[str] = (),
        *,
        vocabulary: Vocabulary | None = None,
        graphs: GraphBatcher | None = None,
        max_regions: int | None = None,
        label_seeds: bool = False,
    ) -> None:
        self.questions, self.regions, self.graphs, self.max_regions = questions, regions, graphs, max_regions
        self.answers = list(answers)
        self.images = regions.require_images([each.image_id for each in questions], self.place)
        texts = [each.question for each in questions]
        self.vocabulary = vocabulary or vocabulary_of(texts)
        self._tokens = self.vocabulary.encode(texts, MAX_WORDS)
        dialogs = [each.dialog() for each in questions]
        self.grounded = with_labels(dialogs, regions) if label_seeds else dialogs
        column = {normalise(answer): n for n, answer in enumerate(answers)}
        scores = [
            [(column[answer], score) for answer, score in soft_scores(each.answers).items() if answer in column]
            for each in (questions if column else ())
        ]
        # Padding points past the last column, which is cut off.
        self._targets = np.full((len(questions), max(map(len, scores), default=0), 2), len(column), np.float32)
        for row, found in zip(self._targets, scores, strict=False):
            row[: len(found)] = found or 0

    def place(self, position: int) -> str:
        question = self.questions[position]
        return f"{question.place} (image {question.image_id})"

    def __len__(self) -> int:
        return len(self.questions)

    def text_fields(self, index: np.ndarray) -> dict[str, Any]:
        column, score = torch.from_numpy(self._targets[index]).unbind(2)
        return {
            "index": index,
            "question": self._tokens[index],
            "target": torch.zeros(len(index), len(self.answers) + 1).scatter_(1, column.long(), score)[:, :-1].numpy(),
            "graphs": self.graphs([self.grounded[n] for n in index], self.grounded) if self.graphs else None,
        }

    def with_regions(self, fields: dict[str, Any]) -> VqaBatch:
        mask, (regions,) = padded_regions(self.regions, self.images[fields["index"]], self.max_regions)
        assert regions is not None
        return VqaBatch(**as_tensors(fields), regions=regions, region_mask=mask)
