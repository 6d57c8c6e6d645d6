"""The best paths between two terms: fewest steps first, then lowest cost.

A step costs 1 / weight, and a concept on the way log10(1 + degree) / 3. Left out are paths through a hub or a stop
word, steps by a relation that says nothing about meaning, and detours: paths that pass every concept of a listed one.
"""

from collections.abc import Sequence
from typing import Any

from kg.errors import InputError, within
from kg.query.ask import EDGE, WEIGHT, all_types, ask, edge, typed
from kg.query.lookup import existing, resolve
from kg.query.results import Path, Result
from kg.relations import merged_as
from kg.server.database import Database
from kg.subgraphs.words import STOP_WORDS

MAX_LENGTH = 8
_JOINED = 4  # Every path up to this length is considered; past it, only the shortest, and only if there is no other.
_MEANINGLESS = ("hascontext", "antonym", "notcapableof", "notdesires")
_STOP_URIS = sorted(f"/c/en/{word}" for word in STOP_WORDS)
_ENDS = "MATCH (a:Concept {uri: $a}) MATCH (b:Concept {uri: $b})"
_BEST = f"""
WITH rs, inner, [n IN inner | n.uri] AS uris
WHERE all(n IN inner WHERE n:Concept AND coalesce(n.degree, 0) <= $max_degree)
  AND all(uri IN uris WHERE uri <> $a AND uri <> $b AND NOT uri IN $stop AND single(same IN uris WHERE same = uri))
  AND none(listed IN $listed WHERE all(uri IN listed WHERE uri IN uris))
WITH rs, uris, reduce(sum = 0.0, r IN rs | sum + 1.0 / CASE WHEN {WEIGHT} > 0.01 THEN {WEIGHT} ELSE 0.01 END)
     + reduce(sum = 0.0, n IN inner | sum + log10(1 + coalesce(n.degree, 0)) / 3) AS cost
WITH uris, min([cost, [r IN rs | coalesce(r.row, -1)], rs]) AS best
WITH uris, best ORDER BY best[0], uris LIMIT $k
RETURN collect([uris, best[0], [r IN best[2] | {EDGE}]]) AS answer
"""


def _of_length(steps: Sequence[str], degrees: Sequence[int]) -> str:
    """Expands from both ends and joins where the two sides are cheapest."""
    length = len(steps)
    names = ["a", *(f"n{i}" for i in range(1, length)), "b"]
    links = [f"-[r{i}{types}]-({names[i + 1]})" for i, types in enumerate(steps)]
    result = f"WITH [{', '.join(f'r{i}' for i in range(length))}] AS rs, [{', '.join(names[1:-1])}] AS inner"
    if length == 1:
        return f"{_ENDS} MATCH (a){links[0]} {result}"
    meet = min(range(1, length), key=lambda i: (degrees[0] + 1) * 100**i + (degrees[1] + 1) * 100 ** (length - i))
    small = " AND ".join(f"coalesce({name}.degree, 0) <= $max_degree" for name in names[1:-1] if name != names[meet])
    pattern = f"(a:Concept {{uri: $a}}){''.join(links)[:-1]}:Concept {{uri: $b}})"
    hints = f"USING INDEX a:Concept(uri) USING INDEX b:Concept(uri) USING JOIN ON {names[meet]}"
    return f"MATCH {pattern} {hints} WHERE {small or 'true'} {result} SKIP 0"


def _shortest(types: str, max_length: int) -> str:
    return f"""{_ENDS} MATCH p = allShortestPaths((a)-[{types}*..{max_length}]-(b))
        WHERE all(n IN nodes(p) WHERE n = a OR n = b OR (coalesce(n.degree, 0) <= $max_degree AND NOT n.uri IN $stop))
        WITH relationships(p) AS rs, nodes(p)[1..-1] AS inner"""


def paths(
    db: Database, a: str, b: str, language: str, types: Sequence[str], k: int, max_length: int, max_degree: int
) -> Result:
    within("k", k, 1, 1000)
    within("max_length", max_length, 1, MAX_LENGTH)
    within("max_degree", max_degree, 0, 2**31)
    start, end = (resolve(db, text, language).uri for text in (a, b))
    if start == end:
        raise InputError(f"both terms are {start}; a path needs two")
    degree = existing(db, [start, end])
    degrees = degree[start], degree[end]
    usual = types or sorted(kind for kind in all_types(db) if (name := merged_as(kind)) and name[0] not in _MEANINGLESS)
    # A word such as "geese" has no facts of its own, and may leave by way of its form.
    first, last = ([*usual, *(() if count or types else ("FormOf", "DerivedFrom"))] for count in degrees)
    found: list[Path] = []

    def extend(match: str) -> None:
        listed = [path.concepts[1:-1] for path in found if len(path.edges) > 1]
        shared: dict[str, Any] = {"a": start, "b": end, "max_degree": max_degree, "stop": _STOP_URIS}
        for uris, cost, rows in ask(db, match + _BEST, listed=listed, k=k - len(found), **shared):
            found.append(Path([start, *uris, end], list(map(edge, rows)), cost))

    extend(_of_length([typed(types)], degrees))
    for length in range(2, min(max_length, _JOINED) + 1):
        if len(found) < k and usual:
            extend(_of_length([typed(each) for each in (first, *[usual] * (length - 2), last)], degrees))
    if not found and usual and max_length > _JOINED:
        extend(_shortest(typed(dict.fromkeys([*first, *last])), max_length))
    return Result("paths", found, start=start, end=end)
