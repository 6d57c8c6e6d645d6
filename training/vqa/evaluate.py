"""Answering a set of questions, and the official accuracy."""

import numpy as np
import xxhash

from encoders.vqa.model import VqaModel
from kg.questions import Question
from loaders.vqa.answers import accuracy, matches, normalise, simple_accuracy
from loaders.vqa.dataset import VQA
from training.explain import attended_facts, attended_regions
from training.inference import evaluating, walk
from training.results import Answer, Results
from training.runs import Row

_EXAMPLES = 8


def answer_all(model: VqaModel, data: VQA) -> list[str]:
    with evaluating(model) as device:
        return [data.answers[n] for _, batch in walk(data, 256, device) for n in model(batch)[0].argmax(1).tolist()]


def kind_of(question: Question) -> str:
    """The file's answer type, or else one read from the first answer."""
    first = normalise(question.answers[0])
    return question.kind or ("yes/no" if first in ("yes", "no") else "number" if first.isdecimal() else "other")


def _scores(data: VQA, said: list[str]) -> np.ndarray:
    """[questions, 2]: the official accuracy and the thesis's, in percent."""
    counts = ((matches(ours, each.answers), len(each.answers)) for ours, each in zip(said, data.questions, strict=True))
    return 100 * np.array([(accuracy(*each), simple_accuracy(*each)) for each in counts])


def summarise(data: VQA, said: list[str]) -> Row:
    (official, simple), kinds = _scores(data, said).T, np.array(list(map(kind_of, data.questions)))
    by_kind = {f"accuracy {kind}": float(official[kinds == kind].mean()) for kind in np.unique(kinds)}
    return {"accuracy": float(official.mean()), "simple accuracy": float(simple.mean()), **by_kind}


def explained(model: VqaModel, data: VQA, position: int) -> Answer:
    with evaluating(model) as device:
        batch = next(walk(data, 1, device, position + 1, position))[1]
        logits, focus = model(batch)
    question, seeds = data.questions[position], None if focus.seeds is None else focus.seeds[0, 0]
    return Answer(
        question=question.question,
        answer=data.answers[int(logits.argmax())],
        regions=attended_regions(data.regions, data.images[position], focus.regions[0, 0]),
        facts=attended_facts(data.graphs, batch.graphs, 0, seeds, model.shape.edge_types),
        image_id=str(question.image_id),
        truth=max(question.answers, key=question.answers.count, default=None),
    )


def results_of(model: VqaModel, data: VQA, said: list[str]) -> Results:
    questions = data.questions
    spread = sorted(set(np.linspace(0, len(data) - 1, _EXAMPLES).astype(int).tolist()))
    return Results(
        data=xxhash.xxh3_64_hexdigest(str([(str(each.question_id), each.answers) for each in questions]).encode()),
        image=[str(each.image_id) for each in questions],
        score=_scores(data, said)[:, 0].tolist(),
        groups={"answer type": list(map(kind_of, questions))},
        examples=[explained(model, data, position) for position in spread],
    )
