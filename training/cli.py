"""`kg train`, `kg evaluate` and `kg demo`."""

from pathlib import Path
from typing import Annotated

import typer

from kg.cli.shared import Json, Overrides, given, group, option, pairs, show
from kg.cli.subgraphs import EmbeddingName, Language, MaxEdges, MaxNodes, Relations, Score, Threshold, subgraph_options

train = group("Train a model.")

Bundle = Annotated[Path | None, option("Take subgraphs from `kg cache export`, with no Neo4j.")]


@train.command()
def dialog(
    ctx: typer.Context,
    train: Annotated[Path, option("A VisDial file to train on.")],
    val: Annotated[Path, option("A VisDial file to report on.")],
    features: Annotated[str, option("A table of regions in the feature store.")],
    out: Annotated[Path, option("The run's folder.")],
    model: Annotated[str | None, option("kbgn-gcn (the default) or kbgn.")] = None,
    decoder: Annotated[str | None, option("disc.")] = None,
    preset: Annotated[str, option("thesis, or small for CPUs.")] = "thesis",
    epochs: int | None = None,
    seed: int | None = None,
    workers: Annotated[int | None, option("Loader processes.")] = None,
    words: Annotated[
        list[str] | None, option("A table of word vectors to start from. Repeat it to join several.")
    ] = None,
    concepts: Annotated[str | None, option("A table of concept vectors. Default: the embedding's.")] = None,
    bundle: Bundle = None,
    overrides: Overrides = None,
    max_nodes: MaxNodes = None,
    max_edges: MaxEdges = None,
    threshold: Threshold = None,
    score: Score = None,
    relations: Relations = None,
    embedding: EmbeddingName = None,
    language: Language = None,
    json: Json = False,
) -> None:
    """Train a Visual Dialog model. Repeat the command to resume an interrupted training."""
    from training.dialog.settings import PRESETS
    from training.dialog.train import train_dialog
    from training.settings import from_preset

    settings = pairs(overrides) | given(model=model, decoder=decoder, epochs=epochs, seed=seed, workers=workers)
    from_preset(PRESETS, preset, settings)  # A key that is no setting must not be taken for another argument.
    sources = given(words=words, concepts=concepts, bundle=bundle, subgraph_options=subgraph_options(ctx))
    show(train_dialog(train, val, features, out, preset=preset, **sources, **settings), json)


def evaluate(
    run: Path,
    data: Annotated[Path | None, option("A VisDial file. Default: the run's validation file.")] = None,
    dense: Annotated[Path | None, option("Dense annotations, for NDCG.")] = None,
    features: Annotated[str | None, option("The run's table of regions, if it has another name here.")] = None,
    bundle: Bundle = None,
    json: Json = False,
) -> None:
    """Measure a trained run with the official metrics."""
    from training.dialog.evaluate import evaluate_dialog

    show(evaluate_dialog(run, data, dense=dense, features=features, bundle=bundle), json)


def demo(json: Json = False) -> None:
    """Load a small graph, train TransE, and train a dialog model with and without the graph."""
    from training.demo.run import run_demo

    result = run_demo()
    if json:
        return show(result, json)
    print("\nValidation scores. The graph and dialogs are model-written, and training named no validation object.\n")
    show([{"model": name} | metrics for name, metrics in result["models"].items()], False)
    print(f"\nOne dialog. Caption: {result['example']['caption']}\n")
    show(result["example"]["rounds"], False)
    print("\nThe facts that kbgn-gcn was given in the last round:\n")
    show(result["example"]["facts"], False)
