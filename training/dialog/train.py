"""`kg train dialog`."""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import torch

from encoders.dialog.model import MODELS, Architecture, DialogModel
from encoders.knowledge import MakeGNN
from kg.common.files import PathLike
from kg.errors import InputError, unknown
from loaders.dense import read_dense
from loaders.hub import PieceVocabulary
from loaders.visdial import VisDial
from training.dialog.evaluate import require_answers
from training.dialog.run import DialogRun
from training.dialog.settings import PRESETS
from training.dialog.task import DialogTask
from training.inputs.plugin import choose_gnn
from training.inputs.sources import Sources
from training.inputs.words import text_encoder
from training.loop import train_into
from training.processes import SharedBatches
from training.runs import Row, Run, TablePin, recorded
from training.settings import TrainSettings, choose_settings

if TYPE_CHECKING:
    from kg.graph import Graph

STOCK_ANSWERS = 3000
# What fine-tuning may change. The rest shaped the model that it starts from.
_TUNABLE = {*TrainSettings.__struct_fields__, "warmup_epochs", "final_factor", "weight_decay", "clip"} - {"model"}


def train_dialog(
    train: PathLike,
    val: PathLike,
    features: str,
    out: PathLike,
    *,
    preset: str | None = None,
    config: PathLike | None = None,
    dense: PathLike | None = None,
    gnn: str | MakeGNN | None = None,
    words: str | Sequence[str] = (),
    concepts: str | None = None,
    subgraph_options: Mapping[str, Any] | None = None,
    bundle: PathLike | None = None,
    graph: "Graph | None" = None,
    **overrides: Any,
) -> Row:
    """Train a model into the folder `out`, and return its metrics on `val` after the last epoch.

    Subgraphs are asked for as training goes, from the graph or from a `bundle`. Any field of `DialogSettings` may
    be given to change the preset. An interrupted training goes on from its last epoch when the call is repeated.
    """
    name, make_gnn = choose_gnn(gnn) if gnn else (None, None)
    chosen = {"model": f"kbgn-{name}"} if name else {}
    settings, run = choose_settings(PRESETS, "thesis", preset, config, chosen | overrides).resolved(), Run(out)
    if name and settings.model != chosen["model"]:
        raise InputError("--gnn makes the model KBGN with that GNN, so leave out --model")
    if not name and settings.model not in MODELS:
        raise unknown("model", settings.model, MODELS)
    if settings.text_encoder and (words or settings.word_encoder or settings.model == "kbgn-numberbatch"):
        raise InputError("text_encoder takes the place of word vectors, so none can be given with it")
    run.check_usable()
    sources = Sources(
        settings,
        features,
        settings.gnn_name(),
        concepts_as_words=settings.model == "kbgn-numberbatch",
        words=words,
        concepts=concepts,
        subgraph_options=subgraph_options,
        bundle=bundle,
        graph=graph,
    )
    pieces, reading = PieceVocabulary(settings.text_encoder) if settings.text_encoder else None, sources.reading
    training = VisDial(train, sources.regions, vocabulary=pieces, **reading)
    validation = VisDial(val, sources.regions, vocabulary=training.vocabulary, **reading)
    require_answers(training)
    require_answers(validation)
    relevances = read_dense(dense, validation) if dense else None

    torch.manual_seed(settings.seed)
    model = _new_model(sources, training, make_gnn)
    sources.connect(model, training, validation)
    counts = Counter(answer for dialog in training.dialogs for answer in dialog.answers if answer.strip())
    info = sources.describe(
        "dialog",
        model.shape,
        files=recorded(train=train, val=val),
        vocabulary=[] if pieces else training.vocabulary.words,
        answers=dict(counts.most_common(STOCK_ANSWERS)),
    )

    def keep() -> None:
        sources.keep(run)
        if pieces:
            pieces.tokenizer.save_pretrained(run.tokenizer)

    task = DialogTask(model, settings, training, validation, relevances)
    return train_into(run, info, task, training, SharedBatches(range(len(training)), settings), keep)


def _new_model(sources: Sources, data: VisDial, gnn: MakeGNN | None) -> DialogModel:
    settings: Any = sources.settings
    text = transformer = words = None
    if isinstance(data.vocabulary, PieceVocabulary):
        text, transformer = text_encoder(settings.text_encoder, data.vocabulary, settings.tune_text)
    else:
        words = sources.words(data.vocabulary)
    columns = sources.regions.columns
    same = "model width layers dropout knowledge_dropout word_dropout embedding_dropout residual decoder steps"
    shape = Architecture(
        **{name: getattr(settings, name) for name in same.split()},
        words=len(data.vocabulary),
        word_width=settings.word_width if words is None else words.shape[1],
        region_width=sources.regions.info.dim,
        concept_width=sources.sizes.concept if sources.sizes else 0,
        boxes="boxes" in columns,
        edge_types=sources.edge_types,
        graph=sources.sizes,
        visual_relations=columns["relations"].shape[-1] if "relations" in columns else 0,
        echo=settings.echo and settings.decoder == "disc",  # A generative score is a likelihood and nothing else.
        text=text,
    )
    model = DialogModel(shape, gnn)
    start = {"weight": words} if transformer is None else transformer.state_dict(prefix="transformer.")
    model.words.load_state_dict(start)
    return model


def fine_tune_dialog(
    start: DialogRun,
    train: PathLike,
    train_dense: PathLike,
    val: PathLike,
    out: PathLike,
    *,
    dense: PathLike | None = None,
    config: PathLike | None = None,
    **overrides: Any,
) -> Row:
    """Go on from an opened run, on the rounds of `train` that `train_dense` annotates. This raises NDCG and lowers MRR.

    The default is four epochs at a fifth of the run's learning rate. The opened run's model is changed in place.
    """
    before, run = start.settings, Run(out)
    base = msgspec.structs.replace(before, epochs=4, learning_rate=before.learning_rate / 5, warmup_epochs=0.0)
    settings = choose_settings({"start": base}, "start", None, config, overrides)
    changed = {name for name in base.__struct_fields__ if getattr(settings, name) != getattr(base, name)}
    if fixed := changed - _TUNABLE:
        raise InputError(f"{', '.join(sorted(fixed))} cannot change in fine-tuning; the run to start from decides that")
    run.check_usable()
    training, validation = start.data(train), start.data(val)
    require_answers(validation)
    relevances = read_dense(train_dense, training)
    info = msgspec.structs.replace(
        start.info,
        settings=msgspec.to_builtins(settings),
        files=recorded(train=train, val=val, train_dense=train_dense, start=start.run.folder),
        regions=TablePin.of(training.regions.path.name, training.regions),
        metrics={},
    )

    def keep() -> None:
        for kept in (start.run.concepts, start.run.tokenizer):
            if kept.exists():
                shutil.copytree(kept, run.folder / kept.name, dirs_exist_ok=True)

    of_val = read_dense(dense, validation) if dense else None
    task = DialogTask(start.model.train(), settings, training, validation, of_val, relevances)
    return train_into(run, info, task, training, SharedBatches(sorted({n for n, _ in relevances}), settings), keep)
