"""Commands that run servers and load the graph."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from kg.cli.shared import Json, connect, group, option, show
from kg.errors import InputError

server = group("Start, stop or look at Neo4j. It also starts by itself when it is needed.")


@server.command()
def start(json: Json = False) -> None:
    """Start our own Neo4j, fetching it first if need be."""
    graph = connect()
    if graph.server:
        graph.server.start()
    else:
        graph.db.read("RETURN 1")
    show(graph.status(), json)


@server.command()
def stop(json: Json = False) -> None:
    """Stop our own Neo4j."""
    graph = connect()
    if graph.server is None:
        raise InputError("NEO4J_URI is set, and that server is not ours to stop")
    graph.server.stop()
    show(graph.status(), json)


@server.command()
def status(json: Json = False) -> None:
    """Say whether Neo4j runs, and how to reach it."""
    show(connect().status(), json)


def load(
    file: Annotated[
        Path | None, typer.Argument(help="A dump or a table of triples. None: download ConceptNet 5.7.")
    ] = None,
    language: Annotated[
        list[str] | None, option("A language to keep, or all. Repeat it for more. Default: en.")
    ] = None,
    add: Annotated[bool, option("Add to the graph rather than replace it.", "--add")] = False,
    json: Json = False,
) -> None:
    """Load ConceptNet or your own facts. The present graph stays until the new one is whole."""
    show(connect().load(file, language or "en", add=add), json)


def info(json: Json = False) -> None:
    """Count concepts, edges and relations, and name the active embedding."""
    show(connect().info(), json)


def serve(
    port: Annotated[int, option("0 picks a free one.", min=0, max=65535)] = 8084,
    host: Annotated[str, option("There is no login: any other address shows the graph to that network.")] = "127.0.0.1",
    vectors: Annotated[
        str | None, option("The table or embedding behind /related. Default: the active embedding.")
    ] = None,
    run: Annotated[list[Path] | None, option("A trained run to chat with. Repeat it for more.")] = None,
    allow_origin: Annotated[
        list[str] | None, option("A site whose pages may use the API, such as http://localhost:3000.")
    ] = None,
    json: Json = False,
) -> None:
    """Serve ConceptNet's web API and the explorer page."""
    graph = connect()
    from kg.web.server import serve

    def announce(url: str) -> None:
        show({"url": url}, json)
        sys.stdout.flush()

    serve(graph, host=host, port=port, vectors=vectors, runs=run or (), origins=allow_origin or (), on_ready=announce)
