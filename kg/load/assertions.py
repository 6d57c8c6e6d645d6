"""Assertions as columns: what every reader gives and every writer takes."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl
import xxhash

from kg.state import Facts
from kg.view.merge import merge

# Nearly all of this text repeats, so it is kept as categories. `start` and `end` are terms, without their senses.
SCHEMA = pl.Schema(
    {
        "type": pl.Categorical(),
        "start": pl.Categorical(),
        "end": pl.Categorical(),
        "weight": pl.Float64(),
        "start_sense": pl.Categorical(),
        "end_sense": pl.Categorical(),
        "dataset": pl.Categorical(),
        "license": pl.Categorical(),
        "sources": pl.Categorical(),
        "surface_text": pl.Categorical(),
        "surface_start": pl.Categorical(),
        "surface_end": pl.Categorical(),
    }
)
IDENTITY = ["type", "start", "end", "start_sense", "end_sense"]


def with_terms(rows: pl.DataFrame) -> pl.DataFrame:
    """Split the senses off the URIs in `start` and `end`, and bring the columns to SCHEMA."""
    pieces = {end: pl.col(end).str.splitn("/", 5).struct for end in ("start", "end")}
    lazy = rows.lazy().with_columns(
        **{end: pl.format("/c/{}/{}", piece[2], piece[3]) for end, piece in pieces.items()},
        **{f"{end}_sense": piece[4].str.strip_chars("/").replace("", None) for end, piece in pieces.items()},
    )
    present = lazy.collect_schema()
    columns = [
        (pl.col(name) if name in present else pl.lit(None)).cast(dtype).alias(name) for name, dtype in SCHEMA.items()
    ]
    return lazy.select(columns).collect()


class Tables(NamedTuple):
    concepts: pl.DataFrame  # id, uri, name, language, degree
    assertions: pl.DataFrame  # SCHEMA with ids for ends, and `row` and `triple`
    fingerprint: str
    facts: Facts


def without_duplicates(rows: pl.DataFrame, skipped: Counter[str]) -> pl.DataFrame:
    """Sorted, so that a file's order does not matter. Of equal assertions, the heaviest stays."""
    rows = rows.sort("start", "type", "end", "start_sense", "end_sense", -pl.col("weight"))
    kept = rows.filter(pl.any_horizontal(pl.col(IDENTITY).ne_missing(pl.col(IDENTITY).shift())))
    skipped += {"duplicate": len(rows) - len(kept)}
    return kept


def tabulate(rows: pl.DataFrame, skipped: Counter[str]) -> Tables:
    """Number the concepts in the order of their URIs, and work out the merged view."""
    terms = pl.concat([rows["start"], rows["end"]]).unique().sort()
    uris, codes = terms.cast(pl.String), terms.to_physical().to_numpy()
    ids = np.zeros(codes.max() + 1, np.int32)
    ids[codes] = np.arange(len(codes))
    rows = rows.with_columns(**{end: ids[rows[end].to_physical().to_numpy()] for end in ("start", "end")})
    rows = without_duplicates(rows, skipped)
    view = merge(uris, rows)
    pieces = pl.col("uri").str.splitn("/", 4).struct
    concepts = pl.DataFrame({"uri": uris, "id": np.arange(len(uris)), "degree": view.degree}).with_columns(
        name=pieces[3].str.replace_all("_", " ", literal=True), language=pieces[2]
    )
    rows = rows.with_columns(
        row=pl.int_range(pl.len(), dtype=pl.Int32), triple=pl.Series(view.triple).replace(-1, None)
    )
    fingerprint = xxhash.xxh3_64(view.facts.revision.encode() + rows["weight"].to_numpy().tobytes()).hexdigest()
    return Tables(concepts, rows, fingerprint, view.facts)
