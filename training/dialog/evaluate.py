"""Scoring every option of a VisDial file, and what is made of the scores."""

import re

import numpy as np
import torch
import xxhash

from encoders.attention import Focus
from encoders.dialog.model import DialogModel
from kg.errors import InputError
from loaders.dense import Relevances
from loaders.visdial import DialogBatch, VisDial
from training.dialog.metrics import ndcg, ranks_of, retrieval_metrics
from training.explain import attended_facts, attended_regions
from training.inference import evaluating, walk
from training.results import Answer, Results
from training.runs import Row

_KINDS = {
    "colour": re.compile(r"\bwhat (is the )?colou?r"),
    "count": re.compile(r"\bhow many\b"),
    "yes or no": re.compile(r"^(is|are|can|do|does|did|was|were|has|have|could|would|any)\b"),
    "where": re.compile(r"^where\b"),
    "what": re.compile(r"^what\b"),
}
_EXAMPLES = 6


def require_answers(data: VisDial) -> None:
    if not (data.targets >= 0).any():
        raise InputError(f"{data.path} has no round with answer_options and a gt_index, as train and val files do")


def score_options(model: DialogModel, data: VisDial) -> np.ndarray:
    """Every option's score, shaped like `data.options`, with -inf on padding. Each answer is prepared once."""
    scores = np.full(data.options.shape, -np.inf, np.float32)
    used = np.unique(data.options)
    with evaluating(model) as device:
        row = torch.full((len(data.answer_tokens),), -1, device=device)
        row[used[used >= 0]] = torch.arange(int((used >= 0).sum()), device=device)
        tokens = torch.from_numpy(data.answer_tokens[used[used >= 0]]).long().to(device)
        prepared = model.prepare(tokens)
        for rows, batch in walk(data, 32 if model.shape.decoder == "disc" else 4, device):
            part = model.score(batch, model(batch)[0], tokens, prepared, row[batch.options])
            scores[rows, : part.shape[1]] = part.float().cpu().numpy()
    return scores


def _true_ranks(data: VisDial, ranks: np.ndarray) -> np.ndarray:
    return np.take_along_axis(ranks, data.targets[..., None], -1)[data.targets >= 0][:, 0]


def summarise(data: VisDial, scores: np.ndarray, dense: Relevances | None = None) -> Row:
    ranks = ranks_of(scores)
    metrics = retrieval_metrics(_true_ranks(data, ranks))
    if dense:
        metrics["ndcg"] = float(np.mean([ndcg(ranks[at][: len(each)], each) for at, each in dense.items()]))
    return metrics


def results_of(data: VisDial, scores: np.ndarray, shown: list[Answer]) -> Results:
    rounds = np.argwhere(data.targets >= 0).tolist()
    questions = (data.dialogs[n].questions[t].lower() for n, t in rounds)
    kinds = [next((name for name, form in _KINDS.items() if form.search(each)), "other") for each in questions]
    images = [str(data.dialogs[n].image_id) for n, _ in rounds]
    return Results(
        data=xxhash.xxh3_64_hexdigest(data.options.tobytes() + data.targets.tobytes() + " ".join(images).encode()),
        image=images,
        score=(1 / _true_ranks(data, ranks_of(scores))).tolist(),
        groups={"round": [str(t + 1) for _, t in rounds], "question type": kinds},
        examples=shown,
    )


def explained(model: DialogModel, data: VisDial, batch: DialogBatch, focus: Focus, t: int, answer: str) -> Answer:
    """Round t, from 0, of a batch of one dialog."""
    position = int(batch.index[0])
    dialog = data.dialogs[position]
    said = [dialog.caption, *(f"{q} / {a}" for q, a in zip(dialog.questions[:t], dialog.answers, strict=False))]
    turns = [] if focus.turns is None else list(zip(said, focus.turns[0, t].tolist(), strict=False))
    seeds = None if focus.seeds is None else focus.seeds[0, t]
    return Answer(
        question=dialog.questions[t],
        answer=answer,
        regions=attended_regions(data.regions, data.images[position], focus.regions[0, t]),
        turns=sorted(turns, key=lambda turn: -turn[1])[:3],
        facts=attended_facts(data.graphs, batch.graphs, t, seeds, model.shape.edge_types),
        image_id=str(dialog.image_id),
        truth=data.answers[data.truths[position, t]] if data.truths[position, t] >= 0 else None,
    )


def examples(model: DialogModel, data: VisDial, scores: np.ndarray) -> list[Answer]:
    """The middle round of each of the first dialogs, whether the model is right there or not."""
    shown = []
    with evaluating(model) as device:
        for rows, batch in walk(data, 1, device, _EXAMPLES):
            if len(rounds := np.flatnonzero(data.targets[rows.start] >= 0)):
                at = rows.start, int(rounds[len(rounds) // 2])
                answer = data.answers[data.options[at][scores[at].argmax()]]
                shown.append(explained(model, data, batch, model(batch)[1], at[1], answer))
    return shown
