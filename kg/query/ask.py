"""What the queries share: the time limit, the check that the graph is whole, and how an edge is read."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from kg.errors import NotFound
from kg.query.results import Edge
from kg.relations import CONCEPTNET, match_relation
from kg.server.database import Database
from kg.state import check_ready

TIME_LIMIT = 30.0  # seconds
MAX_LIMIT = 100_000  # rows in one answer

# A relationship made in Cypher may have no weight or row.
WEIGHT = "coalesce(r.weight, 1.0)"
EDGE_ORDER = f"{WEIGHT} DESC, r.row, id(r)"
EDGE = "[startNode(r).uri, type(r), endNode(r).uri, properties(r)]"
_PROPERTIES = Edge.__struct_fields__[4:-1]
_sources = msgspec.json.Decoder(list[dict[str, Any]]).decode


def ask(db: Database, query: str, /, **parameters: Any) -> Any:
    """Run a query that returns one row with one column, `answer`. The graph's state comes in the same round trip."""
    guarded = f"OPTIONAL MATCH (state:KgState) CALL () {{ {query} }} RETURN state.format, state.phase, answer"
    found_format, phase, answer = db.run(guarded, parameters, timeout=TIME_LIMIT)[0][0]
    check_ready(found_format, phase)
    return answer


def edge(row: Sequence[Any]) -> Edge:
    start, kind, end, properties = row
    text = properties.get("sources", "[]")
    try:
        sources = _sources(text)
    except (msgspec.DecodeError, TypeError):  # Set in Cypher, as something other than ConceptNet's JSON.
        sources = [{"contributor": str(text)}]
    rest: list[Any] = [*map(properties.get, _PROPERTIES), sources]
    return Edge(start, f"/r/{kind}", end, properties.get("weight", 1.0), *rest)


def relationship_types(db: Database, names: str | Iterable[str] | None) -> list[str]:
    """Relations as typed, as relationship types. `dbpedia` stands for all of its relations."""
    types: list[str] = []
    for typed in (
        names.split(",") if isinstance(names, str) else [part for each in names or () for part in each.split(",")]
    ):
        if (name := typed.strip()).removeprefix("/r/") == "dbpedia":
            types += [kind for kind in CONCEPTNET if kind.startswith("dbpedia/")]
            continue
        with suppress(NotFound):
            types.append(match_relation(name, CONCEPTNET))
            continue
        types.append(match_relation(name, [*CONCEPTNET, *all_types(db)]))
    return sorted(set(types))


def all_types(db: Database) -> list[str]:
    return db.read("CALL db.relationshipTypes() YIELD relationshipType RETURN collect(relationshipType)")[0][0]
