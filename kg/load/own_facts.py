"""Users' own facts: a table of triples as assertions, and adding assertions to a loaded graph."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import polars as pl

from kg.errors import InputError
from kg.load.assertions import IDENTITY, with_terms, without_duplicates
from kg.load.table import read_table
from kg.relations import CONCEPTNET, spelling
from kg.server.database import quoted
from kg.terms import typed_term
from kg.view.merge import relations_with

if TYPE_CHECKING:
    from kg.graph import Graph

MAX_ADDED = 500_000  # One transaction holds them all, so that a failure adds none.
_ADD = """
UNWIND $rows AS row
MATCH (a:Concept {{uri: row.start}}) MATCH (b:Concept {{uri: row.end}})
WHERE NOT EXISTS {{
    (a)-[old:{type}]->(b)
    WHERE [coalesce(old.start_sense, ''), coalesce(old.end_sense, '')] = row.senses
}}
CREATE (a)-[r:{type}]->(b) SET r = row.properties
RETURN count(r)
"""


def read_facts(path: Path, language: str, present_types: Iterable[str]) -> pl.DataFrame:
    """Text becomes terms, and is kept as written in `surface_start` and `surface_end`.

    A relation that ConceptNet or the graph has takes that spelling, however it is typed.
    """
    table = read_table(path)
    types = {spelling(name): name for name in (*present_types, *CONCEPTNET)}

    def uri(text: str) -> str | None:
        if text.startswith("/c/"):
            return text if re.match(r"/c/[^/]+/[^/]", text) else None
        return f"/c/{language}/{term}" if (term := typed_term(text, language)) else None

    def relation(text: str) -> str | None:
        name = "_".join(unicodedata.normalize("NFKC", text).removeprefix("/r/").rstrip(".").split())
        return types.setdefault(spelling(name), name) if re.fullmatch(r"[^\W\d][\w/:.'-]{0,99}", name) else None

    def converted(column: str, convert: Callable[[str], str | None], what: str) -> pl.Series:
        texts = table[column].unique(maintain_order=True)
        values = table[column].replace_strict(texts, pl.Series([convert(text) for text in texts], dtype=pl.String))
        if values.has_nulls():
            bad = table.filter(values.is_null()).row(0, named=True)
            raise InputError(f"{path}, line {bad['line']}: {bad[column]!r} cannot be {what}")
        return values

    stem = re.sub(r"\W+", "_", path.name.split(".")[0].lower())
    rows = table.select(
        "weight",
        type=converted(
            "relation", relation, "a relation: it begins with a letter and holds letters, digits and _-/:.'"
        ),
        **{end: converted(end, uri, "a concept: write words, or a URI such as /c/en/dog") for end in ("start", "end")},
        **{f"surface_{end}": pl.when(~pl.col(end).str.starts_with("/c/")).then(end) for end in ("start", "end")},
        dataset=pl.lit(f"/d/user/{stem}"),
        sources=pl.lit(msgspec.json.encode([{"contributor": f"/s/user/{stem}"}]).decode()),
    )
    return with_terms(rows)


def add_facts(graph: "Graph", rows: pl.DataFrame, skipped: Counter[str]) -> dict[str, Any]:
    """A fact that the graph already holds is left as it is, so adding a file twice changes nothing."""
    rows = without_duplicates(rows, skipped)
    if len(rows) > MAX_ADDED:
        raise InputError(f"{len(rows):,} facts, and at most {MAX_ADDED:,} can be added at once; split the file")
    added = 0
    with graph.write_lock():
        facts, uris = graph.state().facts, pl.concat([rows["start"], rows["end"]]).unique().sort().to_list()
        # Past a limit, refuse now: once written, such facts would stop every later update of the merged view.
        relations_with(list({*facts.counts, *rows["type"].unique()}), facts.relations, facts.concepts + len(uris))
        with graph.db.session(write=True) as session, session.begin_transaction() as transaction:
            transaction.run("UNWIND $uris AS uri MERGE (:Concept {uri: uri})", uris=uris).consume()
            for (kind,), of_kind in rows.partition_by("type", as_dict=True).items():
                senses = pl.concat_list(pl.col(IDENTITY[3:]).cast(pl.String).fill_null(""))
                of_kind = of_kind.select("start", "end", senses=senses, properties=pl.struct(pl.exclude(IDENTITY[:3])))
                for part in of_kind.iter_slices(10_000):
                    added += transaction.run(_ADD.format(type=quoted(kind)), rows=part.to_dicts()).value()[0]
        facts = graph.state().facts
    skipped += {"already_present": len(rows) - added}
    return {"concepts": facts.concepts, "edges": sum(facts.counts.values()), "added": added, "skipped": dict(skipped)}
