"""Pages of edges, heaviest first, in an order that never varies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from kg.errors import InputError, unknown, within
from kg.query.ask import EDGE, EDGE_ORDER, MAX_LIMIT, WEIGHT, ask, edge
from kg.query.lookup import Term, check_language, existing, readings, resolve
from kg.query.results import Edge, Result
from kg.relations import SYMMETRIC
from kg.server.database import Database, typed
from kg.terms import language_of, split_uri

MAX_TERMS = 100_000
DIRECTIONS = {"both": "node", "out": "start", "in": "end"}


@dataclass(frozen=True)
class Criteria:
    """Each URI matches whole pieces from the left: `/c/en` is all English, and `/c/en/cat` includes its senses."""

    start: str | None = None
    end: str | None = None
    node: str | None = None  # either end
    other: str | None = None  # the end that `node` is not
    types: Sequence[str] = ()
    source: str | None = None  # a data set (/d/...) or a contributor, process or activity (/s/...)
    dataset: str | None = None  # so that a data set and a contributor can both be asked for
    min_weight: float | None = None
    language: str | None = None  # of both ends

    def conditions(self, anchor: str | None = None) -> tuple[str, dict[str, Any]]:
        """A Cypher condition on `r`, and its parameters. `anchor` is a criterion that the pattern already meets."""
        parameters: dict[str, Any] = {}

        def at(end: str, name: str, uri: str) -> str:
            if not (uri + "/").startswith("/c/"):
                raise InputError(f"{name} must be a concept's URI, such as /c/en/dog or /c/en, not {uri!r}")
            term, sense = split_uri(uri)
            if term.count("/") < 3:
                parameters[name] = f"{term}/"
                return f"{end}Node(r).uri STARTS WITH ${name}"
            parameters[name], parameters[f"{name}_sense"] = term, f"{sense}/"
            return f"{end}Node(r).uri = ${name}" + (
                f" AND r.{end}_sense + '/' STARTS WITH ${name}_sense" if sense else ""
            )

        tests = [at(end, end, uri) for end in ("start", "end") if (uri := getattr(self, end)) and end != anchor]
        either = {name: uri for name in ("node", "other") if (uri := getattr(self, name))}
        if either and list(either) != [anchor]:
            ways = (zip(ends, either.items(), strict=False) for ends in (("start", "end"), ("end", "start")))
            tests.append(" OR ".join(" AND ".join(at(end, *item) for end, item in way) for way in ways))
        if self.language:
            tests += [at(end, "language", f"/c/{self.language}") for end in ("start", "end")]
        if self.min_weight is not None:
            tests.append(f"{WEIGHT} >= $min_weight")
            parameters["min_weight"] = self.min_weight
        for name in ("source", "dataset"):
            if not (uri := getattr(self, name)):
                continue
            if not uri.startswith(("/d/", "/s/")):
                raise InputError(f"a {name} begins with /d/ or /s/, such as /d/wordnet; {uri!r} does not")
            parameters[name] = uri.rstrip("/")
            tests.append(
                f"r.dataset + '/' STARTS WITH ${name} + '/'"
                if uri.startswith("/d/")
                else f"""r.sources CONTAINS '"' + ${name} + '"' OR r.sources CONTAINS '"' + ${name} + '/'"""
            )
        return " AND ".join(f"({test})" for test in tests) or "true", parameters


def _pages(
    db: Database, criteria: Criteria, limit: int, offset: int, terms: Sequence[Term] = ()
) -> list[tuple[int, list[Edge]]]:
    """A total and a page. `terms` take the place of the first criterion that names a term, one answer each."""
    within("limit", limit, 0, MAX_LIMIT)
    within("offset", offset, 0, 2**40)
    named = {name: split_uri(uri) for name in ("start", "end", "node", "other") if (uri := getattr(criteria, name))}
    anchor = next((name for name, (term, _) in named.items() if term.count("/") == 3), None)
    where, parameters = criteria.conditions(anchor if anchor and not named[anchor][1] else None)
    link = f"-[r{typed(criteria.types)}]-"
    link = {"start": f"{link}>", "end": f"<{link}", None: f"{link}>"}.get(anchor, link)
    page = f"WITH r ORDER BY {EDGE_ORDER} SKIP $offset LIMIT $limit RETURN {EDGE}"
    if anchor:
        query = f"""UNWIND $uris AS uri
            WITH COLLECT {{ MATCH (:Concept {{uri: uri}}){link}(:Concept) WHERE {where} RETURN r }} AS rs
            RETURN collect([size(rs), COLLECT {{ UNWIND rs AS r {page} }}]) AS answer"""
        parameters["uris"] = [term.uri for term in terms] or [named[anchor][0]]
    else:  # Two passes, as the whole graph may match and must not be held at once.
        match = f"MATCH (:Concept){link}(:Concept) WHERE {where}"
        query = f"RETURN [[COUNT {{ {match} }}, COLLECT {{ {match} {page} }}]] AS answer"
    return [(total, list(map(edge, rows))) for total, rows in ask(db, query, limit=limit, offset=offset, **parameters)]


def find_edges(db: Database, criteria: Criteria, limit: int, offset: int) -> Result:
    total, edges = _pages(db, criteria, limit, offset)[0]
    return Result("edges", edges, total=total)


def _about(criteria: Criteria, term: Term, direction: str) -> Criteria:
    if direction not in DIRECTIONS:
        raise unknown("direction", direction, DIRECTIONS)
    changes: dict[str, Any] = {DIRECTIONS[direction]: str(term)}
    if criteria.language:  # About a term, it is the language of the other end.
        changes |= {
            "language": None,
            {"both": "other", "out": "end", "in": "start"}[direction]: f"/c/{criteria.language}",
        }
    return replace(criteria, **changes)


def term_pages(
    db: Database, terms: Sequence[Term], direction: str, criteria: Criteria, limit: int, offset: int
) -> list[Result]:
    """A page for each of some terms that have no sense, in one query."""
    pages = _pages(db, _about(criteria, terms[0], direction), limit, offset, terms)
    return [
        Result("edges", edges, term=term.uri, total=total) for term, (total, edges) in zip(terms, pages, strict=True)
    ]


def edges_of(
    db: Database, text: str, language: str, direction: str, criteria: Criteria, limit: int, offset: int
) -> Result:
    term = readings(text, language)[0]
    total, edges = _pages(db, _about(criteria, term, direction), limit, offset)[0]
    if not total:  # Only now is it worth a round trip to ask whether the term and the language exist.
        if criteria.language:
            check_language(db, criteria.language)
        if (found := resolve(db, text, language)) != term:
            term, (total, edges) = found, _pages(db, _about(criteria, found, direction), limit, offset)[0]
    return Result("edges", edges, term=str(term), total=total)


def edges_by_relation(db: Database, text: str, language: str, limit: int) -> Result:
    """The groups with the most weight in their first edges come first."""
    within("limit", limit, 0, MAX_LIMIT)
    term = resolve(db, text, language)
    where, parameters = Criteria(node=str(term)).conditions(None if term.sense else "node")
    query = f"""MATCH (c:Concept {{uri: $uri}})-[r]-(:Concept) WHERE {where}
        WITH r, c ORDER BY {EDGE_ORDER}
        WITH type(r) AS type, CASE WHEN type(r) IN $symmetric THEN 'both' WHEN startNode(r) = c THEN 'out' ELSE 'in' END
             AS direction, collect(r) AS rs
        RETURN collect([type, direction, size(rs), [r IN rs[..$limit] | {EDGE}]]) AS answer"""
    groups = [
        {"relation": f"/r/{kind}", "direction": direction, "total": total, "edges": list(map(edge, rows))}
        for kind, direction, total, rows in ask(
            db, query, uri=term.uri, symmetric=list(SYMMETRIC), limit=limit, **parameters
        )
    ]
    groups.sort(key=lambda group: (-sum(each.weight for each in group["edges"]), group["relation"], group["direction"]))
    return Result("groups", groups, term=str(term))


def edges_of_many(
    db: Database, texts: Sequence[str], language: str, direction: str, criteria: Criteria, limit: int
) -> dict[str, Result | None]:
    within("the number of terms", len(texts), 0, MAX_TERMS)
    options = {text: readings(text, language) for text in texts}
    known = existing(db, [term.uri for terms in options.values() for term in terms])
    meant = {text: term for text, terms in options.items() for term in reversed(terms) if term.uri in known}
    for code in {
        criteria.language,
        *(language_of(terms[0].uri) for text, terms in options.items() if text not in meant),
    }:
        if code:
            check_language(db, code)
    results: dict[str, Result | None] = dict.fromkeys(texts)
    simple = [
        text for text, term in meant.items() if not term.sense and not (criteria.language and direction == "both")
    ]
    size = max(20_000 // max(limit, 20), 1)
    for part in (simple[start : start + size] for start in range(0, len(simple), size)):
        results |= zip(part, term_pages(db, [meant[text] for text in part], direction, criteria, limit, 0), strict=True)
    for text in meant.keys() - simple:  # The condition names the term, so each needs a query of its own.
        results[text] = edges_of(db, text, language, direction, criteria, limit, 0)
    return results
