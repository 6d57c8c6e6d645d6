"""`kg embed`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kg.cli.shared import Json, Overrides, connect, given, group, option, pairs, show
from kg.errors import InputError

if TYPE_CHECKING:
    from kg.embeddings.files import Embedding
    from training.embed.data import Triples

embed = group("Train, compare and deploy knowledge-graph embeddings.")


def _data_option(description: str, *names: str) -> Any:
    return option(description, *names, rich_help_panel="Triples")


Run = Annotated[str, typer.Argument(help="An embedding's id or name.")]
RunOrActive = Annotated[str | None, typer.Argument(help="An embedding's id or name. Default: the active one, else the newest.")]
TrainFile = Annotated[Path | None, _data_option("A file of training triples. Without it, the loaded graph.")]
HeldFile = Annotated[Path | None, _data_option("Without it, held out of the training triples.")]
Language = Annotated[str | None, _data_option("Only concepts of this language.")]
Relations = Annotated[str | None, _data_option("all (the default), common, or a list.")]
MinWeight = Annotated[float | None, _data_option("Only assertions at least this heavy.")]
MinDegree = Annotated[int | None, _data_option("Only concepts with at least this many facts.")]
Raw = Annotated[bool, _data_option("ConceptNet's own relations rather than the merged view.", "--raw")]
Holdout = Annotated[float | None, _data_option("The share for validation, and again for test. Default: 5%, at most 2,500.")]
ModelName = Annotated[str | None, option("Any PyKEEN model. Default: TransE.")]
Preset = Annotated[str, option("default, wn18rr or codex-s.")]


def _triples(ctx: typer.Context) -> "Triples":
    from training.embed.data import triples_from_files, triples_from_graph

    params = ctx.params
    filters = given(**{name: params[name] for name in ("language", "relations", "min_weight", "min_degree")})
    filters |= {"raw": True} if params["raw"] else {}
    splitting = {"holdout": params["holdout"], "seed": params["split_seed"]}
    if params["train"] is None and (params["valid"] or params["test"]):
        raise InputError("--valid and --test go with --train")
    if params["train"] is None:
        return triples_from_graph(connect(), **filters, **splitting)
    if filters:
        raise InputError(f"--{next(iter(filters)).replace('_', '-')} filters the loaded graph, not files")
    return triples_from_files(params["train"], params["valid"], params["test"], **splitting)


def _show_run(embedding: "Embedding", metrics: dict[str, Any], json: bool) -> None:
    info = embedding.info
    head = {"id": info.id, "name": info.name, "model": info.model}
    show(head | metrics | ({"data": info.data} if json else {}), json)


@embed.command()
def train(
    ctx: typer.Context,
    model: ModelName = None,
    preset: Preset = "default",
    name: Annotated[str | None, option("A name to use in place of the run's id.")] = None,
    init: Annotated[str | None, option("An embedding or vector table to start from.")] = None,
    dim: int | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    device: Annotated[str | None, option("cpu or cuda. Default: a GPU if there is one.")] = None,
    overrides: Overrides = None,
    train: TrainFile = None,
    valid: HeldFile = None,
    test: HeldFile = None,
    language: Language = None,
    relations: Relations = None,
    min_weight: MinWeight = None,
    min_degree: MinDegree = None,
    raw: Raw = False,
    holdout: Holdout = None,
    split_seed: int = 0,
    json: Json = False,
) -> None:
    """Train an embedding and score it on test. A graph's first is put to use at once."""
    from training.embed.experiment import embed_settings, train_embedding

    settings = pairs(overrides) | given(model=model, dim=dim, epochs=epochs, seed=seed)
    embed_settings(preset, settings)  # Refuse a bad setting before reading the triples.
    embedding = train_embedding(_triples(ctx), preset=preset, name=name, init=init, device=device, **settings)
    _show_run(embedding, embedding.info.metrics, json)


@embed.command()
def use(run: Run, json: Json = False) -> None:
    """Make an embedding the one that prunes subgraphs."""
    show(connect().use_embedding(run), json)


@embed.command()
def index(run: Annotated[str | None, typer.Argument(help="Default: the active embedding.")] = None, json: Json = False) -> None:
    """Build Neo4j's vector index, which `kg related` then uses."""
    show(connect().index_embedding(run), json)
