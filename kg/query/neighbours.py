"""IsA ancestors, and the neighbours that terms share."""

from collections.abc import Sequence

from kg.errors import within
from kg.query.ask import EDGE, EDGE_ORDER, MAX_LIMIT, WEIGHT, ask, edge
from kg.query.lookup import resolve
from kg.query.results import Result
from kg.server.database import Database, typed

_PARENTS = f"""
UNWIND $uris AS uri MATCH (:Concept {{uri: uri}})-[r:IsA|InstanceOf]->(parent:Concept)
WHERE {WEIGHT} >= $min_weight AND NOT parent.uri IN $seen
WITH parent, r ORDER BY {EDGE_ORDER} WITH parent, collect(r)[0] AS r
WITH r ORDER BY {WEIGHT} DESC, parent.uri LIMIT $limit
RETURN collect({EDGE}) AS answer
"""
_COMMON = f"""
UNWIND $uris AS uri MATCH (:Concept {{uri: uri}})-[r<types>]-(shared:Concept)
WITH shared, collect([uri, r]) AS links, count(DISTINCT uri) AS terms
WHERE terms = size($uris) AND NOT shared.uri IN $uris
WITH shared, [uri IN $uris | COLLECT {{
    UNWIND links AS link WITH link[1] AS r WHERE link[0] = uri RETURN r ORDER BY {EDGE_ORDER} LIMIT 1
}}[0]] AS rs
WITH shared.uri AS concept, rs, COLLECT {{ UNWIND rs AS r RETURN min({WEIGHT}) }}[0] AS weight
ORDER BY weight DESC, concept
WITH collect([concept, weight, rs]) AS rows
RETURN [size(rows), [row IN rows[..$limit] | [row[0], row[1], [r IN row[2] | {EDGE}]]]] AS answer
"""


def ancestors(db: Database, text: str, language: str, depth: int, min_weight: float, limit: int) -> Result:
    """Each ancestor once, at its least depth, with the heaviest edge that reaches it there."""
    within("depth", depth, 1, 20)
    within("limit", limit, 0, MAX_LIMIT)
    term = resolve(db, text, language).uri
    rows: list[dict[str, object]] = []
    seen = frontier = [term]
    for level in range(1, depth + 1):
        edges = list(
            map(edge, ask(db, _PARENTS, uris=frontier, seen=seen, min_weight=min_weight, limit=limit + 1 - len(rows)))
        )
        rows += [{"concept": each.end, "depth": level, "edge": each} for each in edges]
        frontier = [each.end for each in edges]
        seen = seen + frontier
        if not frontier or len(rows) > limit:
            break
    return Result("ancestors", rows[:limit], term=term, complete=len(rows) <= limit)


def common_neighbours(db: Database, texts: Sequence[str], language: str, types: Sequence[str], limit: int) -> Result:
    """Concepts joined to every term, by their weakest link to any, with the heaviest edge to each."""
    within("the number of terms", len(texts), 2, 20)
    within("limit", limit, 0, MAX_LIMIT)
    uris = list(dict.fromkeys(resolve(db, text, language).uri for text in texts))
    total, found = ask(db, _COMMON.replace("<types>", typed(types)), uris=uris, limit=limit)
    rows = [{"concept": concept, "weight": weight, "edges": list(map(edge, edges))} for concept, weight, edges in found]
    return Result("neighbours", rows, terms=uris, total=total)
