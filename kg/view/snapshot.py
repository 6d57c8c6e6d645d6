"""Reads the whole graph as columns, for the few jobs that need all of it."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from kg.common.threads import in_batches
from kg.errors import InputError
from kg.server.batches import frame, pages_by_uri
from kg.server.database import Database, quoted, typed

_CONCEPT = {"uri": pl.String, "node": pl.Int64, "id": pl.Int64, "degree": pl.Int64}

# Columns that may be asked of a relationship `r` to `b`. `collect` drops nulls, so none may be null.
Column = tuple[str, Any]
RELATIONSHIP: Column = "id(r)", pl.Int64
TYPE: Column = "type(r)", pl.String
START: Column = "node", pl.Int64
END: Column = "id(b)", pl.Int64
TRIPLE: Column = "coalesce(toIntegerOrNull(r.triple), -1)", pl.Int64


def score_column(key: str) -> Column:
    return f"coalesce(toFloatOrNull(r.{quoted(key)}), -1.0)", pl.Float64


def read_concepts(db: Database) -> pl.DataFrame:
    """`uri`, `node` (Neo4j's own id), `id` and `degree` (-1 where missing), in the order of `id`."""
    numbers = ", ".join(f"collect(coalesce(toIntegerOrNull(c.{name}), -1))" for name in ("id", "degree"))
    pages = [frame(page, _CONCEPT) for page in pages_by_uri(db, f"collect(id(c)), {numbers}")]
    concepts = pl.concat([pl.DataFrame(schema=_CONCEPT), *pages])
    if len(twice := concepts["uri"].filter(concepts["uri"].is_duplicated())):
        raise InputError(f"more than one :Concept has the uri {twice[0]}; delete the extra one, and use MERGE")
    return concepts.sort("id", "uri")


def read_ends(db: Database, types: Sequence[str]) -> pl.DataFrame:
    """`uri` and `node` of only the concepts that these types touch, with an `id` that holds for this frame alone."""
    query = (
        f"MATCH ()-[r{typed(types)}]->() UNWIND [startNode(r), endNode(r)] AS c WITH DISTINCT c "
        "WHERE c:Concept AND c.uri STARTS WITH '/c/' RETURN collect(c.uri), collect(id(c))"
    )
    return frame(db.read(query)[0].values(), {"uri": pl.String, "node": pl.Int64}).with_row_index("id")


def read_assertions(
    db: Database, concepts: pl.DataFrame, columns: Mapping[str, Column], where: str = "true", **parameters: Any
) -> pl.DataFrame:
    """The relationships from these concepts. If `start` and `end` are asked for, they are concepts' ids."""
    lists = ", ".join(f"collect({expression})" for expression, _ in columns.values())
    query = f"UNWIND $nodes AS node MATCH (a) WHERE id(a) = node MATCH (a)-[r]->(b) WHERE {where} RETURN {lists}"
    schema = {name: dtype for name, (_, dtype) in columns.items()}

    def read(part: pl.DataFrame) -> pl.DataFrame:
        return frame(db.read(query, nodes=part["node"].to_list(), **parameters)[0].values(), schema)

    rows = pl.concat([pl.DataFrame(schema=schema), *in_batches("reading edges", concepts.sort("node"), 20_000, read)])
    if "end" not in columns:
        return rows
    for end in ("start", "end"):  # A link to a node that is no concept of ours is no fact, and drops out here.
        ids = concepts.select(pl.col("node").alias(end), "id")
        rows = rows.join(ids, end, maintain_order="left").with_columns(pl.col("id").alias(end)).drop("id")
    return rows


def read_facts(db: Database, concepts: pl.DataFrame, types: Sequence[str], min_weight: float | None) -> pl.DataFrame:
    """`type`, `start` and `end` of the assertions of these types and at least this weight."""
    where = "type(r) IN $types" + ("" if min_weight is None else " AND coalesce(r.weight, 1.0) >= $weight")
    columns = {"type": TYPE, "start": START, "end": END}
    return read_assertions(db, concepts, columns, where, types=list(types), weight=min_weight)


def read_merged(db: Database, concepts: pl.DataFrame) -> pl.DataFrame:
    """`relationship` and `triple` of each merged edge."""
    columns = {"relationship": RELATIONSHIP, "triple": TRIPLE}
    return read_assertions(db, concepts, columns, "r.triple IS NOT NULL AND b:Concept")
