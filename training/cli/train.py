"""`kg train`."""

from pathlib import Path
from typing import Annotated

import typer

from kg.cli.shared import Json, Overrides, given, group, option, show
from kg.cli.subgraphs import EmbeddingName, Language, MaxEdges, MaxNodes, Relations, Score, Threshold, subgraph_options
from kg.errors import InputError
from training.cli.options import (
    Bundle,
    Concepts,
    Config,
    Devices,
    Epochs,
    GraphControl,
    NewGnn,
    Nodes,
    Out,
    Precision,
    Seed,
    TakesFiles,
    Words,
    Workers,
    settings_of,
)

train = group("Train a model. Repeat a command to resume an interrupted training.")

VqaFiles = Annotated[list[Path], option("Questions and their annotations, or one table of image, question and answer.")]


@train.command()
def dialog(
    ctx: typer.Context,
    train: Annotated[Path, option("A VisDial file to train on.")],
    val: Annotated[Path, option("A VisDial file to report on.")],
    out: Out,
    features: Annotated[str | None, option("A table of regions. It is needed unless --start is given.")] = None,
    model: Annotated[str | None, option("kbgn-gcn (the default), kbgn, kbgn-gat, late-fusion and others.")] = None,
    decoder: Annotated[str | None, option("disc (the default) or gen.")] = None,
    preset: Annotated[str | None, option("thesis (the default), small or best.")] = None,
    graph: GraphControl = None,
    gnn: NewGnn = None,
    dense: Annotated[Path | None, option("Dense annotations of --val, for NDCG.")] = None,
    start: Annotated[Path | None, option("A run to fine-tune on --train-dense.")] = None,
    train_dense: Annotated[Path | None, option("Dense annotations of --train.")] = None,
    words: Words = None,
    concepts: Concepts = None,
    bundle: Bundle = None,
    config: Config = None,
    overrides: Overrides = None,
    epochs: Epochs = None,
    seed: Seed = None,
    precision: Precision = None,
    workers: Workers = None,
    devices: Devices = None,
    nodes: Nodes = None,
    max_nodes: MaxNodes = None,
    max_edges: MaxEdges = None,
    threshold: Threshold = None,
    score: Score = None,
    relations: Relations = None,
    embedding: EmbeddingName = None,
    language: Language = None,
    json: Json = False,
) -> None:
    """Train a Visual Dialog model."""
    if bool(start) != bool(train_dense) or not (start or features):
        raise InputError("give --features to train a new model, or both --start and --train-dense to fine-tune one")
    from training.dialog.run import DialogRun
    from training.dialog.settings import PRESETS
    from training.dialog.train import fine_tune_dialog, train_dialog

    settings = settings_of(ctx, PRESETS) | given(config=config, dense=dense)
    new = given(preset=preset, words=words, concepts=concepts, subgraph_options=subgraph_options(ctx) or None)
    if start and train_dense:
        if new:
            raise InputError(f"the run to start from decides these, so leave them out: {', '.join(new)}")
        run = DialogRun(start, features=features, bundle=bundle, gnn=gnn)
        show(fine_tune_dialog(run, train, train_dense, val, out, **settings), json)
    elif features:
        show(train_dialog(train, val, features, out, gnn=gnn, bundle=bundle, **new, **settings), json)


@train.command(cls=TakesFiles)
def vqa(
    ctx: typer.Context,
    train: VqaFiles,
    val: VqaFiles,
    features: Annotated[str, option("A table of regions.")],
    out: Out,
    model: Annotated[str | None, option("mcb (the default), butd or butd-concat.")] = None,
    fusion: Annotated[str | None, option("product (the default), or mcb for a second bilinear pooling.")] = None,
    preset: Annotated[str | None, option("thesis (the default) or small.")] = None,
    knowledge: Annotated[bool, option("Attend to the question's and the labels' subgraph.", "--knowledge")] = False,
    graph: GraphControl = None,
    gnn: NewGnn = None,
    words: Words = None,
    concepts: Concepts = None,
    bundle: Bundle = None,
    config: Config = None,
    overrides: Overrides = None,
    epochs: Epochs = None,
    seed: Seed = None,
    precision: Precision = None,
    workers: Workers = None,
    devices: Devices = None,
    nodes: Nodes = None,
    max_nodes: MaxNodes = None,
    max_edges: MaxEdges = None,
    threshold: Threshold = None,
    score: Score = None,
    relations: Relations = None,
    embedding: EmbeddingName = None,
    language: Language = None,
    json: Json = False,
) -> None:
    """Train a model that answers questions about images."""
    from training.vqa.settings import PRESETS
    from training.vqa.train import train_vqa

    settings = settings_of(ctx, PRESETS) | given(knowledge=knowledge or None, gnn=gnn)
    sources = given(words=words, concepts=concepts, bundle=bundle, subgraph_options=subgraph_options(ctx))
    show(train_vqa(train, val, features, out, preset=preset, config=config, **sources, **settings), json)


@train.command(cls=TakesFiles)
def gan(
    ctx: typer.Context,
    train: VqaFiles,
    images: Annotated[Path, option("A folder or zip of the questions' images.")],
    out: Out,
    model: Annotated[str | None, option("dcgan (the default), lsgan, wgan or attngan.")] = None,
    preset: Annotated[str | None, option("default, small or thesis.")] = None,
    size: Annotated[int | None, option("The side of an image in pixels: 32, 64 (the default), 128 or 256.")] = None,
    pairs: Annotated[Path | None, option("VQA v2's complementary pairs, as lsgan's negatives.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    epochs: Epochs = None,
    seed: Seed = None,
    precision: Precision = None,
    workers: Workers = None,
    devices: Devices = None,
    nodes: Nodes = None,
    json: Json = False,
) -> None:
    """Train a GAN from question to image, whose discriminator can then encode images."""
    from training.gan.settings import PRESETS
    from training.gan.train import train_gan

    show(train_gan(train, images, out, preset=preset, config=config, pairs=pairs, **settings_of(ctx, PRESETS)), json)
