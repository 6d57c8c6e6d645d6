"""Commands for grounding, subgraphs and their cache."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kg.cli.shared import Json, connect, given, group, option, show, to_json
from kg.common.files import home_folder
from kg.common.rendering import plain
from kg.dialogs import Dialog, read_dialogs
from kg.errors import InputError
from kg.questions import read_texts
from kg.subgraphs.cache import Cache

if TYPE_CHECKING:
    from kg.subgraphs.rounds import Round


def _subgraph_option(description: str) -> Any:
    return option(description, rich_help_panel="Subgraphs")


MaxNodes = Annotated[int | None, _subgraph_option("Seeds a round, the most recently mentioned. Default: 45.")]
MaxEdges = Annotated[int | None, _subgraph_option("Edges that each seed keeps. Default: 45.")]
Threshold = Annotated[
    float | None, _subgraph_option("The score that an edge to a bridge must pass. Default: the lower quartile.")
]
Score = Annotated[str | None, _subgraph_option("cosine (the default) or translation.")]
Relations = Annotated[str | None, _subgraph_option("all (the default), common, or a list such as isa,usedfor.")]
EmbeddingName = Annotated[str | None, _subgraph_option("The embedding that scores edges. Default: the active one.")]
Language = Annotated[str | None, _subgraph_option("The language of the text. Default: en.")]


def subgraph_options(ctx: typer.Context) -> dict[str, Any]:
    """Those of a command's options that decide subgraphs."""
    from kg.subgraphs.options import SubgraphOptions

    return given(**{name: ctx.params.get(name) for name in SubgraphOptions.__struct_fields__})


def ground(text: str, language: str = "en", json: Json = False) -> None:
    """Find the concepts that a text mentions."""
    found = connect().ground(text, language).to_dict()
    show(found if json else found["spans"], json)


def subgraph(
    ctx: typer.Context,
    dialogs: Annotated[Path | None, typer.Argument(help="A VisDial file.")] = None,
    caption: str | None = None,
    turn: Annotated[
        list[tuple[str, str]] | None, option("An earlier round. Repeat it for more.", metavar="Q A")
    ] = None,
    question: str | None = None,
    html: Annotated[Path | None, option("Save the picture of the dialog (of a file, its first) as a page.")] = None,
    max_nodes: MaxNodes = None,
    max_edges: MaxEdges = None,
    threshold: Threshold = None,
    score: Score = None,
    relations: Relations = None,
    embedding: EmbeddingName = None,
    language: Language = None,
    json: Json = False,
) -> None:
    """Print the subgraph of each round of a file's dialogs, or of one dialog typed here."""
    if dialogs and (caption, question) == (None, None) and not turn:
        texts = read_dialogs(dialogs)
    elif question is not None and not dialogs:
        texts = [Dialog(caption or "", [*(each[0] for each in turn or ()), question], [each[1] for each in turn or ()])]
    else:
        raise InputError("give either a VisDial file, or --question with --caption and any --turn")
    graph, options = connect(), subgraph_options(ctx)
    if html:
        from kg.web.page import save_dialog_page

        save_dialog_page(graph, texts[0], html, **options)
    for rounds in graph.pin(**options).rounds(texts):
        for each in rounds:
            print(to_json(each)) if json else show_round(each)


def show_round(each: "Round") -> None:
    image = "" if each.image_id is None else f"image {each.image_id}, "
    show({f"{image}round {each.round}, seeds": " ".join(each.seeds)}, False)
    show([plain(edge) | {"score": str(edge.score)} for edge in each.edges], False)
    print()


cache = group("Fill, look at, empty or move the subgraph cache.")
Labels = Annotated[str | None, option("A table of regions whose labels are seeds too, as with label_seeds=true.")]


def _dialogs(paths: list[Path] | None, labels: str | None) -> list[Dialog]:
    from kg.common.catalog import Catalog
    from kg.subgraphs.labels import with_labels

    dialogs = [dialog for path in paths or () for dialog in read_texts(path)]
    return with_labels(dialogs, Catalog().open(labels, "regions")) if labels else dialogs


@cache.command()
def warm(
    ctx: typer.Context,
    dialogs: list[Path],
    labels: Labels = None,
    max_nodes: MaxNodes = None,
    max_edges: MaxEdges = None,
    threshold: Threshold = None,
    score: Score = None,
    relations: Relations = None,
    embedding: EmbeddingName = None,
    language: Language = None,
    json: Json = False,
) -> None:
    """Build the subgraphs of VisDial or VQA files ahead of time. Training does not need this."""
    texts = _dialogs(dialogs, labels)
    show(connect().pin(**subgraph_options(ctx)).warm(texts), json)


@cache.command()
def stats(json: Json = False) -> None:
    """Count what is cached."""
    show(Cache.of_home(home_folder()).stats() | {"built": 0}, json)


@cache.command()
def clear(json: Json = False) -> None:
    """Empty the cache."""
    Cache.of_home(home_folder()).clear()
    stats(json)


@cache.command()
def export(
    ctx: typer.Context,
    folder: Annotated[Path, typer.Argument(help="The bundle to write.")],
    dialogs: Annotated[
        list[Path] | None, typer.Argument(help="Dialogs or questions. None: all that is cached.")
    ] = None,
    labels: Labels = None,
    max_nodes: MaxNodes = None,
    max_edges: MaxEdges = None,
    threshold: Threshold = None,
    score: Score = None,
    relations: Relations = None,
    embedding: EmbeddingName = None,
    language: Language = None,
    json: Json = False,
) -> None:
    """Write a bundle, from which `kg train --bundle` runs with no Neo4j."""
    from kg.subgraphs.bundle import export_bundle

    texts = _dialogs(dialogs, labels)
    show(export_bundle(connect().pin(**subgraph_options(ctx)), folder, texts), json)


@cache.command("import")
def import_(folder: Path, json: Json = False) -> None:
    """Add a bundle's subgraphs to the cache."""
    from kg.subgraphs.bundle import import_bundle

    show(import_bundle(folder, Cache.of_home(home_folder())), json)
