"""The best paths between two terms: fewest steps first, then lowest cost.

A step costs 1 / weight, and a concept on the way log10(1 + degree) / 3. Left out are paths through a hub or a stop
word, steps by a relation that says nothing about meaning, and detours: paths that pass every concept of a listed one.
"""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from kg.errors import InputError, within
from kg.query.ask import EDGE, TIME_LIMIT, WEIGHT, all_types, ask, edge
from kg.query.lookup import existing, resolve
from kg.query.results import Path, Result
from kg.relations import merged_as
from kg.server.database import Database, typed
from kg.subgraphs.words import STOP_WORDS

MAX_LENGTH = 8
_JOINED = 4  # Every path up to this length is considered; past it, only the shortest, and only if there is no other.
_MEANINGLESS = ("hascontext", "antonym", "notcapableof", "notdesires")
_STOP_URIS = frozenset(f"/c/en/{word}" for word in STOP_WORDS)
_ENDS = "MATCH (a:Concept {uri: $a}) MATCH (b:Concept {uri: $b})"
# Neo4j only finds candidates. Ranking them in Cypher made plans that took seconds to compile on a new server.
# SKIP keeps the test of degrees after the join, where far fewer concepts are left to read.
_CANDIDATES = f"""
SKIP 0 WHERE all(n IN inner WHERE coalesce(n.degree, 0) <= $max_degree)
RETURN collect([[n IN inner | [n.uri, coalesce(n.degree, 0)]], [r IN rs | [{WEIGHT}, coalesce(r.row, -1), id(r)]]])
"""
_EDGES = f"UNWIND $ids AS id MATCH ()-[r]->() WHERE id(r) = id RETURN collect({EDGE}) AS answer"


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
    return f"MATCH {pattern} {hints} WHERE {small or 'true'} {result}"


def _shortest(types: str, max_length: int) -> str:
    return f"""{_ENDS} MATCH p = allShortestPaths((a)-[{types}*..{max_length}]-(b))
        WHERE all(n IN nodes(p) WHERE n = a OR n = b OR (coalesce(n.degree, 0) <= $max_degree AND NOT n.uri IN $stop))
        WITH relationships(p) AS rs, nodes(p)[1..-1] AS inner"""


class _Route(NamedTuple):
    cost: float
    inner: tuple[str, ...]
    steps: list[list[Any]]  # each step's weight, row and relationship id


def _ranked(candidates: list[Any], ends: set[str], shorter: Sequence[_Route]) -> list[_Route]:
    """Those of one length that are allowed, best first. Of several through the same concepts, the best stays."""
    listed = [set(route.inner) for route in shorter if route.inner]
    best: dict[tuple[str, ...], _Route] = {}
    for nodes, steps in candidates:
        inner = tuple(uri for uri, _ in nodes if str(uri).startswith("/c/"))
        passed = set(inner) - ends - _STOP_URIS
        if len(passed) == len(nodes) and not any(each <= passed for each in listed):
            costs = [1 / max(step[0], 0.01) for step in steps] + [math.log10(1 + degree) / 3 for _, degree in nodes]
            route = _Route(math.fsum(costs), inner, steps)
            best[inner] = min(best.get(inner, route), route)
    return sorted(best.values())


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
    found: list[_Route] = []

    def extend(match: str, **more: Any) -> None:
        parameters = {"a": start, "b": end, "max_degree": max_degree, **more}
        candidates = db.run(match + _CANDIDATES, parameters, timeout=TIME_LIMIT)[0][0][0]
        found.extend(_ranked(candidates, {start, end}, found)[: k - len(found)])

    extend(_of_length([typed(types)], degrees))
    for length in range(2, min(max_length, _JOINED) + 1):
        if len(found) < k and usual:
            extend(_of_length([typed(each) for each in (first, *[usual] * (length - 2), last)], degrees))
    if not found and usual and max_length > _JOINED:
        extend(_shortest(typed(dict.fromkeys([*first, *last])), max_length), stop=sorted(_STOP_URIS))
    edges = map(edge, ask(db, _EDGES, ids=[step[2] for route in found for step in route.steps]))
    rows = [Path([start, *each.inner, end], list(islice(edges, len(each.steps))), each.cost) for each in found]
    return Result("paths", rows, start=start, end=end)
