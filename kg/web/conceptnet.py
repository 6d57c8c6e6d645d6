"""The routes of ConceptNet's own web API."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from kg.errors import InputError, NotFound
from kg.graph import Graph
from kg.query.lookup import check_language
from kg.query.results import Result
from kg.terms import language_of, split_uri, term_of
from kg.web import jsonld
from kg.web.jsonld import CONTEXT
from kg.web.pooling import PooledLookups
from kg.web.routing import StrictRoute, answer

MAX_PAGE, MAX_RELATED = 1000, 100
Offset = Annotated[int, Query(ge=0)]
Limit = Annotated[int, Query(ge=0, description=f"A page holds at most {MAX_PAGE} edges; `view.nextPage` leads on.")]


def _page(found: Result, path: str, parameters: dict[str, Any], offset: int, limit: int) -> dict[str, Any]:
    return CONTEXT | {
        "@id": jsonld.link(path, parameters) if parameters else path,
        "edges": [jsonld.edge(each) for each in found.rows],
        "total": found.total,
        **jsonld.view(path, parameters, offset, limit, found.total),
    }


def _absent(uri: str, details: str) -> Response:
    """As in ConceptNet's API, whose clients rely on it, a lookup that finds nothing has status 200 and no edges."""
    return answer({"@id": uri, "edges": [], **jsonld.error(404, details)})


def _features(graph: Graph, uri: str, limit: int) -> dict[str, Any]:
    groups, features = graph.edges_by_relation(uri, limit=limit), []
    for group in groups:
        feature = {
            "rel": group["relation"],
            {"out": "start", "in": "end", "both": "node"}[group["direction"]]: groups.term,
        }
        page = _page(Result("edges", group["edges"], total=group["total"]), "/query", feature, 0, limit)
        del page["@context"]
        features.append(page | {"feature": feature, "symmetric": "node" in feature})
    return CONTEXT | jsonld.concept(groups.term) | {"features": features}


def lookup_routes(graph: Graph) -> APIRouter:
    router = APIRouter(route_class=StrictRoute, tags=["ConceptNet"])
    lookups = PooledLookups(graph)

    @router.get("/c/{uri:path}")
    async def concept(uri: str, offset: Offset = 0, limit: Limit = 20, grouped: bool = False) -> Response:
        """The edges of a term, a sense or a whole language, heaviest first; or with `grouped`, by relation."""
        uri, limit = f"/c/{uri.strip('/')}", min(limit, MAX_PAGE)
        try:
            if grouped:
                return answer(await run_in_threadpool(_features, graph, uri, min(limit, 100)))
            if uri.count("/") > 2:
                found = await lookups.edges(uri, limit, offset)
                return answer(_page(found, found.term, {}, offset, limit))
            await run_in_threadpool(check_language, graph.db, language_of(uri))
            found = await run_in_threadpool(graph.find_edges, node=uri, limit=limit, offset=offset)
            return answer(_page(found, uri, {}, offset, limit))
        except NotFound as error:
            return _absent(uri, str(error))

    @router.get("/r/{rest:path}")
    @router.get("/d/{rest:path}")
    @router.get("/s/{rest:path}")
    def kind(request: Request, rest: str, offset: Offset = 0, limit: Limit = 20) -> Response:
        """The edges of a relation (/r/), a data set (/d/) or a source (/s/)."""
        uri, limit = f"{request.url.path[:3]}{rest.strip('/')}", min(limit, MAX_PAGE)
        criterion: dict[str, Any] = {"relation" if uri.startswith("/r/") else "source": uri}
        try:
            found = graph.find_edges(limit=limit, offset=offset, **criterion)
        except NotFound as error:
            return _absent(uri, str(error))
        return answer(_page(found, uri, {}, offset, limit)) if found.total else _absent(uri, f"no edge has {uri}")

    @router.get("/a/{rest:path}")
    def assertion(rest: str) -> Response:
        """One edge, by its URI."""
        if not (match := re.fullmatch(r"\[(/r/.+?)/,(/c/[^/]+/.+?)/,(/c/[^/]+/.+?)/\]/?", rest)):
            raise InputError("an edge's URI looks like /a/[/r/IsA/,/c/en/dog/,/c/en/pet/]")
        uri = f"/a/{rest.rstrip('/')}"
        for each in map(jsonld.edge, graph.find_edges(relation=match[1], start=match[2], end=match[3], limit=MAX_PAGE)):
            if each["@id"] == uri:
                return answer(CONTEXT | each)
        return _absent(uri, f"{uri} is not an edge of the graph")

    @router.get("/query")
    @router.get("/search")
    def query(
        request: Request,
        start: str | None = None,
        end: str | None = None,
        node: str | None = None,
        other: str | None = None,
        rel: str | None = None,
        source: str | None = None,
        dataset: str | None = None,
        offset: Offset = 0,
        limit: Limit = 50,
    ) -> Response:
        """The edges that meet every criterion. Each matches whole pieces of a URI from the left."""
        limit, ends = min(limit, MAX_PAGE), {"start": start, "end": end, "node": node, "other": other}
        found = graph.find_edges(relation=rel, source=source, dataset=dataset, limit=limit, offset=offset, **ends)
        given = {
            name: value for name, value in request.query_params.items() if name not in ("offset", "limit", "format")
        }
        page = _page(found, "/query", given, offset, limit)
        try:
            for uri in filter(None, () if found.total else ends.values()):
                if split_uri(uri)[0].count("/") < 3:
                    check_language(graph.db, language_of(f"{uri}/"))
                elif (meant := graph.resolve(uri)) != split_uri(uri)[0]:
                    raise NotFound(f"no concept {uri} in the graph; did you mean {meant}?")
        except NotFound as error:
            page |= jsonld.error(404, str(error))
        return answer(page)

    @router.get("/uri")
    def uri_of(language: str, text: str | None = None, term: str | None = None) -> Response:
        """The URI that ConceptNet's rule gives `text` (or `term`), whether or not the graph has it."""
        if not (name := term_of(text or term or "", language)):
            raise InputError("give a text with at least one word")
        return answer(CONTEXT | {"@id": f"/c/{language}/{name}"})

    return router


