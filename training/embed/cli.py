"""`kg embed`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kg.cli.shared import Json, Overrides, connect, given, group, option, pairs, parsed, show
from kg.errors import InputError, ServerError

if TYPE_CHECKING:
    from kg.embeddings.files import Embedding
    from training.embed.data import Triples

embed = group("Train, compare and deploy knowledge-graph embeddings.")


def _data_option(description: str, *names: str) -> Any:
    return option(description, *names, rich_help_panel="Triples")


Run = Annotated[str, typer.Argument(help="An embedding's id or name.")]
RunOrActive = Annotated[
    str | None, typer.Argument(help="An embedding's id or name. Default: the active one, else the newest.")
]
TrainFile = Annotated[Path | None, _data_option("A file of training triples. Without it, the loaded graph.")]
HeldFile = Annotated[Path | None, _data_option("Without it, held out of the training triples.")]
Language = Annotated[str | None, _data_option("Only concepts of this language.")]
Relations = Annotated[str | None, _data_option("all (the default), common, or a list.")]
MinWeight = Annotated[float | None, _data_option("Only assertions at least this heavy.")]
MinDegree = Annotated[int | None, _data_option("Only concepts with at least this many facts.")]
Raw = Annotated[bool, _data_option("ConceptNet's own relations rather than the merged view.", "--raw")]
Holdout = Annotated[
    float | None, _data_option("The share for validation, and again for test. Default: 5%, at most 2,500.")
]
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
def sweep(
    ctx: typer.Context,
    trials: int = 20,
    space: Annotated[
        list[str] | None, option("A setting to search: dim=64,128 or scale=2.0:30.0.", metavar="KEY=VALUES")
    ] = None,
    model: ModelName = None,
    preset: Preset = "default",
    name: Annotated[str | None, option("A name for the best run.")] = None,
    epochs: int | None = None,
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
    """Search settings on validation, then keep the best run and score it on test."""
    from training.embed.experiment import embed_settings
    from training.embed.sweep import sweep_embedding

    searched = {key: _values(text) for key, _, text in (item.partition("=") for item in space or ())}
    fixed = pairs(overrides) | given(model=model, epochs=epochs)
    embed_settings(preset, fixed)
    best, rows = sweep_embedding(_triples(ctx), trials=trials, space=searched, preset=preset, name=name, **fixed)
    if not json:
        show(rows, False)
    _show_run(best, best.info.metrics | ({"trials": rows} if json else {}), json)


def _values(text: str) -> Any:
    """
    >>> _values("64,128"), _values("0.5:2")
    ([64, 128], {'low': 0.5, 'high': 2})
    """
    if ":" not in text:
        return [parsed(each) for each in text.split(",")]
    ends = [parsed(each) for each in text.split(":")]
    if len(ends) != 2 or not all(isinstance(end, int | float) for end in ends):
        raise InputError(f"a range is two numbers, as in 0.01:0.5, not {text!r}")
    return {"low": ends[0], "high": ends[1]}


def _active(*, start: bool) -> str | None:
    """The graph's default embedding. Unless `start` is set, a stopped server is not started to ask."""
    graph = connect()
    with suppress(ServerError, InputError):
        if start or graph.status()["state"] == "running":
            return graph.default_embedding()
    return None


def _chosen(run: str | None) -> str:
    if run := run or _active(start=True):
        return run
    if not (runs := connect().embeddings.all()):
        raise InputError("there is no embedding yet; run `kg embed train`")
    return runs[-1].info.id


@embed.command("list")
def list_(json: Json = False) -> None:
    """Compare the runs. `active` is known only while Neo4j runs."""
    from training.embed.compare import summary

    active = _active(start=False)
    show([summary(run) | {"active": active and run.info.id == active} for run in connect().embeddings.all()], json)


@embed.command()
def evaluate(
    run: RunOrActive = None,
    split: Annotated[str, option("test, valid or train.")] = "test",
    sample: Annotated[int | None, option("Rank only this many triples. The result is marked as sampled.")] = None,
    memory_mb: Annotated[int, option("For scores, on top of the model.", min=1)] = 256,
    json: Json = False,
) -> None:
    """Rank a split against every entity: filtered MRR, mean rank and Hits@k."""
    from training.embed.saved import open_experiment

    experiment = open_experiment(_chosen(run))
    _show_run(experiment.embedding, experiment.evaluate(split, sample=sample, memory_mb=memory_mb), json)


@embed.command()
def predict(
    head: str,
    relation: str,
    tail: str,
    run: Annotated[str | None, option("An embedding's id or name. Default: the active one, else the newest.")] = None,
    limit: int = 20,
    json: Json = False,
) -> None:
    """Rank the facts that fill a gap, as in: dog IsA '?'"""
    from training.embed.saved import open_experiment

    start, end = (None if each == "?" else each for each in (head, tail))
    show(open_experiment(_chosen(run)).predict(start, relation, end, limit=limit), json)


@embed.command()
def export(
    run: Run, file: Annotated[Path, typer.Argument(help="NAME.safetensors, or else word2vec text.")], json: Json = False
) -> None:
    """Write a run's vectors for other tools."""
    embedding = connect().embeddings.open(run)
    from training.embed.exchange import export_embedding

    show(export_embedding(embedding, file), json)


@embed.command("import")
def import_(file: Path, name: str | None = None, json: Json = False) -> None:
    """Read vectors trained elsewhere, as word2vec text or safetensors, as an embedding of the loaded graph."""
    from training.embed.exchange import import_embedding

    embedding = import_embedding(file, name=name)
    _show_run(embedding, {key: embedding.info.data[key] for key in ("entities", "coverage")}, json)


@embed.command()
def use(run: Run, json: Json = False) -> None:
    """Make an embedding the one that prunes subgraphs."""
    show(connect().use_embedding(run), json)


@embed.command()
def index(
    run: Annotated[str | None, typer.Argument(help="Default: the active embedding.")] = None, json: Json = False
) -> None:
    """Build Neo4j's vector index, which `kg related` then uses."""
    show(connect().index_embedding(run), json)
