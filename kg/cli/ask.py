"""Commands that ask the graph a question."""

import sys
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

import typer

from kg.cli.shared import Csv, Json, connect, given, option, pairs, show, to_json
from kg.common.files import read_lines
from kg.common.progress import note
from kg.common.rendering import csv_lines, plain
from kg.errors import InputError
from kg.query.results import Result

Relation = Annotated[list[str] | None, option("Only this relation. Repeat it for more.")]
TermLanguage = Annotated[str, option("The language of terms typed as text.")]
MinWeight = Annotated[float | None, option("Only edges at least this heavy.")]
Source = Annotated[str | None, option("Only this data set (/d/wordnet) or contributor (/s/...).")]


def edges(
    term: Annotated[str | None, typer.Argument(help="Text or a URI.")] = None,
    terms: Annotated[Path | None, option("A file of terms, one a line, in place of TERM.")] = None,
    relation: Relation = None,
    direction: Annotated[str, option("both, out or in.")] = "both",
    language: Annotated[str | None, option("Only edges whose other end is in this language.")] = None,
    min_weight: MinWeight = None,
    source: Source = None,
    limit: int = 20,
    offset: int = 0,
    term_language: TermLanguage = "en",
    json: Json = False,
    csv: Csv = False,
) -> None:
    """List a term's edges, heaviest first."""
    options = given(relation=relation, direction=direction, language=language, min_weight=min_weight, source=source)
    options |= {"limit": limit, "term_language": term_language}
    if term is not None and terms is None:
        return show(connect().edges(term, offset=offset, **options), json, csv)
    if terms is None or term is not None or offset:
        raise InputError("give either a TERM, or --terms FILE without --offset")
    pages = connect().edges_of_many([line.strip() for _, line in read_lines(terms)], **options)
    if absent := [text for text, page in pages.items() if page is None]:
        note(f"{len(absent)} terms are not in the graph: {', '.join(map(repr, absent[:20]))}")
    if json:
        return show({text: None if page is None else page.to_dict() for text, page in pages.items()}, json)
    return show(Result("edges", [edge for page in pages.values() for edge in page or ()]), json, csv)


def path(
    a: str,
    b: str,
    k: Annotated[int, option("How many paths.", "--k", "-k")] = 5,
    relation: Relation = None,
    max_length: int = 6,
    max_degree: Annotated[int, option("Do not pass through a concept with more edges than this.")] = 1000,
    term_language: TermLanguage = "en",
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Find the best paths between two terms."""
    options = given(k=k, relation=relation, max_length=max_length, max_degree=max_degree, term_language=term_language)
    show(connect().paths(a, b, **options), json, csv)


def related(
    term: str,
    vectors: Annotated[str | None, option("A feature table or an embedding. Default: the active embedding.")] = None,
    limit: int = 20,
    language: Annotated[str | None, option("The language of TERM and of the answers.")] = None,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """List the nearest terms by their vectors."""
    show(connect().related(term, vectors=vectors, limit=limit, language=language), json, csv)


def ancestors(
    term: str,
    depth: int = 3,
    min_weight: MinWeight = None,
    limit: int = 1000,
    term_language: TermLanguage = "en",
    json: Json = False,
    csv: Csv = False,
) -> None:
    """List what a term is, by IsA, nearest first."""
    show(
        connect().ancestors(
            term, **given(depth=depth, min_weight=min_weight, limit=limit, term_language=term_language)
        ),
        json,
        csv,
    )


def common(
    terms: list[str],
    relation: Relation = None,
    limit: int = 20,
    term_language: TermLanguage = "en",
    json: Json = False,
    csv: Csv = False,
) -> None:
    """List the neighbours that terms share."""
    show(connect().common_neighbours(*terms, relation=relation, limit=limit, term_language=term_language), json, csv)


def search(
    prefix: str, limit: int = 20, term_language: TermLanguage = "en", json: Json = False, csv: Csv = False
) -> None:
    """List the concepts that begin with some text."""
    show(connect().search(prefix, limit=limit, term_language=term_language), json, csv)


def export(
    file: Annotated[Path, typer.Argument(help="Ends in .tsv or .csv, and .gz to compress.")],
    relation: Relation = None,
    language: Annotated[str | None, option("Only edges with both ends in this language.")] = None,
    min_weight: MinWeight = None,
    source: Source = None,
    json: Json = False,
) -> None:
    """Write the graph, or a part of it, as a table of triples."""
    show(connect().export(file, relation=relation, language=language, min_weight=min_weight, source=source), json)


def cypher(
    query: str,
    param: Annotated[list[str] | None, option("A parameter: JSON, or else text.", metavar="KEY=VALUE")] = None,
    write: Annotated[bool, option("Allow the query to change the graph.", "--write")] = False,
    timeout: Annotated[float, option("Seconds; 0 for no limit.")] = 60,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Run a Cypher query. Rows are printed as they arrive."""
    rows = connect().stream(query, pairs(param), write=write, timeout=timeout)
    if csv:
        sys.stdout.writelines(csv_lines(map(plain, rows)))
        return
    pages = iter(lambda: list(islice(rows, 1000)), [])
    first: list[Any] = next(pages, [])  # Nothing is printed for a query that fails at once.
    if json:
        sys.stdout.write(to_json(first)[:-1])
        sys.stdout.writelines(f",{to_json(page)[1:-1]}" for page in pages)
        print("]")
    else:
        for page in chain([first], pages):
            show(Result("rows", page), json)