def _weighted_terms(uri: str) -> list[tuple[str, float]]:
    """
    >>> _weighted_terms("/list/en/toast,tea@0.5")
    [('/c/en/toast', 1.0), ('/c/en/tea', 0.5)]
    """
    if uri.startswith("/c/"):
        return [(uri, 1.0)]
    if not (match := re.fullmatch(r"/list/([^/]+)/(.+)", uri)):
        raise InputError("ask for /related/c/en/tea, or /related/list/en/toast,tea@0.5")
    pieces = [piece.partition("@") for piece in match[2].split(",")]
    try:
        return [(f"/c/{match[1]}/{term}", float(weight or 1)) for term, _, weight in pieces]
    except ValueError as error:
        raise InputError(f"a weight in {uri} is not a number") from error


def vector_routes(graph: Graph, vectors: str | None) -> APIRouter:
    from kg.query import related

    router = APIRouter(route_class=StrictRoute, tags=["ConceptNet"])

    @router.get("/related/{uri:path}")
    def nearest(uri: str, filter: str | None = None, limit: Annotated[int, Query(ge=0)] = 50) -> Response:
        """The terms nearest to a term or a weighted list, at most 100. `filter` is a language (/c/en) or one term."""
        uri = f"/{uri.strip('/')}"
        terms, only = _weighted_terms(uri), split_uri(filter or "")[0]
        if filter and not only.startswith("/c/"):
            raise InputError(f"the filter is a language such as /c/en or a term such as /c/en/tea, not {filter!r}")
        if only.count("/") == 3:
            rows: list[dict[str, Any]] = [{"concept": only, "score": related.relatedness(graph, terms, only, vectors)}]
        else:
            rows = related.related(graph, terms, vectors, min(limit, MAX_RELATED), only[3:] or None, itself=True).rows
        return answer(
            {"@id": uri, "related": [{"@id": row["concept"], "weight": round(row["score"], 3)} for row in rows]}
        )

    @router.get("/relatedness")
    def relatedness(node1: str, node2: str) -> Response:
        """The cosine of two terms' vectors."""
        value = round(graph.relatedness(node1, node2, vectors=vectors), 3)
        return answer(CONTEXT | {"@id": jsonld.link("/relatedness", {"node1": node1, "node2": node2}), "value": value})

    return router
