"""A filtered graph as a table of triples."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from xopen import xopen

from kg.common.files import PathLike, new_file
from kg.errors import InputError
from kg.query.ask import WEIGHT, relationship_types
from kg.query.edges import Criteria
from kg.query.lookup import check_language
from kg.terms import CREDIT
from kg.view import snapshot

if TYPE_CHECKING:
    from kg.graph import Graph


_FEW = 300_000  # facts; the ends of more would not fit one answer, and reading every concept is then no waste


def export(
    graph: "Graph",
    file: PathLike,
    *,
    relation: str | Iterable[str] | None = None,
    language: str | None = None,
    min_weight: float | None = None,
    source: str | None = None,
) -> dict[str, Any]:
    """TSV, or CSV for a `.csv` name, and gzipped for `.gz`. The credit goes in a file beside it."""
    db, path = graph.db, Path(file)
    counts = graph.state().facts.counts
    if language:
        check_language(db, language)
    where, parameters = Criteria(source=source, min_weight=min_weight, language=language).conditions()
    if types := relationship_types(db, relation):
        where, parameters = f"type(r) IN $types AND {where}", parameters | {"types": types}
    columns = {"start": snapshot.START, "relation": ("'/r/' + type(r)", pl.String), "end": snapshot.END}
    columns |= {"weight": (f"toFloat({WEIGHT})", pl.Float64)}
    columns |= {f"{end}_sense": (f"coalesce('/' + r.{end}_sense, '')", pl.String) for end in ("start", "end")}
    few = types and sum(counts.get(kind, 0) for kind in types) <= _FEW
    concepts = snapshot.read_ends(db, types) if few else snapshot.read_concepts(db)
    rows = snapshot.read_assertions(db, concepts, columns, where, **parameters)
    if rows.is_empty():
        raise InputError("no fact passes the filter, so nothing was written")
    ends = [(concepts["uri"].gather(rows[end]) + rows[f"{end}_sense"]).alias(end) for end in ("start", "end")]
    rows = rows.with_columns(ends).select("start", "relation", "end", "weight").sort(pl.all())
    with new_file(path) as draft, xopen(draft, "wb", format="gz" if path.suffix == ".gz" else None) as out:
        for number, part in enumerate(rows.iter_slices(100_000)):
            out.write(
                part.write_csv(separator="," if ".csv" in path.suffixes else "\t", include_header=not number).encode()
            )
    credit = path.with_name(f"{path.name}.credit.txt")
    credit.write_text(f"Facts from ConceptNet are from {CREDIT}.\n")
    return {"edges": len(rows), "file": str(path), "credit": str(credit)}
