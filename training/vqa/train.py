"""`kg train vqa`."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional as F

from encoders.knowledge import GNNS, MakeGNN
from encoders.vqa.model import MODELS, VqaArchitecture, VqaModel
from kg.common.files import Files, PathLike, listed
from kg.errors import InputError, unknown
from kg.questions import read_questions, require_answers
from loaders.vqa.dataset import VQA, VqaBatch, common_answers
from training.inputs.plugin import choose_gnn
from training.inputs.sources import Sources
from training.loop import train_into
from training.processes import SharedBatches
from training.results import Results
from training.runs import Row, Run, recorded
from training.settings import choose_settings
from training.task import SupervisedTask
from training.vqa.evaluate import answer_all, results_of, summarise
from training.vqa.settings import PRESETS, VqaSettings

if TYPE_CHECKING:
    from kg.graph import Graph


class VqaTask(SupervisedTask):
    model: VqaModel
    settings: VqaSettings
    validation: VQA

    def loss(self, batch: VqaBatch) -> tuple[Tensor, Tensor]:
        loss = F.cross_entropy if self.settings.loss == "softmax" else F.binary_cross_entropy_with_logits
        total = loss(self.model(batch)[0].float(), batch.target, reduction="sum")
        return total, total.new_tensor(len(batch.index))

    def optimizer(self) -> torch.optim.Optimizer:
        settings = self.settings
        if settings.optimizer == "adamw":
            return self.adamw(self.parameters())
        return torch.optim.Adamax(self.parameters(), settings.learning_rate, weight_decay=settings.weight_decay)

    def validate(self) -> tuple[Row, Callable[[], Results]]:
        said = answer_all(self.model, self.validation)
        return summarise(self.validation, said), lambda: results_of(self.model, self.validation, said)


def train_vqa(
    train: Files,
    val: Files,
    features: str,
    out: PathLike,
    *,
    preset: str | None = None,
    config: PathLike | None = None,
    gnn: str | MakeGNN | None = None,
    words: str | Sequence[str] = (),
    concepts: str | None = None,
    subgraph_options: Mapping[str, Any] | None = None,
    bundle: PathLike | None = None,
    graph: "Graph | None" = None,
    **overrides: Any,
) -> Row:
    """Train a model into the folder `out`, and return its accuracy on `val` after the last epoch.

    `train` and `val` are each the questions and their annotations, or one table. Any field of `VqaSettings` may be
    given to change the preset. An interrupted training goes on from its last epoch when the call is repeated.
    """
    name, make_gnn = choose_gnn(gnn) if gnn else (None, None)
    chosen = {"knowledge": True, "gnn": name} if name else {}
    settings, run = choose_settings(PRESETS, "thesis", preset, config, overrides | chosen), Run(out)
    if settings.model not in MODELS:
        raise unknown("model", settings.model, MODELS)
    if not name and settings.gnn not in GNNS:
        raise unknown("GNN", settings.gnn, GNNS)
    if settings.gnn != "gcn" and not settings.knowledge:
        raise InputError("the setting gnn needs knowledge=true")
    run.check_usable()
    sources = Sources(
        settings,
        features,
        settings.gnn_name(),
        words=words,
        concepts=concepts,
        subgraph_options=subgraph_options,
        bundle=bundle,
        graph=graph,
    )
    asked, held = read_questions(train), read_questions(val)
    require_answers(asked)
    require_answers(held)
    answers, reading = common_answers(asked, settings.least_answer_count), sources.reading
    training = VQA(asked, sources.regions, list(answers), **reading)
    validation = VQA(held, sources.regions, list(answers), vocabulary=training.vocabulary, **reading)

    torch.manual_seed(settings.seed)
    start = sources.words(training.vocabulary)
    same = "model width sketch glimpses fusion dropout pooling_dropout knowledge_dropout counting scene normalise blind"
    shape = VqaArchitecture(
        **{name: getattr(settings, name) for name in same.split()},
        words=len(start),
        word_width=start.shape[1],
        region_width=sources.regions.info.dim,
        answers=len(answers),
        graph=sources.sizes,
        edge_types=sources.edge_types,
    )
    model = VqaModel(shape, make_gnn or GNNS[settings.gnn])
    model.words.load_state_dict({"weight": start})
    shares = torch.tensor(list(answers.values())) / len(asked)
    # Or the first epochs would go to learning that most answers are rare.
    model.classifier[-1].get_parameter("bias").data.copy_(shares.logit())
    if model.standardiser:
        sample = training.__getitems__(range(0, len(training), len(training) // 1000 + 1))
        model.standardiser.fit(sample.regions[sample.region_mask])
    sources.connect(model, training, validation)
    files = recorded(train=listed(train), val=listed(val))
    info = sources.describe("vqa", shape, files=files, vocabulary=training.vocabulary.words, answers=answers)
    task, batches = VqaTask(model, settings, training, validation), SharedBatches(range(len(training)), settings)
    return train_into(run, info, task, training, batches, lambda: sources.keep(run))
