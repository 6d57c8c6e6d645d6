"""Moving columns to and from Neo4j as flat lists, which cost far less than a record a row."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from kg.common.threads import in_batches
from kg.server.database import Database


def write_rows(db: Database, label: str, query: str, rows: pl.DataFrame) -> None:
    """Run `query` once a row `i`, with each column as a list parameter."""
    query = f"UNWIND range(0, size(${rows.columns[0]}) - 1) AS i {query}"
    in_batches(label, rows, 20_000, lambda part: db.write(query, **part.to_dict(as_series=False)))


def frame(lists: Iterable[list[Any]], schema: Mapping[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(schema, lists, strict=True)), schema=dict(schema))


def pages_by_uri(db: Database, returning: str, size: int = 100_000) -> Iterator[list[list[Any]]]:
    """Lists about every concept `c` of ours, a page at a time in the order of the URI index."""
    query = (
        "MATCH (c:Concept) WHERE c.uri > $after AND c.uri < '/c0' WITH c, c.uri AS uri ORDER BY uri LIMIT $size "
        f"RETURN collect(uri), {returning}"
    )
    after = "/c/"
    while (page := db.read(query, after=after, size=size)[0].values())[0]:
        yield page
        after = page[0][-1]
